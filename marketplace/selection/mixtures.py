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


def _suppliers(
    order: np.ndarray, rows: np.ndarray, total: int, least: np.ndarray, most: np.ndarray
) -> list[int]:
    """In this order, the sellers whose share rounds to an order, and any needed for the total."""
    chosen: list[int] = []
    for seller in order.tolist():
        wanted = rows[seller] >= least[seller] / 2 or (rows[seller] > 0 and least[seller] == 1)
        fits = least[seller] <= most[seller] and least[chosen].sum() + least[seller] <= total
        if fits and (wanted or most[chosen].sum() < total):
            chosen.append(seller)
    return chosen


def apportion(mixture: np.ndarray, total: int, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Whole rows that sum to `total`, by largest remainder. Each is 0 or within [least, most].

    >>> apportion(np.array([0.5, 0.3, 0.2]), 7, np.ones(3), np.full(3, 9))
    array([4, 2, 1])
    """
    chosen = _suppliers(np.argsort(-mixture, kind="stable"), mixture * total, total, least, most)
    if most[chosen].sum() < total:  # a small favourite left no room for anyone's smallest order
        by_stock = np.argsort(-most * (1 + (mixture > 0) * most.max()), kind="stable")
        chosen = _suppliers(by_stock, mixture * total, total, least, most)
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
