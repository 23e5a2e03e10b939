"""The sum of the rows' clipped gradients, for a linear model."""

import numpy as np

from marketplace.learning.private.descent import BIAS, CLIP
from marketplace.tasks import PrivateTask

_MARGIN = 0.999  # keeps rounding from carrying a clipped gradient past CLIP


def design(features: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The rows (n, width + 1) that the weights multiply."""
    return np.column_stack([features - centre, np.full(len(features), BIAS)]).astype(np.float32)


class Rows:
    """A `design` with its targets."""

    def __init__(self, rows: np.ndarray, targets: np.ndarray, task: PrivateTask) -> None:
        self._rows, self._targets, self._task = rows, targets, task
        self._lengths = np.linalg.norm(rows.astype(np.float64), axis=1)

    def clipped_sum(self, weights: np.ndarray, exact: bool = True) -> np.ndarray:
        """Weights and result have the shape (width + 1, outputs).

        A row's gradient is the outer product of the row and its loss's slope in the outputs, so
        its length is the product of theirs. Unless `exact`, the sum is taken in single precision.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            slopes = self._task.slopes(self._rows @ weights.astype(np.float32), self._targets)
        slopes = np.where(np.isfinite(slopes), slopes, 0).astype(np.float64)
        lengths = np.linalg.norm(slopes, axis=1) * self._lengths
        slopes *= (_MARGIN * CLIP / np.maximum(lengths, _MARGIN * CLIP))[:, None]
        return self._rows.T @ (slopes if exact else slopes.astype(np.float32))
