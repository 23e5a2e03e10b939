"""Spearman's correlation with a 90% interval.

Between distance and score, it is the paper's signal that a strategy suits the data (section 5.1).
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from marketplace.selection.surrogate import Z_90

_MIN_PAIRS = 4  # The variance divides by n - 3.


@dataclass(frozen=True)
class Correlation:
    """A correlation and the ends of its 90% interval. All are None where it is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


def rank_correlation(a: np.ndarray, b: np.ndarray) -> Correlation:
    """Return Spearman's correlation r between two arrays of shape (n,).

    The interval is Fisher's, which takes arctanh(r) to be normal. Its variance is the one that
    Bonett and Wright give for ranks, (1 + r^2 / 2) / (n - 3).
    """
    if len(a) < _MIN_PAIRS or np.ptp(a) == 0 or np.ptp(b) == 0:
        return Correlation()
    value = float(spearmanr(a, b).statistic)
    # arctanh(1) is infinite. Swapping two adjacent ranks lowers r by 12 / (n^3 - n), so this limit
    # is half a swap short of perfect agreement.
    limit = 1 - 6 / (len(a) ** 3 - len(a))
    centre = np.arctanh(np.clip(value, -limit, limit))
    margin = Z_90 * np.sqrt((1 + value**2 / 2) / (len(a) - 3))
    low, high = np.tanh([centre - margin, centre + margin]).tolist()
    return Correlation(value, min(low, value), max(high, value))
