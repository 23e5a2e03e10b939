"""Labels that mean the opposite at one party, as the parties' released points show.

Two classes conflict between two parties if the difference of their means points the other way, or
if most points of each class lie nearest to the other party's other class.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from marketplace.notes import Note, note
from marketplace.ot.solver import ground_cost

_CLASSES = 20  # The commonest are compared.
_REFERENCES = 6  # Each party is compared with the first so many.
_POINTS = 300  # of a party, among which neighbours are sought
# The standard errors by which evidence must stand out. A buyer has few rows, and is seldom blamed.
_SURE, _SURE_OF_BUYER = 4.0, 3.0
# Opposite means need this much from the neighbours too, since drift in all features can turn them.
_LEANING = 0.5
_OPPOSITE = -0.6  # the agreement of the columns, on a scale from -1 to 1
_BUYER_VOTES = 2.5  # against 1 for each seller, as to which side of a conflict is right


@dataclass(frozen=True)
class Labelled:
    """Points (n, d) that are each the mean of `mass` (n,) rows of one of `classes` (n,).

    `variances` (n, d) are those of the rows of each point's class.
    """

    points: np.ndarray
    mass: np.ndarray
    classes: np.ndarray
    variances: np.ndarray

    def contrasts(self, pairs: np.ndarray) -> np.ndarray:
        """The t statistic (pairs, d) of each feature. It is 0 where the party lacks a class."""
        named, index = np.unique(pairs, return_inverse=True)
        weights = (self.classes == named[:, None]) * self.mass
        rows = weights.sum(axis=1, keepdims=True)
        means, variances = (weights @ own / rows.clip(1) for own in (self.points, self.variances))
        a, b = index.reshape(pairs.shape).T
        # The variance of the two classes together, which a rare feature cannot bring near 0.
        gap, both = means[a] - means[b], (rows[a] + rows[b]).clip(1)
        pooled = (rows[a] * variances[a] + rows[b] * variances[b]) / both
        pooled += rows[a] * rows[b] / both**2 * gap**2
        return gap * np.sqrt(rows[a] * rows[b] / both / (pooled + 1e-6))

    def neighbourly(self, other: "Labelled", pairs: np.ndarray) -> np.ndarray:
        """By how many standard errors (pairs,) its points lie nearer to the same class."""
        own, theirs = (slice(None, None, -(-len(p.mass) // _POINTS)) for p in (self, other))
        costs = ground_cost(self.points[own], other.points[theirs])
        mine, found = self.classes[own], np.zeros(len(pairs))
        columns = {c: costs[:, other.classes[theirs] == c] for c in np.unique(pairs)}
        nearest = {c: own.min(axis=1, initial=np.inf) for c, own in columns.items()}
        for number, (a, b) in enumerate(pairs):
            sizes = [min((mine == c).sum(), columns[c].shape[1]) for c in (a, b)]
            if min(sizes):
                nearer_a = nearest[a] < nearest[b]
                lead = nearer_a[mine == a].mean() - nearer_a[mine == b].mean()
                found[number] = lead * 2 * np.sqrt(sizes[0] * sizes[1] / sum(sizes))
        return found


def swaps(parties: dict[str, Labelled], buyer: str, labels: list[str]) -> Iterator[Note]:
    """The buyer comes first, if it has labels. A regression has two classes and no `labels`."""
    rows = sum(np.bincount(p.classes, p.mass, len(labels) or 2) for p in parties.values())
    common = np.sort(np.argsort(-np.asarray(rows), kind="stable")[:_CLASSES])
    pairs = np.array(list(combinations(common, 2)))
    contrasts = {party: own.contrasts(pairs) for party, own in parties.items()}
    sure = {p: np.abs(t) >= (_SURE_OF_BUYER if p == buyer else _SURE) for p, t in contrasts.items()}
    conflicts, support = {}, {party: np.zeros(len(pairs)) for party in parties}
    for a, b in combinations(parties, 2):
        if a not in list(parties)[:_REFERENCES]:
            break
        shared = np.minimum(contrasts[a] ** 2, contrasts[b] ** 2)
        signs = np.sign(contrasts[a] * contrasts[b])
        agreement = (signs * shared).sum(axis=1) / (shared.sum(axis=1) + 1)
        opposite = (agreement <= _OPPOSITE) & (sure[a] & sure[b] & (signs < 0)).any(axis=1)
        near = (
            parties[a].neighbourly(parties[b], pairs) + parties[b].neighbourly(parties[a], pairs)
        ) / 2
        conflicts[a, b] = near <= np.where(opposite, -_LEANING, -_SURE)
        vote = np.tanh(agreement * np.sqrt(shared.max(axis=1)) / 3 + near / 3)
        support[a] += vote
        support[b] += vote * (_BUYER_VOTES if a == buyer else 1)
    for party, blamed in _blame(conflicts, support, buyer).items():
        for pair in pairs[blamed]:
            yield note("check.swap", [party], classes=[labels[c] for c in pair] if labels else [])


def _blame(
    conflicts: dict[tuple[str, str], np.ndarray], support: dict[str, np.ndarray], buyer: str
) -> dict[str, np.ndarray]:
    """For each pair of classes, the side of a conflict with less support, or both in a tie."""
    blamed = {party: np.zeros(len(own), dtype=bool) for party, own in support.items()}
    for (a, b), conflict in conflicts.items():
        blamed[b] |= conflict & ((support[b] <= support[a]) | (a == buyer))
        blamed[a] |= conflict & (support[a] <= support[b]) & (a != buyer)
    sellers = [party for party in support if party != buyer]
    if buyer in support and len(sellers) > 1:
        outvoted = np.all([blamed[party] for party in sellers], axis=0)
        return {
            party: outvoted if party == buyer else own & ~outvoted for party, own in blamed.items()
        }
    return blamed
