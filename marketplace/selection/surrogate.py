"""The interface between a fitted estimator and the code that shops with it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri


@dataclass(frozen=True)
class Scale:
    """Maps scores to utilities, of which more is always better.

    A bounded scale uses the logit of an accuracy and minus the log of an error, so that no
    utility stands for an impossible score.
    """

    is_error: bool
    bounded: bool = True

    def utility(self, score: np.ndarray | float) -> np.ndarray:
        score = np.asarray(score, dtype=np.float64)
        if not self.bounded:
            return -score if self.is_error else score
        if self.is_error:
            return -np.log(np.maximum(score, 1e-300))
        return logit(np.clip(score, 0.002, 0.998))

    def score(self, utility: np.ndarray) -> np.ndarray:
        if not self.bounded:
            return -utility if self.is_error else utility
        return np.exp(-utility) if self.is_error else expit(utility)

    def slope(self, score: np.ndarray) -> np.ndarray:
        """The size of d utility / d score."""
        if self.is_error:
            return 1 / np.maximum(score, 1e-300)
        score = np.clip(score, 0.01, 0.99)
        return 1 / (score * (1 - score))


@dataclass(frozen=True)
class Points:
    """Purchases: their mixtures (n, sellers), distances (n,) and numbers of rows (n,)."""

    mixtures: np.ndarray
    distances: np.ndarray
    sizes: np.ndarray

    def __getitem__(self, index: np.ndarray | slice) -> "Points":
        return Points(self.mixtures[index], self.distances[index], self.sizes[index])


@dataclass(frozen=True)
class Prediction:
    score: float
    low: float | None
    high: float | None


class Surrogate(ABC):
    name: str
    scale: Scale

    @abstractmethod
    def mean(self, points: Points) -> np.ndarray:
        """The expected utility."""

    def merit(self, points: Points) -> np.ndarray:
        """What the optimiser maximises."""
        return self.mean(points)

    def spread(self, points: Points) -> np.ndarray:
        """The standard deviation of the utility that the buyer will measure; 0 if unknown."""
        return np.zeros(len(points.sizes))

    def draws(self, points: Points, rng: np.random.Generator) -> np.ndarray:
        """Plausible joint values (draws, n) of the expected utility."""
        return self.mean(points)[None]

    def assured(self, points: Points, confidence: float) -> np.ndarray:
        """The utility that is reached with this probability."""
        return self.mean(points) - ndtri(confidence) * self.spread(points)

    def predict(self, points: Points) -> list[Prediction]:
        """Scores with 90% intervals."""
        mean, reach = self.mean(points), ndtri(0.95) * self.spread(points)
        scores = self.scale.score(np.stack([mean, mean - reach, mean + reach], axis=1)).tolist()
        return [
            Prediction(score, min(ends), max(ends)) if known else Prediction(score, None, None)
            for (score, *ends), known in zip(scores, reach > 0, strict=True)
        ]
