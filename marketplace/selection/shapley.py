"""Each seller's contribution to a purchase, as its Shapley value under the surrogate."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from marketplace.selection.optimizer import PurchaseOptimizer
from marketplace.selection.purchase import Purchase

# Maps coalitions, as booleans of shape (n, players), to samples of their worth (samples, n).
Worth = Callable[[np.ndarray], np.ndarray]

# Each coalition costs a transport problem, so this trades precision for time. It is 2^9, which
# makes the values exact for up to 9 players.
_MAX_COALITIONS = 512
_MIN_PAIRS = 2  # The sampling variance cannot be estimated from fewer pairs of orders.


@dataclass(frozen=True)
class Contributions:
    """Shapley values and their standard errors, both of shape (players,).

    The errors combine the uncertainty about each coalition's worth with that of any sampling.
    """

    values: np.ndarray
    errors: np.ndarray


def contributions(
    optimizer: PurchaseOptimizer, purchase: Purchase, chance: float, rng: np.random.Generator
) -> Contributions:
    """Share among the sellers the purchase's predicted gain over `chance`, the score of guessing.

    A coalition is worth the gain predicted for its own rows of the purchase, and never less than
    zero. A seller with no rows in the purchase contributes zero.
    """
    selling, link = np.flatnonzero(purchase.rows), optimizer.surrogate.link

    def worth(members: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(members), len(purchase.rows)), dtype=np.int64)
        rows[:, selling] = members * purchase.rows[selling]
        points = optimizer.points([Purchase(part) for part in rows])
        scores = link.score(optimizer.surrogate.sample(points, rng))
        return np.maximum((scores - chance) * link.direction, 0)

    found = shapley(worth, len(selling), rng)
    values, errors = np.zeros((2, len(purchase.rows)))
    shared = optimizer.surrogate.gain_error() / len(selling)  # It shifts every coalition alike.
    values[selling], errors[selling] = found.values, np.hypot(found.errors, shared)
    return Contributions(values, errors)


def shapley(worth: Worth, players: int, rng: np.random.Generator) -> Contributions:
    """Return what each player adds to those before it, averaged over the orders of the players.

    The empty coalition is worth zero. With few players, the average is exact: a player that joins
    k others has the weight 1 / (players * C(players - 1, k)). With more, it is taken over random
    orders, each paired with its reverse to lower the variance.
    """
    if 2**players <= _MAX_COALITIONS:
        members = (np.arange(1, 2**players)[:, None] >> np.arange(players) & 1).astype(bool)
        sizes = members.sum(axis=1, keepdims=True)
        weight = np.array([1 / (players * math.comb(players - 1, k)) for k in range(players)] + [0])
        samples = worth(members) @ np.where(members, weight[sizes - 1], -weight[sizes])
        return Contributions(samples.mean(axis=0), samples.std(axis=0))
    pairs = max(_MAX_COALITIONS // (2 * players), _MIN_PAIRS)
    ranks = np.array([rng.permutation(players) for _ in range(pairs)])
    ranks = np.concatenate([ranks, players - 1 - ranks])  # (orders, players)
    members = (ranks[:, None] <= np.arange(players)[:, None]).reshape(-1, players)
    gains = np.diff(worth(members).reshape(-1, len(ranks), players), axis=2, prepend=0)
    gains = np.take_along_axis(gains, ranks[None], axis=2)  # (samples, orders, players)
    by_pair = (gains[:, :pairs] + gains[:, pairs:]) / 2
    variance = by_pair.mean(axis=1).var(axis=0) + by_pair.mean(axis=0).var(axis=0, ddof=1) / pairs
    return Contributions(by_pair.mean(axis=(0, 1)), np.sqrt(variance))
