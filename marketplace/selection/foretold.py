"""A surrogate whose sizes come from a forecast, and whose mixtures from trials on the samples."""

from dataclasses import replace

import numpy as np

from marketplace.selection.anchor import Anchor
from marketplace.selection.gaussian_process import GaussianProcess
from marketplace.selection.market import Market
from marketplace.selection.surrogate import Z_90, Points, Prediction, Surrogate, trial_points

# The share of a gain's error that the score has too, beside that of the buyer's own sample. The
# rest is the luck of the own model, which the purchase evens out.
_OF_GAIN = 0.6
_PASSED_ON = 0.5  # of a purchased model's loss. The buyer's own rows make up for the rest.
_TOLERATED = 0.3  # of a gain's error, as the loss that a much cheaper purchase may have


class ForetoldProcess(Surrogate):
    """The forecast is for the rehearsed mixture, and another is never expected to do better.

    It loses a share of what its purchased model lost in the trials, down to no gain at all.
    """

    def __init__(self, market: Market, process: GaussianProcess, anchor: Anchor) -> None:
        assert anchor.forecast is not None
        self.name, self.link, self.strategy = process.name, process.link, process.strategy
        self._process, self._anchor, self._forecast = process, anchor, anchor.forecast
        self._point = trial_points(market, [anchor.trial])
        self.smallest_size = float(self._forecast.sizes[0])
        level = float(self._score(self._forecast.gains[0, -1]))
        self.noise_std = self.sampling_std = _TOLERATED * self.link.spread(level, self.gain_error())

    def mean(self, points: Points) -> np.ndarray:
        return self.link.utility(self._score(self._gains(points)[0]))

    def predictive_std(self, points: Points) -> np.ndarray:
        gains, low, high = self._gains(points)
        errors = np.hypot(self._anchor.error, _OF_GAIN * (high - low) / (2 * Z_90))
        return np.array(list(map(self.link.spread, self._score(gains), errors)))

    def sample(self, points: Points, rng: np.random.Generator) -> np.ndarray:
        joint = self._process.sample(self._as_trials(points) + self._point, rng)
        return self._lowered(self._forecast.at(points.sizes)[0], joint[:, :-1] - joint[:, -1:])

    def gain_error(self) -> float:
        _, low, high = self._forecast.gains[:, -1]
        return float(high - low) / (2 * Z_90)

    def predict(self, points: Points) -> list[Prediction]:
        """A few rows may be unusually hard or easy, so an interval leans to the sellers' score."""
        link, mean, ways, gap = self.link, self.mean(points), np.array([[-1], [1]]), 0.0
        if (level := self._forecast.level) is not None:
            gap = float(
                link.utility(level) - link.utility(self._score(self._forecast.gains[0, -1]))
            )
        margins = np.hypot(Z_90 * self.predictive_std(points), np.maximum(ways * gap, 0))
        ends = np.sort(link.score(mean + ways * margins), axis=0)
        table = np.vstack([link.score(mean), ends, self._gains(points)]).T.tolist()
        return [
            Prediction(score, low, high, Prediction(*gain)) for score, low, high, *gain in table
        ]

    def difference_std(self, points: Points, other: Points, strategy: str) -> np.ndarray:
        return self._process.difference_std(
            self._as_trials(points), self._as_trials(other), strategy
        )

    def _gains(self, points: Points) -> np.ndarray:
        """Return each point's gain and the ends of its interval (3, n), in the score's units."""
        process, own = self._process, self._as_trials(points)
        rehearsed = process.for_strategy(self._anchor.trial.strategy).mean(self._point)
        doubt = Z_90 * process.difference_std(own, self._point, self._anchor.trial.strategy)
        changes = process.mean(own) - rehearsed + np.array([[0], [-1], [1]]) * doubt
        foretold = self._forecast.at(points.sizes)
        level = self.link.utility(self._score(foretold))
        lost = self.link.score(level) - self.link.score(self._lowered(foretold, changes))
        return foretold - self.link.direction * lost

    def _lowered(self, gains: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Return the utilities of these gains, after the `changes` in utility that are losses."""
        level = self.link.utility(self._score(gains))
        floor = np.minimum(level, self.link.utility(self._anchor.own))
        return np.maximum(level + _PASSED_ON * np.minimum(changes, 0), floor)

    def _as_trials(self, points: Points) -> Points:
        return replace(points, sizes=np.full(len(points.sizes), self._point.sizes[0]))

    def _score(self, gains: np.ndarray) -> np.ndarray:
        return self._anchor.own + self.link.direction * gains
