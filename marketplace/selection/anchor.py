"""Sets the level of a surrogate by one honest score, and predicts the gain over the own model.

When the buyer finishes the model on its own rows, the trials' scores rank purchases well. Their
level is wrong, though, since they use only some of those rows and the best is partly lucky. So the
recommended purchase is rehearsed on the pilots and judged afresh. That score is the anchor, and the
Gaussian process then only says how other purchases differ from it.
"""

from dataclasses import dataclass, replace

import numpy as np

from marketplace.selection.gaussian_process import GaussianProcess
from marketplace.selection.market import Market
from marketplace.selection.surrogate import Z_90, Points, Prediction, Surrogate, trial_points
from marketplace.selection.trial import Trial

# The share of the trials' noise variance that training again adds. The rest is taken to come from
# the rows that scored them, which the anchor's own errors already cover.
_RETRAINING_SHARE = 0.25
# A gain's interval reaches this much farther up than down. A purchase helps most on rare rows, and
# a sample that lacks them shows both too little gain and too little doubt.
GAIN_MARGINS = Z_90 * np.array([1.0, 1.5])


@dataclass(frozen=True)
class Anchor:
    """A rehearsal of the purchase, judged on rows that did not help to choose it.

    Attributes:
        trial: The rehearsal.
        score: Its score.
        error: The standard error of that score.
        own: The score of the buyer's own model on the same rows.
        gain_error: The standard error of the paired difference between the two scores.
    """

    trial: Trial
    score: float
    error: float
    own: float
    gain_error: float


class AnchoredProcess(Surrogate):
    """A Gaussian process, shifted in utility so that it passes through the anchor.

    The buyer can always fall back on its own model, so the mean is never below the worse of that
    model and the anchor.
    """

    def __init__(self, market: Market, process: GaussianProcess, anchor: Anchor) -> None:
        self.name, self.link = process.name, process.link
        self._process, self._anchor = process, anchor
        self._point = trial_points(market, [anchor.trial])
        self._level = self.link.utility(anchor.score)
        self._shift = self._level - process.for_strategy(anchor.trial.strategy).mean(self._point)
        self._floor = np.minimum(self._level, self.link.utility(anchor.own))

    def mean(self, points: Points) -> np.ndarray:
        return np.maximum(self._process.mean(points) + self._shift, self._floor)

    def lower_bound(self, points: Points) -> np.ndarray:
        """Rank purchases as the process does, even those that lie on the floor."""
        return self._process.lower_bound(points) + self._shift

    def predictive_std(self, points: Points) -> np.ndarray:
        error = self.link.spread(self._anchor.score, self._anchor.error)
        return np.hypot(error, self._model_std(points))

    def sample(self, points: Points, rng: np.random.Generator) -> np.ndarray:
        """Return samples (samples, n) that differ from the anchor as the posterior's samples do."""
        joint = self._process.sample(points + self._point, rng)
        deviation = joint[:, -1:] - self._process.mean(self._point)
        return np.maximum(joint[:, :-1] - deviation + self._shift, self._floor)

    def predict(self, points: Points) -> list[Prediction]:
        """Return the scores, each with its gain over the own model in the score's units."""
        anchor, sign = self._anchor, self.link.direction
        mean, margin = self.mean(points), Z_90 * self._model_std(points)
        scores = self.link.score(mean)
        # The link may clip the anchor's score, so the gain is built on the score itself.
        gains = sign * (anchor.score - anchor.own + (scores - self.link.score(self._level)))
        ends = self.link.score(np.stack([mean - margin, mean + margin]))
        below, above = np.hypot(GAIN_MARGINS[:, None] * anchor.gain_error, ends - scores)
        intervals = np.column_stack([gains, gains - below, gains + above]).tolist()
        return [
            replace(prediction, gain=Prediction(*interval))
            for prediction, interval in zip(super().predict(points), intervals, strict=True)
        ]

    def _model_std(self, points: Points) -> np.ndarray:
        """Return the standard deviation (n,) of a new training's utility less the anchor's."""
        process, point = self._process, self._point
        variance = process.difference_std(points, point, self._anchor.trial.strategy) ** 2
        variance += process.projection_std(point.sizes, points.sizes) ** 2
        return np.sqrt(variance + _RETRAINING_SHARE * process.noise_std**2)
