"""The order in which a seller sells its rows to a buyer without labels. It reads no label."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from marketplace.ot.demand import nystroem
from marketplace.ot.groups import main_axis
from marketplace.ot.solver import ground_cost, normalised

# A design gains most on the first rows, so only these are chosen, and from only so many.
_CHOSEN, _CANDIDATES = 1_000, 4_000
_LANDMARKS = 128
_NOISE = 1.0  # the variance of a label, where each term of the kernel has about 1
_LEAST = 1e-100  # A row that nobody wants still needs a place in the order.


def selling_order(
    demand: np.ndarray, features: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """All n positions: first a design, and then the rest, drawn in proportion to `demand` (n,).

    `features` gives the rows (m, d) at some positions.
    """
    demand = np.maximum(demand, _LEAST)
    times = rng.exponential(size=len(demand)) / demand
    drawn = np.argsort(times)
    candidates = drawn[:_CANDIDATES]
    weights = demand[candidates]
    if len(drawn) > _CANDIDATES:  # Divide by the chance of being a candidate, or it counts twice.
        weights = weights / -np.expm1(-weights * times[drawn[_CANDIDATES]])
    chosen = candidates[design(features(candidates), normalised(weights))]
    return np.concatenate([chosen, drawn[~np.isin(drawn, chosen)]])


def design(x: np.ndarray, weights: np.ndarray) -> list[int]:
    """A greedy I-optimal design over the rows x (n, d), with one row from each stratum.

    A row gains what it takes off the weighted mean variance of a Gaussian process. A stratum gives
    its row of most gain times weight, so that a row nobody wants does not stand for wanted ones.
    Without strata, the design would take too many outliers and too few common rows.
    """
    x = x - weights @ x
    x = x / (np.sqrt(weights @ (x**2).sum(axis=1)) or 1.0)
    basis, moments = _basis(x, weights)
    # Each row times the posterior covariance of the coefficients, and the variance of its label.
    leverage, variance = basis.copy(), _NOISE + (basis**2).sum(axis=1)
    chosen, taken = [], np.zeros(len(x), dtype=bool)
    for rows in _strata(x, weights):
        if taken[rows].any():
            continue
        gains = leverage[rows] ** 2 @ moments / variance[rows]
        best = rows[(weights[rows] * gains).argmax()]
        chosen.append(best)
        if len(chosen) == _CHOSEN:
            break
        taken[best], covariance = True, leverage @ basis[best]
        leverage -= np.outer(covariance / variance[best], leverage[best])
        variance -= covariance**2 / variance[best]
    return chosen


def _basis(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Features (n, k) of a linear plus a Gaussian kernel, and their diagonal second moment (k,).

    The landmarks are the first rows, which are a draw by demand.
    """
    marks = x[:_LANDMARKS]
    kernel = 1 + x @ marks.T + np.exp(-ground_cost(x, marks) / 2)
    features = kernel @ nystroem(kernel[:_LANDMARKS])
    moments, axes = np.linalg.eigh(features.T @ (weights[:, None] * features))
    return features @ axes, moments


def _strata(x: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
    """All rows, their halves by weight along the main axis, and so on, the heaviest first."""
    ties = count()
    pending = [(-1.0, next(ties), np.arange(len(x)))]
    while pending:
        yield (rows := heapq.heappop(pending)[2])
        if len(rows) > 1:
            centred = x[rows] - np.average(x[rows], axis=0, weights=weights[rows])
            rows = rows[np.argsort(centred @ main_axis(np.sqrt(weights[rows, None]) * centred))]
            below = weights[rows].cumsum()
            for half in np.split(rows, [np.abs(below[:-1] - below[-1] / 2).argmin() + 1]):
                heapq.heappush(pending, (-weights[half].sum(), next(ties), half))
