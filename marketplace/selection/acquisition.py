"""Picks the mixtures of a pool that are worth a trial.

Gaps between mixtures are Euclidean distances between their square roots, which is the Hellinger
distance up to a factor. A share that goes from 0 to 5% then counts for more than one that goes
from 50% to 55%, as it does in training.
"""

import numpy as np

from marketplace.selection.market import Market

_ANCHORS = 3  # A pool starts with the even split, the least distance, and their midpoint.
# Most of the first wave goes to this share of the pool, that of least distance. A smaller share
# would trust the distance more, and a larger one would spend more trials on poor mixtures.
_NEAR_QUANTILE = 0.6
_WILDCARD_PERIOD = 4  # One pick in this many may be anywhere, to expose a misleading distance.
_UCB_STDS = 1.5  # More would favour unknown mixtures, and less would favour known good ones.
# Mixtures with this gap or less count as one. Between two even sellers it is a shift of about 8%
# of the rows. A smaller gap would let near copies of one mixture take all the finalists' places.
_MIN_GAP = 0.08


def space_filling(market: Market, pool: np.ndarray, count: int) -> np.ndarray:
    """Return `count` mixtures of the pool (n, sellers) that cover it, for use before any fit.

    The pool's first three come first. Each further pick is the mixture farthest from all earlier
    picks, usually among those whose distance to the buyer is low.
    """
    distances = market.landscape.values(pool)
    near = distances <= max(np.quantile(distances, _NEAR_QUANTILE), distances[0])
    roots = np.sqrt(pool)
    picked = list(range(min(_ANCHORS, len(pool), count)))
    while len(picked) < count:
        gaps = np.linalg.norm(roots[:, None] - roots[picked], axis=2).min(axis=1)
        wildcard = (len(picked) + 1) % _WILDCARD_PERIOD == 0
        picked.append(int((gaps if wildcard else gaps * near).argmax()))
    return pool[picked]


def batch_ucb(mean: np.ndarray, covariance: np.ndarray, noise_std: float, count: int) -> list[int]:
    """Return the indices of `count` points, picked one by one by upper confidence bound.

    `mean` (n,) and `covariance` (n, n) are the posterior's. After each pick the covariance is
    updated as if that point had been observed with noise, which steers later picks away from it.
    """
    picked, covariance = [], covariance.copy()
    for _ in range(count):
        best = int((mean + _UCB_STDS * np.sqrt(np.maximum(np.diag(covariance), 0))).argmax())
        picked.append(best)
        column = covariance[:, best].copy()
        covariance -= np.outer(column, column) / (column[best] + noise_std**2)
    return picked


def first_dissimilar(ranked: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` of the mixtures (n, sellers) in order, skipping near repeats."""
    kept = [ranked[0]]
    for mixture in ranked:
        gaps = np.linalg.norm(np.sqrt(kept) - np.sqrt(mixture), axis=1)
        if len(kept) < count and gaps.min() > _MIN_GAP:
            kept.append(mixture)
    return np.array(kept)
