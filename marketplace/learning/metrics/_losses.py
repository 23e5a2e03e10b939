"""Metrics that average a loss over the rows."""

import math

import numpy as np

from marketplace.learning.metrics import Error, Predictions

RESOLUTION = float(np.finfo(np.float32).eps)  # of a model's outputs


def sampling_error(deviations: np.ndarray) -> float:
    """The standard error of a mean, from each row's deviation (n,) from it.

    The worst row counts twice. Losses have a long tail, which a small sample tends to miss.
    """
    squares = deviations**2
    return math.sqrt(squares.sum() + squares.max()) / len(squares)


def losses(predictions: Predictions, power: int) -> np.ndarray:
    """|residual|^power. None counts as less than rounding, so the link's logarithm is finite."""
    least = RESOLUTION * predictions.layout.target_scale
    return np.maximum(np.abs(predictions.residuals), least) ** power


class ResidualNorm(Error):
    """(mean |residual|^power)^(1 / power), in the label's own unit."""

    task, step, weighs = "regression", 1.0, True
    power: int

    def measure(self, predictions: Predictions) -> float:
        return float(predictions.mean(losses(predictions, self.power)) ** (1 / self.power))

    def standard_error(self, predictions: Predictions) -> float:
        """By the delta method. Even equal losses leave the doubt of one row."""
        each = losses(predictions, self.power)
        relative = max(sampling_error(each / each.mean() - 1), 1 / len(each))
        return self.measure(predictions) * relative / self.power
