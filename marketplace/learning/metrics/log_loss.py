import math

import numpy as np

from marketplace.learning.metrics import Error, Predictions
from marketplace.learning.metrics._losses import sampling_error
from marketplace.schema import Schema
from marketplace.split import picked

_LEAST = float(np.finfo(np.float64).eps)  # As in scikit-learn, no probability is nearer to 0 or 1.


class LogLoss(Error):
    """The mean of -log(probability of the true class), over rows whose label the study knows."""

    title, task = "log loss", "classification"
    gain_unit, weighs = "units of log loss", True
    needs = "rows whose labels the study knows; list them in data.labels"

    def measure(self, predictions: Predictions) -> float:
        losses = _losses(predictions)
        known = picked(predictions.weights, predictions.y >= 0)
        return float(np.average(losses, weights=known)) if len(losses) else math.nan

    def standard_error(self, predictions: Predictions) -> float:
        """One more row is taken to cost 1, so a perfect sample leaves doubt.

        The error stays below the score, or the interval on the link's scale would have no end.
        """
        score, losses = self.checked(predictions), _losses(predictions)
        return min(math.hypot(sampling_error(losses - score), 1 / len(losses)), score)

    def chance(self, layout: Schema) -> float:
        return math.log(layout.outputs)


def _losses(predictions: Predictions) -> np.ndarray:
    known = np.flatnonzero(predictions.y >= 0)
    logits = np.ascontiguousarray(predictions.outputs.T, dtype=np.float64)
    odds = np.exp(logits - logits.max(axis=0))
    chances = odds[predictions.y[known], known] / odds.sum(axis=0)[known]
    return -np.log(chances.clip(_LEAST, 1 - _LEAST))
