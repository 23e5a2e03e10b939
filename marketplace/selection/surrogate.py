"""The interface between a model of the trials and the code that optimises it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from marketplace.selection.link import Link
from marketplace.selection.market import Market
from marketplace.selection.trial import Trial

Z_90 = ndtri(0.95)  # A normal variable is within this many standard deviations 90% of the time.


@dataclass(frozen=True)
class Points:
    """The inputs of a surrogate, for n purchases or trials.

    Attributes:
        mixtures: The mixtures p, of shape (n, sellers).
        distances: Their distances W, of shape (n,).
        sizes: The effective sizes N, of shape (n,).
    """

    mixtures: np.ndarray
    distances: np.ndarray
    sizes: np.ndarray

    def __getitem__(self, index: np.ndarray | slice) -> "Points":
        return Points(self.mixtures[index], self.distances[index], self.sizes[index])

    def __add__(self, other: "Points") -> "Points":
        """Return these points followed by the others, as for lists."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Points(*map(np.concatenate, pairs))


def trial_points(market: Market, trials: Sequence[Trial]) -> Points:
    """Return one point for each trial."""
    mixtures = np.array([trial.mixture for trial in trials])
    return Points(mixtures, market.landscape.values(mixtures), np.array([t.size for t in trials]))


@dataclass(frozen=True)
class Prediction:
    """A predicted score, and the ends of its 90% interval if the surrogate gives one.

    An anchored surrogate also predicts the `gain` over the buyer's own model. It is in the score's
    units, and is positive when the purchase is better.
    """

    score: float
    low: float | None
    high: float | None
    gain: "Prediction | None" = None


class Surrogate(ABC):
    """Predicts the utility at n points. Arrays that it returns have shape (n,) unless stated.

    A subclass must give the mean. The other methods then treat the mean as certain, unless the
    subclass overrides them with its uncertainty.
    """

    name: str
    link: Link

    @abstractmethod
    def mean(self, points: Points) -> np.ndarray:
        """Return the expected utility."""

    def lower_bound(self, points: Points) -> np.ndarray:
        """Return the mean less a penalty for uncertainty. This is what the optimiser maximises."""
        return self.mean(points)

    def predictive_std(self, points: Points) -> np.ndarray:
        """Return the standard deviation of the utility that the buyer will measure, or else 0."""
        return np.zeros(len(points.sizes))

    def sample(self, points: Points, rng: np.random.Generator) -> np.ndarray:
        """Return joint posterior samples of the expected utility, of shape (samples, n)."""
        return self.mean(points)[None]

    def gain_error(self) -> float:
        """Return the standard error of the gain that the samples leave out, in units of score."""
        return 0.0

    def lower_quantile(self, points: Points, confidence: float) -> np.ndarray:
        """Return the utility that the buyer's measurement exceeds with probability `confidence`."""
        return self.mean(points) - ndtri(confidence) * self.predictive_std(points)

    def predict(self, points: Points) -> list[Prediction]:
        """Return the scores with their 90% intervals, which are symmetric in utility."""
        mean, margin = self.mean(points), Z_90 * self.predictive_std(points)
        scores = self.link.score(np.stack([mean, mean - margin, mean + margin], axis=1)).tolist()
        return [
            Prediction(score, min(ends), max(ends)) if known else Prediction(score, None, None)
            for (score, *ends), known in zip(scores, margin > 0, strict=True)
        ]
