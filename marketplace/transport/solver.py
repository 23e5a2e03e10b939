"""Exact transport on POT, returning a solution only when it is optimal."""

import warnings
from dataclasses import dataclass

import numpy as np

from marketplace.errors import MarketError

_OPTIMAL = 1


@dataclass(frozen=True)
class Solution:
    """The least cost, its plan, and the dual potentials of the rows and the columns."""

    cost: float
    plan: np.ndarray
    f: np.ndarray
    g: np.ndarray


def ground_cost(a: np.ndarray, b: np.ndarray, power: int = 2) -> np.ndarray:
    """|a_i - b_j|^power for a of shape (n, d) and b of shape (m, d), in float64."""
    centre = b.mean(axis=0, dtype=np.float64)  # keeps the expansion below from cancelling
    a, b = a - centre, b - centre
    cost = a @ (-2 * b.T)
    cost += np.einsum("ij,ij->i", a, a)[:, None]
    cost += np.einsum("ij,ij->i", b, b)
    np.maximum(cost, 0, out=cost)
    return cost if power == 2 else np.sqrt(cost, out=cost)


def normalised(mass: np.ndarray) -> np.ndarray:
    mass = np.asarray(mass, dtype=np.float64)
    if not np.isfinite(mass).all() or (mass < 0).any() or mass.sum() <= 0:
        raise ValueError("masses must be finite, non-negative and not all zero")
    return mass / mass.sum()


def solve(
    a: np.ndarray,
    b: np.ndarray,
    cost: np.ndarray,
    warm: np.ndarray | None = None,
    limit: int = 2_000_000_000,
) -> Solution:
    """Eq. 2 and 3: minimise <cost, P> over couplings of the masses a (n,) and b (m,), all > 0.

    `warm` is the column potential of a similar problem. It changes the time, not the cost.

    >>> solve(np.ones(2), np.ones(2), np.array([[0.0, 3.0], [3.0, 1.0]])).cost
    0.5
    """
    import ot  # takes seconds, and a party with k=1 never needs it

    cost = np.ascontiguousarray(cost, dtype=np.float64)
    start = None if warm is None else (c_transform(cost, warm), warm)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # POT only warns; the result code below decides
        plan, log = ot.emd(
            normalised(a), normalised(b), cost, numItermax=limit, log=True, potentials_init=start
        )
    if log["result_code"] != _OPTIMAL:
        raise MarketError(f"a transport problem was not solved to optimality: {log['warning']}")
    return Solution(max(float(log["cost"]), 0.0), plan, log["u"], log["v"])


def c_transform(cost: np.ndarray, g: np.ndarray) -> np.ndarray:
    """min_j cost_ij - g_j: the potential of every row, those without mass too."""
    return (cost - g).min(axis=1)
