"""Some of the buyer's labelled rows, with all that belongs to each."""

from dataclasses import dataclass

import numpy as np

from marketplace.learning.metrics import Predictions
from marketplace.schema import Schema
from marketplace.split import Split, picked


@dataclass(frozen=True)
class Examples:
    x: np.ndarray  # (n, ...), with NaN for a missing cell
    y: np.ndarray  # as in `Predictions`
    split: Split
    layout: Schema
    weights: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        own = self.x[rows], self.y[rows], self.split[rows]
        return Examples(*own, self.layout, picked(self.weights, rows))

    def predictions(self, outputs: np.ndarray) -> Predictions:
        return Predictions(outputs, self.y, self.layout, self.weights)
