"""A linear model with an optional path through hidden layers, and its rows' clipped gradients."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from marketplace.tasks import Task

BIAS = 0.3  # a constant feature
# A row's gradient is cut to the task's limit on a slope, times this. The second is for models that
# can bend, by hidden layers or by their features, and so can follow the rows that are cut.
_STRAIGHT_CLIP, _CURVED_CLIP = 0.47, 1.0
_FIRST_SPREAD = 0.6  # of the first weights, on rows of a length near 1
_MARGIN = 0.999  # keeps rounding from carrying a clipped gradient past its limit
_LARGEST = 1e6  # of a hidden value or a slope, so that nothing overflows whatever the weights are


def design(features: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The rows (n, width + 1) that the weights multiply in training."""
    return np.column_stack([features - centre, np.full(len(features), BIAS, centre.dtype)])


class Network:
    """Its vector holds matrices (inputs, units): the linear path's, and then the other path's."""

    def __init__(self, width: int, hidden: Sequence[int], task: Task, curves: bool = False) -> None:
        self.task, self.deep = task, bool(hidden)
        path = list(pairwise([width + 1, *hidden, task.outputs])) if hidden else []
        self.shapes = [(width + 1, task.outputs), *path]
        self.size = sum(map(math.prod, self.shapes))
        # Of classes, one's slope comes with the opposite of it in the others.
        slope = task.slope_limit * math.sqrt(1 + task.discrete)
        self.clip = slope * (_CURVED_CLIP if hidden or curves else _STRAIGHT_CLIP)

    def matrices(self, vector: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])
        parts = zip(np.split(vector, ends[:-1]), self.shapes, strict=True)
        return [part.reshape(shape) for part, shape in parts]

    def start(self, seed: int) -> np.ndarray:
        """The last hidden units come in pairs that cancel, so that all outputs start at zero."""
        vector = np.random.default_rng(seed).standard_normal(self.size)
        linear, *path = self.matrices(vector)
        linear[:] = 0
        if path:
            half = len(path[-1]) // 2
            path[0] *= _FIRST_SPREAD
            path[-1] *= 1 if self.task.discrete else 0.3
            path[-2][:, half : 2 * half], path[-1][half:] = path[-2][:, :half], 0
            path[-1][half : 2 * half] = -path[-1][:half]
        return vector

    def uncentred(self, vector: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The same model, for features as they are and a constant one of 1."""
        vector = vector.copy()
        for matrix in self.matrices(vector)[:2]:
            matrix[-1] = BIAS * matrix[-1] - centre @ matrix[:-1]
        return vector.astype(np.float32)

    def outputs(self, vector: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._forward(self.matrices(vector), rows)[0]

    def clipped_sum(
        self, vector: np.ndarray, rows: np.ndarray, y: np.ndarray, weights: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """The weighted sum (size,) of the rows' gradients, each of a length of at most `clip`.

        A layer's gradient for a row is the outer product of its input and its error, so its length
        is the product of theirs. The sum is taken in the precision of `rows`.
        """
        matrices = self.matrices(vector.astype(rows.dtype))
        outputs, inputs = self._forward(matrices, rows)
        slopes = np.nan_to_num(self.task.slopes(outputs, y)).clip(-_LARGEST, _LARGEST)
        errors = [slopes.astype(rows.dtype)] * min(len(matrices), 2)
        for matrix, above in zip(matrices[:1:-1], inputs[:1:-1], strict=True):
            further = errors[1] @ matrix.T * (above > 0) * _gain(above)
            errors.insert(1, further.clip(-_LARGEST, _LARGEST))
        squares = sum(_squares(a) * _squares(e) for a, e in zip(inputs, errors, strict=True))
        most = _MARGIN * self.clip
        cut = (weights * most / np.maximum(np.sqrt(squares), most)).astype(rows.dtype)[:, None]
        return np.concatenate([a.T @ (cut * e) for a, e in zip(inputs, errors, strict=True)], None)

    def _forward(
        self, matrices: list[np.ndarray], rows: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The outputs, and each matrix's input."""
        inputs, outputs = [rows] * min(len(matrices), 2), rows @ matrices[0]
        for matrix in matrices[1:-1]:
            units = (inputs[-1] @ matrix).clip(0, _LARGEST)
            inputs.append(units * _gain(units))
        return outputs + inputs[-1] @ matrices[-1] if self.deep else outputs, inputs


def _gain(units: np.ndarray) -> float:
    """It keeps a layer's values at about the length of its input."""
    return math.sqrt(1 / units.shape[1])


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)
