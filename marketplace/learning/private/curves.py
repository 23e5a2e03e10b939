"""The features of the additive model, which gives each column of numbers a smooth curve.

Like the fixed features that they are made of, they depend on one row and the public schema alone.
"""

import math

import numpy as np
from scipy.special import ndtr

from marketplace.learning.private.features import usual_length
from marketplace.schema import Schema

# Half-waves over a column's range. The column itself stands for the first.
_WAVES = np.array([2, 3, 4], np.float32)
_HEIGHTS = 0.9 * np.sqrt(2 / _WAVES)
_SPREAD = 1.2  # A value's place in that range is its rank among normal ones of this deviation.
_KNEE = 2.0  # scales, beyond which a value counts about by its logarithm
_CATEGORY = 1.4  # the height of a category, whose 0 or 1 varies less than a scaled number


class Curves:
    def __init__(self, layout: Schema) -> None:
        widths = [column.width for column in layout.columns]
        self._numeric = np.repeat([column.numeric for column in layout.columns], widths)
        heights = [1 if column.text else _CATEGORY for column in layout.columns]
        self._heights, numbers = np.repeat(heights, widths), int(self._numeric.sum())
        self._before = usual_length(layout)
        self._after = math.sqrt(self._before**2 + numbers * (_HEIGHTS @ _HEIGHTS) / 2)
        self.width = sum(widths) + numbers * len(_WAVES)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """From fixed features (n, any), those (n, width) of the curves, of a length near 1."""
        ranks = ndtr(features[:, self._numeric] * self._before / _SPREAD)
        waves = np.cos(np.pi * ranks[..., None] * _WAVES) * _HEIGHTS / self._after
        waves = waves.reshape(len(features), self.width - features.shape[1])
        return np.hstack([self._levelled(features), waves], dtype=np.float32)

    def centre(self, mean: np.ndarray) -> np.ndarray:
        """About the mean (width,) of rows whose fixed features have this one."""
        return np.pad(self._levelled(mean), (0, self.width - len(mean)))

    def _levelled(self, features: np.ndarray) -> np.ndarray:
        x = features * self._before
        held = _KNEE * np.arcsinh(x / _KNEE)
        return np.where(self._numeric, held, self._heights * x) / self._after
