"""The guarded estimator: a Gaussian process on a bounded scale, around a trend in CombineWad.

utility = trend(W, p) + slope * growth(N) + smooth residual(sqrt p, W, log N) + noise
"""

import copy
import itertools
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import truncnorm

from marketplace.errors import MarketError
from marketplace.selection.market import Market, Outcome
from marketplace.selection.surrogate import Points, Scale, Surrogate

TRENDS = ("W", "W, W^2", "W, p", "W, p, p^2")
_EXPONENT = 0.3  # of the power law in N, which levels off where eq. 8 would not
_SLOPE, _SLOPE_DOUBT = 0.15, 0.25  # prior utility gained from e times the rows
_EXTRAPOLATION_DOUBT = 0.5  # share of any gain beyond the trials' sizes that may be wrong
_MISFIT = 0.15  # extra noise for each unit below the best trial: fit matters most near the top
_KINSHIP = 0.7  # correlation of two aggregators' residuals
_CAUTION = 0.5  # standard deviations that the optimiser subtracts


class GaussianProcess(Surrogate):
    """Fitted to the trials of all aggregators; `under` chooses the one that it speaks for."""

    def __init__(
        self, market: Market, outcomes: Sequence[Outcome], scale: Scale, trend: str
    ) -> None:
        scored = [outcome for outcome in outcomes if outcome.score is not None]
        if not scored:
            raise MarketError("every trial diverged; lower training.lr")
        self.name, self.scale, self._trend, self._market = f"process({trend})", scale, trend, market
        self._points = points_of(outcomes)
        self._strategies = np.array([outcome.trial.strategy for outcome in outcomes])
        self._strategy = str(self._strategies[0])

        scores = np.array([outcome.score for outcome in scored])
        utilities = scale.utility(scores)
        errors = np.array([outcome.error for outcome in scored]) * scale.slope(scores)
        self._sampling = max(float(np.median(errors[utilities >= np.median(utilities)])), 1e-3)
        self._range = max(float(utilities.std()), 2 * self._sampling)
        values = np.full(len(outcomes), utilities.min() - self._range)  # for those that diverged
        values[[outcome.score is not None for outcome in outcomes]] = utilities

        distances = self._points.distances
        self._middle = distances.mean(), max(distances.std(), 0.02 * distances.mean(), 1e-12)
        self._size, self._level = float(np.median(self._points.sizes)), float(values.mean())
        self._slope, self._slope_doubt = _SLOPE, _SLOPE_DOUBT
        slope, doubt = self._fit(values)
        if slope < doubt:  # noise may even have turned it negative, but more rows do no harm
            slope = float(truncnorm.mean(-slope / doubt, np.inf, slope, doubt))
            self._slope, self._slope_doubt = slope, 0.1 * slope
            self._fit(values)
        self._steepness = np.hypot(slope, doubt)

    def _fit(self, values: np.ndarray) -> tuple[float, float]:
        """Choose the kernel by marginal likelihood, and score it by leaving each trial out.

        Returns the mean and the standard deviation of the slope in N.
        """
        points, same = self._points, self._strategies[:, None] == self._strategies
        residuals = values - self._prior(points)
        gaps = values.max() - values
        misfit = np.diag((_MISFIT * gaps) ** 2)
        linear, best = self._linear(points, points, same), -np.inf
        for length in (0.25, 0.5, 1.0, 2.0):
            smooth = self._smooth(points, points, same, length)
            for height, noise in itertools.product(
                2.0 ** np.arange(-3, 2), 1.5 ** np.arange(-3, 6)
            ):
                kernel = linear + (height * self._range) ** 2 * smooth + misfit
                kernel += (noise * self._sampling) ** 2 * np.eye(len(values))
                evidence = -residuals @ np.linalg.solve(kernel, residuals)
                evidence -= np.linalg.slogdet(kernel)[1]
                evidence -= (np.log([length / 0.7, height / 0.6, noise / 0.7]) ** 2).sum()
                if evidence > best:
                    best, chosen = evidence, kernel
                    self._length, self._height = length, height * self._range
                    self.noise = noise * self._sampling
        self._inverse = np.linalg.inv(chosen)
        self._weights = self._inverse @ residuals
        precision = np.diag(self._inverse)
        missed = self._weights / precision
        self.held_out = self.scale.score(values - missed)
        self.validation = float(np.mean(np.log(precision) - missed**2 * precision))
        growth = self._slope_doubt**2 * self._growth(points.sizes)
        variance = max(self._slope_doubt**2 - growth @ self._inverse @ growth, 1e-12)
        return float(self._slope + growth @ self._weights), float(np.sqrt(variance))

    def under(self, strategy: str) -> "GaussianProcess":
        other = copy.copy(self)
        other._strategy = strategy
        return other

    def _growth(self, sizes: np.ndarray) -> np.ndarray:
        return (1 - (np.maximum(sizes, 1) / self._size) ** -_EXPONENT) / _EXPONENT

    def _prior(self, points: Points) -> np.ndarray:
        trend = -0.5 * self._range * self._standard(points)
        return self._level + trend + self._slope * self._growth(points.sizes)

    def _standard(self, points: Points) -> np.ndarray:
        return (points.distances - self._middle[0]) / self._middle[1]

    def _terms(self, points: Points) -> np.ndarray:
        w, p = self._standard(points)[:, None], points.mixtures
        terms = {"W": w, "W^2": 0.3 * w**2, "p": 2 * p, "p^2": 2 * p**2}
        trend = np.hstack([2 + 0 * w, *(terms[name] for name in self._trend.split(", "))])
        return np.column_stack(
            [self._range * trend, self._slope_doubt * self._growth(points.sizes)]
        )

    def _linear(self, a: Points, b: Points, same: np.ndarray | bool) -> np.ndarray:
        return self._terms(a) @ self._terms(b).T + (0.5 * self._range) ** 2 * same

    def _smooth(self, a: Points, b: Points, same: np.ndarray | bool, length: float) -> np.ndarray:
        def place(points: Points) -> np.ndarray:
            rest = [0.1 * self._standard(points), 0.1 * np.log(np.maximum(points.sizes, 1))]
            return np.column_stack([np.sqrt(np.maximum(points.mixtures, 0) + 0.002), *rest])

        r = np.sqrt(5) * cdist(place(a), place(b)) / length
        return (1 + r + r**2 / 3) * np.exp(-r) * np.where(same, 1, _KINSHIP)  # Matern 5/2

    def _kernel(self, a: Points, b: Points, same: np.ndarray | bool) -> np.ndarray:
        return self._linear(a, b, same) + self._height**2 * self._smooth(a, b, same, self._length)

    def _cross(self, points: Points) -> np.ndarray:
        return self._kernel(points, self._points, self._strategies == self._strategy)

    def mean(self, points: Points) -> np.ndarray:
        return self._prior(points) + self._cross(points) @ self._weights

    def covariance(self, points: Points) -> np.ndarray:
        cross = self._cross(points)
        return self._kernel(points, points, True) - cross @ self._inverse @ cross.T

    def deviation(self, points: Points) -> np.ndarray:
        """The doubt about the expected utility."""
        cross = self._cross(points)
        prior = (self._terms(points) ** 2).sum(axis=1) + (0.5 * self._range) ** 2 + self._height**2
        return np.sqrt(np.maximum(prior - ((cross @ self._inverse) * cross).sum(axis=1), 1e-12))

    def leap(self, points: Points) -> np.ndarray:
        """The doubt from projecting beyond the sizes at which each mixture can be tried."""
        rehearsed = self._market.rehearsed_size(points.mixtures, points.sizes)
        tried = np.clip(rehearsed, self._points.sizes.min(), self._points.sizes.max())
        gain = self._steepness * (self._growth(points.sizes) - self._growth(tried))
        return _EXTRAPOLATION_DOUBT * gain

    def merit(self, points: Points) -> np.ndarray:
        return self.mean(points) - _CAUTION * np.hypot(self.deviation(points), self.leap(points))

    def spread(self, points: Points) -> np.ndarray:
        """Adds one training's noise, and both halves of the buyer's sample."""
        doubt = self.deviation(points) ** 2 + self.leap(points) ** 2
        return np.sqrt(doubt + self.noise**2 + 2 * self._sampling**2)

    def draws(self, points: Points, rng: np.random.Generator) -> np.ndarray:
        covariance = self.covariance(points) + 1e-8 * np.eye(len(points.sizes))
        return rng.multivariate_normal(self.mean(points), covariance, 200, method="cholesky")


def points_of(outcomes: Sequence[Outcome]) -> Points:
    return Points(
        np.array([outcome.trial.mixture for outcome in outcomes]),
        np.array([outcome.distance for outcome in outcomes]),
        np.array([outcome.trial.size for outcome in outcomes]),
    )


def cross_validated(market: Market, outcomes: Sequence[Outcome], scale: Scale) -> GaussianProcess:
    """The trend whose process best predicts trials that it has not seen."""
    candidates = [GaussianProcess(market, outcomes, scale, trend) for trend in TRENDS]
    return max(candidates, key=lambda process: process.validation)
