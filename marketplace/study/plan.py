"""Every decision of a study. `planning` makes them once, and the store keeps them.

Later stages read the settings only to reach and greet the parties, so a new default cannot change a
study that has begun.
"""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator

from marketplace.config.reading import ReadOptions
from marketplace.config.settings import Command, Protection, SelectorSettings, StrategySettings
from marketplace.design import Design
from marketplace.federation.messages import Agreement, ReleaseRequest, Source
from marketplace.notes import Note
from marketplace.records import Frozen
from marketplace.selection.market import Goal

BySeller = Annotated[np.ndarray, PlainValidator(np.asarray), PlainSerializer(np.ndarray.tolist)]
_FEWEST_ROUNDS = 40


class Declared(Frozen):
    """What a party said of itself, and may not change while the study runs."""

    version: str  # of its data
    stock: int
    min_rows: int
    price: float | None
    max_pilot: int | None
    sum_key: str | None
    study_key: str | None = None  # It is taken anew from each greeting.
    shares_with: list[str] = Field(default_factory=list)
    rows_each: float = 1.0
    owned: int = 0
    free_rows: int | None = None
    seen: int = 0
    sample_seed: int = 0
    rehearsal_rows: int | None = None
    dated: bool = False
    groups: int | None = None


class Order(Frozen):
    """What the buyer wants from which sellers."""

    sellers: list[str]
    stock: BySeller
    owned: BySeller  # further rows, which the buyer had before this study
    pilots: BySeller  # the rows that each lends for trials
    sampled: bool = False  # whether a seller's `free_rows` has cut its pilot down
    min_rows: BySeller
    prices: BySeller | None
    goal: Goal
    sized: bool  # whether the buyer named rows, money or a target. `is_wanted` says what follows.
    mixture: BySeller | None  # the buyer's own, if it gave one
    source: Source  # where the sellers draw the rows of the purchase

    def by_name(self, values: np.ndarray) -> dict[str, Any]:
        return dict(zip(self.sellers, values.tolist(), strict=True))


class Search(Frozen):
    """How trials choose the mixture."""

    selector: SelectorSettings
    trials: int
    start: BySeller | None  # where the paper's selector begins its ascent


class Training(Frozen):
    """How the rounds go. The agreement has the steps of SGD within them."""

    strategy: StrategySettings
    names: list[str]  # of the ways of training that the trials compare; most studies have one
    rounds: int
    epochs: float | None  # the passes over a purchase in each round, if the buyer named them
    pace: float  # otherwise the length of a round, as a share of a long one
    schedule: Literal["constant", "linear"]
    fix_statistics: float
    lr: float | None = None  # the buyer's own, for a training whose rate else follows its noise
    rows_per_round: int | None = None  # If set, a small purchase gets one round for so many rows.

    def fitted_to(self, rows: int) -> Self:
        if self.rows_per_round is None:
            return self
        rounds = min(max(rows // self.rows_per_round, _FEWEST_ROUNDS), self.rounds)
        return self.model_copy(update={"rounds": rounds})

    def samples(self, budget: float, sellers: int) -> float:
        """How many rows the sellers together pass through in one round of a purchase."""
        if self.epochs is not None:
            return self.epochs * budget
        # A long round is two passes; up to ten where two would leave each seller only a few steps.
        return self.pace * max(2 * budget, min(10 * budget, max(6_000, 640 * sellers)))


class Plan(Frozen):
    command: Command
    revision: int  # of the quote; it rises when a lost seller makes a new plan necessary
    parties: dict[str, Declared]  # the buyer comes first
    excluded: dict[str, str]  # why each other seller takes no part
    owned: dict[str, int] = Field(default_factory=dict)  # by the buyer before, also of those others
    order: Order
    design: Design = Design()
    protection: Protection
    release: ReleaseRequest
    agreement: Agreement  # the schema, the models and the metric, as the parties are told them
    search: Search | None  # None where the distances or the buyer choose the mixture
    training: Training
    reading: ReadOptions  # of the buyer's file, which the model's file keeps for `predict`
    notes: list[Note]

    @property
    def buyer(self) -> str:
        return next(iter(self.parties))

    @property
    def seed(self) -> int:
        return self.agreement.terms.seed

    def people(self, rows: np.ndarray) -> np.ndarray:
        """Those (sellers,) whom a purchase of these rows reads under a guarantee."""
        each = np.array([self.parties[name].rows_each for name in self.order.sellers])
        return np.ceil(rows / each - 1e-6).astype(np.int64)

    def samples_per_round(self, budget: float) -> float:
        return self.training.samples(budget, len(self.order.sellers))
