"""What the releases say: how far any mixture of the sellers is from the buyer."""

from dataclasses import dataclass

import numpy as np

from marketplace.notes import Note
from marketplace.ot.distance import Landscape
from marketplace.selection.market import Market


@dataclass(frozen=True)
class Distances:
    landscape: Landscape  # of the releases as they came
    market: Market  # what a selector sees; before trials, its landscape is a coarser one
    findings: list[Note]  # the faults that the releases show
    seen: np.ndarray  # as in `Result`
    demand: np.ndarray | None = None  # for a lone seller's points, if its best rows are bought
