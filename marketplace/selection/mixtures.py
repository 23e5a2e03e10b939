"""Fits shares to what the sellers can supply, first as a mixture and then as whole rows."""

import numpy as np

from marketplace.errors import InputError

# These five absorb floating-point error. Each is far from any quantity that matters.
ROW_TOLERANCE = 1e-6  # Added before rounding down, so that 499.9999999 rows count as 500.
EPSILON = 1e-12  # The floor under a divisor or a variance that may be zero.
_ZERO_SHARE = 1e-10  # A projected share below this is a rounded zero.
_MIN_WEIGHT = 1e-9  # Lets a seller with no share fill an order after all others have run out.
_TIE_DECIMALS = 9  # Remainders that agree this far are tied, and the earlier seller wins.


def project(point: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """Return the mixture p with 0 <= p <= caps that is nearest to `point`, in Euclidean distance.

    It is clip(point + s, 0, caps), at the shift s that makes it sum to 1. All arrays have shape
    (sellers,), and the caps must sum to 1 or more.

    >>> project(np.array([1.0, 0.25, -1.0]), np.array([0.5, 1.0, 1.0]))
    array([0.5, 0.5, 0. ])
    """
    ones = np.ones(len(point))
    mixture = _clip_to_total(point, ones, 0 * ones, np.minimum(caps, 1), 1.0)
    mixture[mixture < _ZERO_SHARE] = 0
    return mixture / mixture.sum()


def apportion(mixture: np.ndarray, total: int, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Split `total` rows in proportion to `mixture`, by the method of largest remainders.

    Each seller gets either no rows or a whole number within [least, most]. All arrays have shape
    (sellers,). An `InputError` is raised if no such split is found.

    >>> apportion(np.array([0.5, 0.3, 0.2]), 7, np.ones(3), np.full(3, 9))
    array([4, 2, 1])
    """
    chosen = _suppliers(np.argsort(-mixture, kind="stable"), mixture * total, total, least, most)
    if most[chosen].sum() < total:
        # A favourite with little stock left no room for another seller's smallest order. Try
        # again from the largest stock, still putting the sellers that have a share first.
        by_stock = np.argsort(-most * (1 + (mixture > 0) * most.max()), kind="stable")
        chosen = _suppliers(by_stock, mixture * total, total, least, most)
    if most[chosen].sum() < total:
        raise InputError(
            f"{total} rows cannot be bought within the sellers' stock and smallest orders "
            f"(from {least.min():.0f} rows); change the budget"
        )
    shares = np.maximum(mixture[chosen], _MIN_WEIGHT)
    exact = _clip_to_total(0 * shares, shares, least[chosen], most[chosen], total)
    whole = np.floor(exact + ROW_TOLERANCE).astype(np.int64)
    by_remainder = np.argsort((whole - exact).round(_TIE_DECIMALS), kind="stable")
    whole[by_remainder[: total - whole.sum()]] += 1
    rows = np.zeros(len(mixture), dtype=np.int64)
    rows[chosen] = whole
    return rows


def _suppliers(
    order: np.ndarray, rows: np.ndarray, total: int, least: np.ndarray, most: np.ndarray
) -> list[int]:
    """Go through the sellers in `order`, and return those that get any rows.

    A seller is taken if its fractional `rows` are nearer to its smallest order than to zero, or if
    those before it cannot supply the total. Its smallest order must fit in what is left.
    """
    chosen: list[int] = []
    for seller in order.tolist():
        wanted = rows[seller] >= least[seller] / 2 or (rows[seller] > 0 and least[seller] == 1)
        fits = least[seller] <= most[seller] and least[chosen].sum() + least[seller] <= total
        if fits and (wanted or most[chosen].sum() < total):
            chosen.append(seller)
    return chosen


def _clip_to_total(
    point: np.ndarray, slope: np.ndarray, low: np.ndarray, high: np.ndarray, total: float
) -> np.ndarray:
    """Return clip(point + s * slope, low, high) at the s where it sums to `total`.

    The sum rises with s, and is linear between the knots at which an entry meets one of its
    limits. Interpolating between the knots therefore gives s exactly.
    """
    knots = np.sort(np.concatenate([(low - point) / slope, (high - point) / slope]))
    sums = np.clip(point + knots[:, None] * slope, low, high).sum(axis=1)
    return np.clip(point + np.interp(total, sums, knots) * slope, low, high)
