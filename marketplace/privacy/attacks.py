"""What a curious platform could do with one release."""

import numpy as np
from scipy.spatial.distance import pdist

from marketplace.ot.measure import Measure, barycentric_image
from marketplace.ot.solver import ground_cost

RECOVERED = 0.25  # of the distance from a row to its nearest other row
_SHAKES = 100


def undo_with_shared(release: Measure, shared: Measure, t: float) -> np.ndarray:
    """A released point still has its old image in the shared measure, so subtract that."""
    return (release.points - t * barycentric_image(release, shared)) / (1 - t)


def undo_without_shared(points: np.ndarray, k: int, t: float, floor: np.ndarray) -> np.ndarray:
    """Points with one image form a cluster. Guess its shift from its minimum, and from its mean."""
    from sklearn.cluster import KMeans  # A study loads this file too, and needs none of it.

    distinct = len(np.unique(points, axis=0))
    clusters = KMeans(min(k, distinct), n_init=1, random_state=0).fit_predict(points)
    guesses = []
    for cluster in np.unique(clusters):
        members = points[clusters == cluster] / (1 - t)
        guesses += [members - members.min(axis=0) + floor, members - members.mean(axis=0)]
    return np.vstack(guesses)


def nearest(
    rows: np.ndarray, others: np.ndarray, apart: float = -1
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the distance to and the index of the nearest of `others` beyond `apart`."""
    distances, indices = [], []
    for chunk in np.array_split(rows, -(-len(rows) // 1000)):
        gaps = np.sqrt(ground_cost(chunk, others))
        gaps[gaps <= apart] = np.inf
        distances.append(gaps.min(axis=1))
        indices.append(gaps.argmin(axis=1))
    return np.concatenate(distances), np.concatenate(indices)


def closeness(rows: np.ndarray, guesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's distance to its best guess, over that to its nearest different row."""
    missed, best = nearest(rows, guesses)
    return missed / _gaps(rows), best


def _gaps(rows: np.ndarray) -> np.ndarray:
    return nearest(rows, rows, apart=1e-5 * pdist(rows[:100]).max(initial=0))[0]


def recovered(rows: np.ndarray, guesses: np.ndarray) -> int:
    """The number of rows that some guess comes near, less what luck explains.

    Among few columns, many blind guesses hit some rows. They do so just as often when they are
    shaken, which true ones do not.
    """
    if not len(guesses := np.unique(guesses[np.isfinite(guesses).all(axis=1)], axis=0)):
        return 0
    gaps, rng = _gaps(rows), np.random.default_rng(0)

    def hits(shake: float) -> int:
        shaken = guesses + shake * rng.standard_normal(guesses.shape)
        return int((nearest(rows, shaken)[0] < RECOVERED * gaps).sum())

    if not (found := hits(0)):
        return 0
    return max(found - max(hits(2 * np.median(gaps)) for _ in range(_SHAKES)), 0)


def membership_auc(members: np.ndarray, outsiders: np.ndarray, guesses: np.ndarray) -> float:
    """How well nearness to a guess tells the released rows from the owner's other rows."""
    from sklearn.metrics import roc_auc_score

    distances = nearest(np.vstack([members, outsiders]), guesses)[0]
    return float(roc_auc_score(np.arange(len(distances)) < len(members), -distances))
