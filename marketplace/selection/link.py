"""Link functions, which map a score to the utility that a surrogate models."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, logit, ndtri

# The logit of 0 or 1 is infinite. This range holds utilities within about 6.2 of zero, so that one
# perfect trial does not dominate a fit. In return, accuracies outside it all look alike.
_ACCURACY_RANGE = (0.002, 0.998)
# The slope grows faster than the logit does, so it is clipped sooner. It then stays near 100.
_SLOPE_RANGE = (0.01, 0.99)
_FARTHEST_ERRORS = 2.5  # A 90% interval reaches no more standard errors away from a bound.
_WIDEST = 10.0  # of a standard error in the logarithm of an error
_MIN_ERROR = 1e-300  # Near the least normal float. It keeps the log of a zero error finite.


class Link(ABC):
    """Maps scores to utilities and back, element by element.

    `greater_is_better` describes the score. A greater utility is better under every link.
    """

    greater_is_better: bool

    @property
    def direction(self) -> int:
        """The sign of a change for the better in the score."""
        return 1 if self.greater_is_better else -1

    @abstractmethod
    def utility(self, score: np.ndarray | float) -> np.ndarray:
        """Return the utility of each score."""

    @abstractmethod
    def score(self, utility: np.ndarray) -> np.ndarray:
        """Return the score of each utility."""

    @abstractmethod
    def slope(self, score: np.ndarray) -> np.ndarray:
        """Return |d utility / d score|, which turns a score's standard error into a utility's."""

    def spread(self, score: float, error: float) -> float:
        """Return a score's standard error in utility."""
        return float(error * self.slope(np.array(score)))

    def ceiling(self, rows: float) -> float:
        """Return the greatest score that a sample of this many rows can give evidence for."""
        return np.inf


class Logit(Link):
    """The link log(s / (1 - s)) for an accuracy s. Every utility maps back into [0, 1].

    A score between other bounds, such as a correlation, is first scaled to that range.
    """

    greater_is_better = True

    def __init__(self, low: float = 0.0, high: float = 1.0) -> None:
        self._low, self._span = low, high - low

    def utility(self, score: np.ndarray | float) -> np.ndarray:
        share = (np.asarray(score, dtype=np.float64) - self._low) / self._span
        return logit(np.clip(share, *_ACCURACY_RANGE))

    def score(self, utility: np.ndarray) -> np.ndarray:
        return self._low + self._span * expit(utility)

    def slope(self, score: np.ndarray) -> np.ndarray:
        share = np.clip((score - self._low) / self._span, *_SLOPE_RANGE)
        return 1 / (self._span * share * (1 - share))

    def spread(self, score: float, error: float) -> float:
        """Near a bound the slope explodes, so the way back from the bound sets a limit."""
        inwards = np.sign(self._low + self._span / 2 - score) or 1
        way = self.utility(score + inwards * _FARTHEST_ERRORS * error) - self.utility(score)
        share = expit(self.utility(score))  # `slope` is capped, which would understate the error.
        return float(min(error / (self._span * share * (1 - share)), abs(way) / ndtri(0.95)))

    def ceiling(self, rows: float) -> float:
        """A model that is right on all n rows may well be wrong on one new row in n."""
        return self._low + self._span * min(1 - 1 / rows, _ACCURACY_RANGE[1])


class NegativeLog(Link):
    """The link -log(s) for an error s. No utility maps back to a negative error."""

    greater_is_better = False

    def utility(self, score: np.ndarray | float) -> np.ndarray:
        return -np.log(np.maximum(np.asarray(score, dtype=np.float64), _MIN_ERROR))

    def score(self, utility: np.ndarray) -> np.ndarray:
        return np.exp(-utility)

    def slope(self, score: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(score, _MIN_ERROR)

    def spread(self, score: float, error: float) -> float:
        """Near a perfect score the slope explodes, and the interval would have no end."""
        return min(super().spread(score, error), _WIDEST)


class Identity(Link):
    """The score itself, negated if less is better. It sets no bounds on what is predicted."""

    def __init__(self, greater_is_better: bool = True) -> None:
        self.greater_is_better = greater_is_better

    def utility(self, score: np.ndarray | float) -> np.ndarray:
        return self.score(np.asarray(score, dtype=np.float64))  # This link is its own inverse.

    def score(self, utility: np.ndarray) -> np.ndarray:
        return utility if self.greater_is_better else -utility

    def slope(self, score: np.ndarray) -> np.ndarray:
        return np.ones(np.shape(score))
