"""Each seller's contribution to a purchase: Shapley values over the fitted estimator."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from marketplace.selection.optimizer import Plan, PurchaseOptimizer

_COALITIONS = 512  # each costs one transport solve


@dataclass(frozen=True)
class Contributions:
    values: np.ndarray
    errors: np.ndarray  # standard errors, from the estimator's doubt and from sampling


def shapley(
    worth: Callable[[np.ndarray], np.ndarray], players: int, rng: np.random.Generator
) -> Contributions:
    """Exact for up to 9 players, and from random orders and their reverses beyond that.

    `worth` maps coalitions (n, players) to plausible values (draws, n). The empty one is worth 0.
    """
    if 2**players <= _COALITIONS:
        members = (np.arange(1, 2**players)[:, None] >> np.arange(players) & 1).astype(bool)
        sizes = members.sum(axis=1, keepdims=True)
        share = np.array([1 / (players * math.comb(players - 1, k)) for k in range(players)] + [0])
        draws = worth(members) @ np.where(members, share[sizes - 1], -share[sizes])
        return Contributions(draws.mean(axis=0), draws.std(axis=0))
    pairs = max(_COALITIONS // (2 * players), 2)
    ranks = np.array([rng.permutation(players) for _ in range(pairs)])
    ranks = np.concatenate([ranks, players - 1 - ranks])
    members = (ranks[:, None] <= np.arange(players)[:, None]).reshape(-1, players)
    gains = np.diff(worth(members).reshape(-1, len(ranks), players), axis=2, prepend=0)
    gains = np.take_along_axis(gains, ranks[None], axis=2)
    by_pair = (gains[:, :pairs] + gains[:, pairs:]) / 2
    variance = by_pair.mean(axis=1).var(axis=0) + by_pair.mean(axis=0).var(axis=0, ddof=1) / pairs
    return Contributions(by_pair.mean(axis=(0, 1)), np.sqrt(variance))


def contributions(
    optimizer: PurchaseOptimizer, plan: Plan, chance: float, rng: np.random.Generator
) -> Contributions:
    """Shares of the score's gain over `chance`. A coalition is worth what its own rows score."""
    selling, scale = np.flatnonzero(plan.rows), optimizer.surrogate.scale

    def worth(members: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(members), len(plan.rows)), dtype=np.int64)
        rows[:, selling] = members * plan.rows[selling]
        draws = optimizer.surrogate.draws(optimizer.points([Plan(part) for part in rows]), rng)
        return np.maximum((scale.score(draws) - chance) * (-1 if scale.is_error else 1), 0)

    found = shapley(worth, len(selling), rng)
    values, errors = np.zeros((2, len(plan.rows)))
    values[selling], errors[selling] = found.values, found.errors
    return Contributions(values, errors)
