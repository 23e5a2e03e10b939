"""Learners that learn from sums over rows, such as histograms, and not from local steps.

The platform asks a question, every seller answers it with sums over its own rows, and the platform
adds the answers up and asks the next question. The total is what one party with all the rows would
have answered, so the model does not depend on who holds which row.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from marketplace.errors import RefusalError
from marketplace.federation.messages import Arrays
from marketplace.learning.learners import Learner, LocalRound


@dataclass(frozen=True)
class Question:
    arrays: Arrays  # what the sellers are sent
    shape: tuple[int, ...]  # of the answer


class Fit(ABC):
    """The platform's side of one model's training."""

    # All that must be saved to continue. It is saved and restored between `tell` and `ask`.
    state: Arrays

    @abstractmethod
    def ask(self) -> Question:
        """The next question. It depends on `state` alone."""

    @abstractmethod
    def fault(self, sums: np.ndarray, rows: int) -> str | None:
        """Why this cannot be the answer of a seller with that many rows, or None if it can."""

    @abstractmethod
    def tell(self, sums: np.ndarray) -> None:
        """Take in the total of all sellers' answers to the last question."""

    @abstractmethod
    def result(self) -> tuple[np.ndarray, float]:
        """The weights (size,) and the training loss, after the last round."""


class Tally(ABC):
    """A seller's side of one model's training. Following the same questions again rebuilds it."""

    @abstractmethod
    def follow(self, question: Arrays) -> None:
        """Move on to the next question."""

    @abstractmethod
    def sums(self, min_bin: int) -> np.ndarray:
        """The answer to it, in which no sum is over fewer than `min_bin` rows, unless over none."""


class SummingLearner(Learner):
    @property
    @abstractmethod
    def rounds(self) -> int:
        """The number of questions in one training."""

    @property
    @abstractmethod
    def answer_bytes(self) -> int:
        """About the size of the largest answer, by which a wave is cut into parts."""

    @abstractmethod
    def new_fit(self, seed: int) -> Fit: ...

    @abstractmethod
    def new_tally(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> Tally:
        """For scaled rows x (n, ...), their labels y, and with `data.weight` their weights (n,)."""

    def fit(
        self, x: np.ndarray, y: np.ndarray, seed: int = 0, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """The weights (size,) of a model that is trained on these rows alone, in this process."""
        fit, tally = self.new_fit(seed), self.new_tally(x, y, weights)
        for _ in range(self.rounds):
            tally.follow(fit.ask().arrays)
            fit.tell(tally.sums(min_bin=1).astype(np.float64))
        return fit.result()[0]

    def local_step(self, x: np.ndarray, y: np.ndarray, job: LocalRound) -> tuple[np.ndarray, float]:
        raise RefusalError(f"model={self.spec.name} is not trained by local steps")
