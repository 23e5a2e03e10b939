"""The sum of the rows' clipped gradients, for a linear model."""

import numpy as np
import torch
from torch.func import grad, vmap

from marketplace.learning.private.descent import BIAS, CLIP
from marketplace.records import Task

_MARGIN = 0.999  # keeps rounding from carrying a clipped gradient past CLIP


def design(features: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The rows (n, width + 1) that the weights multiply."""
    return np.column_stack([features - centre, np.full(len(features), BIAS)]).astype(np.float32)


def _cross_entropy(outputs: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return -(target * outputs.log_softmax(dim=0)).sum()


def _squared_error(outputs: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return (outputs - target).square().sum() / 2


class Rows:
    """A `design` with its targets."""

    def __init__(self, rows: np.ndarray, targets: np.ndarray, task: Task) -> None:
        self._rows, self._targets = torch.from_numpy(rows), torch.from_numpy(targets)
        self._lengths = self._rows.double().norm(dim=1)
        self._slopes = vmap(grad(_squared_error if task == "regression" else _cross_entropy))

    def clipped_sum(self, weights: np.ndarray, exact: bool = True) -> np.ndarray:
        """Weights and result have the shape (width + 1, outputs).

        A row's gradient is the outer product of the row and its loss's slope in the outputs, so
        its length is the product of theirs. Unless `exact`, the sum is taken in single precision.
        """
        outputs = self._rows @ torch.from_numpy(weights.astype(np.float32))
        slopes = self._slopes(outputs, self._targets).double().nan_to_num(0, 0, 0)
        lengths = slopes.norm(dim=1) * self._lengths
        slopes = slopes * (_MARGIN * CLIP / lengths.clamp(min=_MARGIN * CLIP))[:, None]
        rows = self._rows.double() if exact else self._rows
        return (rows.T @ slopes.to(rows.dtype)).numpy()
