import math

import numpy as np

from marketplace.learning.metrics import Metric, Predictions
from marketplace.learning.metrics._losses import RESOLUTION, sampling_error
from marketplace.schema import Schema
from marketplace.selection.link import NegativeLog
from marketplace.wording import number


class Unexplained(NegativeLog):
    """The link -log(1 - s). Every utility maps back below 1, and there is no least score."""

    greater_is_better = True

    def utility(self, score: np.ndarray | float) -> np.ndarray:
        return super().utility(_unexplained(score))

    def score(self, utility: np.ndarray) -> np.ndarray:
        return 1 - super().score(utility)

    def slope(self, score: np.ndarray) -> np.ndarray:
        return super().slope(_unexplained(score))


def _unexplained(score: np.ndarray | float) -> np.ndarray:
    return np.maximum(1 - np.asarray(score, dtype=np.float64), RESOLUTION)


class R2(Metric):
    """The share of the variance of these rows' labels that the model explains."""

    title, task = "R²", "regression"
    bounds, link = (-math.inf, 1.0), Unexplained()
    gain_unit, weighs = "units of R²", True
    needs = "labels that differ; label more rows, or choose metric=rmse"

    def measure(self, predictions: Predictions) -> float:
        if predictions.y.min() == predictions.y.max():
            return math.nan
        errors, spreads = _squares(predictions)
        return 1 - predictions.mean(errors) / predictions.mean(spreads)

    def standard_error(self, predictions: Predictions) -> float:
        """By the delta method for a ratio. Even a perfect sample leaves the doubt of one row."""
        score = self.checked(predictions)
        errors, spreads = _squares(predictions)
        error = sampling_error((errors - (1 - score) * spreads) / spreads.mean())
        return max(error, float(_unexplained(score)) / len(errors))

    def chance(self, layout: Schema) -> float:
        return 0.0

    def show(self, score: float) -> str:
        return f"{score:z.3f}" if abs(score) < 10 else number(score)

    def show_gain(self, gain: float) -> str:
        return self.show(gain)

    def remark(self, score: float) -> str | None:
        return "Below 0, it is worse than always answering your mean." if score < 0 else None


def _squares(predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """Each row's squared residual (n,), and its squared distance (n,) from the labels' mean."""
    y = predictions.y.astype(np.float64)
    return (predictions.outputs[:, 0] - y) ** 2, (y - predictions.mean(y)) ** 2
