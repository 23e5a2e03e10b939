"""The ask-and-tell interface of a selector, and the recommendation that it ends in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from marketplace.selection.anchor import Anchor
from marketplace.selection.link import Link
from marketplace.selection.market import Goal
from marketplace.selection.optimizer import PurchaseOptimizer
from marketplace.selection.purchase import Purchase
from marketplace.selection.surrogate import Prediction
from marketplace.selection.trial import Trial


@dataclass(frozen=True)
class Recommendation:
    """A selector's answer. Only the guarded selector sets the fields that have a default.

    Attributes:
        purchase: What to buy, with its prediction. If no purchase reaches the target, this is the
            one that comes closest, and its `reaches` is False.
        strategy: The aggregation rule for the formal training.
        optimizer: Holds the fitted surrogate, and predicts any other purchase.
        candidates: The mixtures that were considered, of shape (n, sellers).
        path: The mixtures that an ascent by eq. 9 passed through, each of shape (sellers,).
        even_split: The even split at the same cost, with its prediction, if it can be bought.
        beats_even_split: Whether the purchase beats that even split with 95% probability. Where
            it is the even split, no other mixture did.
        held_out: Each trial's score as predicted from the other trials, of shape (trials,).
        by_strategy: The prediction for the purchase under each strategy.
    """

    purchase: Purchase
    strategy: str
    optimizer: PurchaseOptimizer
    candidates: np.ndarray
    path: list[np.ndarray]
    even_split: Purchase | None = None
    beats_even_split: bool | None = None
    held_out: np.ndarray | None = None
    by_strategy: dict[str, Prediction] | None = None


class Selector(ABC):
    """Asks for waves of trials, and then recommends a purchase. The caller does the training::

        while trials := selector.ask():
            selector.tell(train(trials))
        recommendation = selector.recommend()

    Attributes:
        waves: The finished trials that it was told, wave by wave.
    """

    goal: Goal
    link: Link

    def __init__(self) -> None:
        self.waves: list[list[Trial]] = []

    @abstractmethod
    def ask(self) -> list[Trial]:
        """Return the next wave, or an empty list after the last. Call it once for each wave."""

    def tell(self, trials: list[Trial]) -> None:
        """Record the finished trials of the wave that was asked for.

        A resumed study may tell trials that differ slightly from those asked. Those told count.
        """
        self.waves.append(list(trials))

    @abstractmethod
    def recommend(self, anchor: Anchor | None = None) -> Recommendation:
        """Return the purchase that the trials support. Call it after the last wave.

        It changes nothing, so it may be called again with an `anchor` for its first answer.
        """

    def trial_budget(self, trial: Trial) -> float:
        """Return the budget of the purchase whose number of training steps this trial takes."""
        return int(trial.rows.sum())

    def formal_budget(self, purchase: Purchase) -> int:
        """Return the budget of the purchase whose number of steps the formal training takes."""
        return purchase.budget
