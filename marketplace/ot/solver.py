"""Exact transport on POT, returning a solution only when it is optimal."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from marketplace.errors import MarketError

if TYPE_CHECKING:
    from scipy.sparse import coo_array

_OPTIMAL = 1
_LARGE, _WIDE = 1_000_000, 200  # entries and shorter side, from which a shortlist saves time
_SHORT = 0.1  # of the entries; ties can make a shortlist longer, and then it saves nothing
_REPAIRS = 6  # of a shortlist, before the whole problem is solved instead
_TOLERANCE = 1e-9  # by which a shortlist's cost may exceed the least, relatively
_BLOCK = 1 << 16  # entries that stay in the cache


@dataclass(frozen=True)
class Solution:
    """The least cost, its plan, and the dual potentials of the rows and the columns."""

    cost: float
    plan: "np.ndarray | coo_array"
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


def solve(a: np.ndarray, b: np.ndarray, cost: np.ndarray, limit: int = 2_000_000_000) -> Solution:
    """Eq. 2 and 3: minimise <cost, P> over couplings of the masses a (n,) and b (m,), all > 0.

    >>> solve(np.ones(2), np.ones(2), np.array([[0.0, 3.0], [3.0, 1.0]])).cost
    0.5
    """
    a, b, cost = normalised(a), normalised(b), np.ascontiguousarray(cost, dtype=np.float64)
    large = cost.size >= _LARGE and min(cost.shape) >= _WIDE
    if large and len(a) < len(b):
        flipped = solve(b, a, cost.T, limit)
        return Solution(flipped.cost, flipped.plan.T, flipped.g, flipped.f)
    found = (_on_shortlist(a, b, cost, limit) if large else None) or _simplex(a, b, cost, limit)
    if found is None:
        raise MarketError(f"a transport problem was not solved to optimality in {limit:,} steps")
    return found


def _on_shortlist(a: np.ndarray, b: np.ndarray, cost: np.ndarray, limit: int) -> Solution | None:
    """Solve on a few pairs, and add any that would lower the cost. When none would, it is least."""
    from scipy.sparse import coo_array  # scipy is slow to load, and small problems need none

    from marketplace.ot.shortlist import cheapest, shortlist

    pairs = shortlist(a, b, cost)
    for _ in range(_REPAIRS if len(pairs) < _SHORT * cost.size else 0):
        listed = coo_array((cost.take(pairs), np.divmod(pairs, len(b))), shape=cost.shape)
        if (found := _simplex(a, b, listed, limit)) is None:
            break
        overpaid = np.flatnonzero(found.f - c_transform(cost, found.g) > _TOLERANCE * found.cost)
        if not len(overpaid):
            return found
        pairs = np.union1d(pairs, cheapest(cost[overpaid] - found.g, overpaid))
    return None


def _simplex(
    a: np.ndarray, b: np.ndarray, cost: "np.ndarray | coo_array", limit: int
) -> Solution | None:
    import ot  # takes seconds, and a party with k=1 never needs it

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # POT only warns; the result code below decides
        plan, log = ot.emd(a, b, cost, numItermax=limit, log=True)
    if log["result_code"] != _OPTIMAL:
        return None
    return Solution(max(float(log["cost"]), 0.0), plan, log["u"], log["v"])


def c_transform(cost: np.ndarray, g: np.ndarray) -> np.ndarray:
    """min_j cost_ij - g_j: the potential of every row, those without mass too."""
    blocks = np.array_split(cost, -(-cost.size // _BLOCK))
    return np.concatenate([(block - g).min(axis=1) for block in blocks])
