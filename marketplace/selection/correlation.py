"""Spearman's correlation with a 90% interval: the paper's compatibility signal (section 5.1)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from scipy.stats import spearmanr


@dataclass(frozen=True)
class Correlation:
    value: float | None = None
    low: float | None = None
    high: float | None = None


def rank_correlation(a: np.ndarray, b: np.ndarray) -> Correlation:
    """The interval is Fisher's, with the variance that Bonett and Wright give for ranks."""
    if len(a) < 4 or np.ptp(a) == 0 or np.ptp(b) == 0:
        return Correlation()
    value = float(spearmanr(a, b).statistic)
    limit = 1 - 6 / (len(a) ** 3 - len(a))  # half a swap short of perfect agreement
    centre = np.arctanh(np.clip(value, -limit, limit))
    reach = ndtri(0.95) * np.sqrt((1 + value**2 / 2) / (len(a) - 3))
    low, high = np.tanh([centre - reach, centre + reach]).tolist()
    return Correlation(value, min(low, value), max(high, value))
