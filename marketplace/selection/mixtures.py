"""From shares to whole rows, within what sellers can supply."""

import numpy as np

from marketplace.errors import InputError


def _solve_rising(point: np.ndarray, slope: np.ndarray, low: np.ndarray, high: np.ndarray,
                  total: float) -> np.ndarray:  # fmt: skip
    """clip(point + s * slope, low, high) at the s where it sums to `total`."""
    knots = np.sort(np.concatenate([(low - point) / slope, (high - point) / slope]))
    sums = np.clip(point + knots[:, None] * slope, low, high).sum(axis=1)
    return np.clip(point + np.interp(total, sums, knots) * slope, low, high)


def project(point: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """The nearest mixture with 0 <= p <= caps. The caps must sum to 1 or more."""
    ones = np.ones(len(point))
    mixture = _solve_rising(point, ones, 0 * ones, np.minimum(caps, 1), 1.0)
    mixture[mixture < 1e-10] = 0
    return mixture / mixture.sum()


def apportion(mixture: np.ndarray, total: int, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Whole rows that sum to `total`, by largest remainder. Each is 0 or within [least, most].

    >>> apportion(np.array([0.5, 0.3, 0.2]), 7, np.ones(3), np.full(3, 9))
    array([4, 2, 1])
    """
    order = [i for i in np.argsort(-mixture, kind="stable") if least[i] <= min(most[i], total)]
    chosen: list[int] = []
    for seller in order:
        wanted = mixture[seller] * total >= least[seller] / 2 or (
            mixture[seller] > 0 and least[seller] == 1
        )
        needed = most[chosen].sum() < total
        if (wanted or needed) and least[chosen].sum() + least[seller] <= total:
            chosen.append(int(seller))
    if most[chosen].sum() < total:
        raise InputError(
            f"{total} rows cannot be bought within the sellers' stock and smallest orders "
            f"(from {least.min():.0f} rows); change the budget"
        )
    shares = np.maximum(mixture[chosen], 1e-9)
    exact = _solve_rising(0 * shares, shares, least[chosen], most[chosen], total)
    whole = np.floor(exact + 1e-6).astype(np.int64)
    whole[np.argsort((whole - exact).round(9), kind="stable")[: total - whole.sum()]] += 1
    rows = np.zeros(len(mixture), dtype=np.int64)
    rows[chosen] = whole
    return rows
