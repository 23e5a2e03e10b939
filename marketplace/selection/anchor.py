"""Sets the level of a surrogate by one honest score, and predicts the gain over the own model.

When the buyer finishes the model on its own rows, the trials' scores rank purchases well. Their
level is wrong, though, since they use only some of those rows and the best is partly lucky. So the
recommended purchase is rehearsed on the pilots and judged afresh. That score is the anchor, and the
Gaussian process then only says how other purchases differ from it.
"""

from dataclasses import dataclass

import numpy as np

from marketplace.selection.forecast import Forecast
from marketplace.selection.gaussian_process import GaussianProcess, unseen_reach
from marketplace.selection.market import Market
from marketplace.selection.surrogate import Z_90, Points, Prediction, Surrogate, trial_points
from marketplace.selection.trial import Trial

# The share of the trials' noise variance that training again adds. The rest is taken to come from
# the rows that scored them, which the anchor's own errors already cover.
_RETRAINING_SHARE = 0.25


@dataclass(frozen=True)
class Anchor:
    """A rehearsal of the purchase, judged on rows that did not help to choose it.

    Attributes:
        trial: The rehearsal.
        score: Its score.
        error: The standard error of that score.
        own: The score of the buyer's own model on the same rows.
        gain_reach: How far the 90% interval of the gain over that model goes down, and up.
        forecast: The gain at full size, where the rehearsal was only of the sellers' samples.
    """

    trial: Trial
    score: float
    error: float
    own: float
    gain_reach: tuple[float, float]
    forecast: Forecast | None = None


class AnchoredProcess(Surrogate):
    """A Gaussian process, shifted in utility so that it passes through the anchor.

    The buyer can always fall back on its own model, so the mean is never below the worse of that
    model and the anchor. Only the errors of scoring and of training take an interval below that.
    """

    def __init__(self, market: Market, process: GaussianProcess, anchor: Anchor) -> None:
        self.name, self.link = process.name, process.link
        self._process, self._anchor = process, anchor
        self._point = trial_points(market, [anchor.trial])
        self._level = self.link.utility(anchor.score)
        self._shift = self._level - process.for_strategy(anchor.trial.strategy).mean(self._point)
        self._floor = np.minimum(self._level, self.link.utility(anchor.own))
        self._std = self.link.spread(anchor.score, anchor.error)
        self._retraining_std = np.sqrt(_RETRAINING_SHARE) * process.noise_std

    def mean(self, points: Points) -> np.ndarray:
        return np.maximum(self._process.mean(points) + self._shift, self._floor)

    def lower_bound(self, points: Points) -> np.ndarray:
        """Rank purchases as the process does, even those that lie on the floor."""
        return self._process.lower_bound(points) + self._shift

    def predictive_std(self, points: Points) -> np.ndarray:
        return np.sqrt(self._std**2 + self._difference_std(points) ** 2 + self._retraining_std**2)

    def sample(self, points: Points, rng: np.random.Generator) -> np.ndarray:
        """Return samples (samples, n) that differ from the anchor as the posterior's samples do."""
        joint = self._process.sample(points + self._point, rng)
        deviation = joint[:, -1:] - self._process.mean(self._point)
        return np.maximum(joint[:, :-1] - deviation + self._shift, self._floor)

    def gain_error(self) -> float:
        return sum(self._anchor.gain_reach) / (2 * Z_90)

    def predict(self, points: Points) -> list[Prediction]:
        """Return the scores, each with its gain over the own model in the score's units."""
        anchor, link, ways = self._anchor, self.link, np.array([[-1], [1]])
        unfloored = self._process.mean(points) + self._shift
        mean = np.maximum(unfloored, self._floor)
        unseen = unseen_reach(self._point.sizes, points.sizes)
        moved = unfloored + ways * np.hypot(Z_90 * self._difference_std(points), unseen)
        ends = np.maximum(moved, self._floor + (ways > 0) * unseen)
        margins = np.hypot(ends - mean, Z_90 * self._retraining_std)  # down, and up
        scores = link.score(mean)
        bounds = np.sort(link.score(mean + ways * np.hypot(margins, Z_90 * self._std)), axis=0)
        # The link may clip the anchor's score, so the gain is built on the score itself.
        gains = link.direction * (anchor.score - anchor.own + (scores - link.score(self._level)))
        moves = link.score(mean + ways * margins) - scores
        reach = np.hypot(np.array(anchor.gain_reach)[:, None], moves)
        table = np.vstack([scores, bounds, gains, gains + ways * reach]).T.tolist()
        return [
            Prediction(score, low, high, Prediction(*gain)) for score, low, high, *gain in table
        ]

    def _difference_std(self, points: Points) -> np.ndarray:
        """Return the standard deviation (n,) of the expected utility less the anchor's."""
        process, point = self._process, self._point
        fitted = process.difference_std(points, point, self._anchor.trial.strategy)
        return np.hypot(fitted, process.projection_std(point.sizes, points.sizes))
