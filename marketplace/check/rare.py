"""Labels that lie far from the others, and may yet be real, such as the cost of a rare operation.

They are real if a column tells which rows have them, or if every party that is large enough to
show them has them. A party says only how far they widen its labels' deviation, to a power of two.
"""

import math
from collections.abc import Iterable

import numpy as np

from marketplace.check.strays import Strays, without_nines
from marketplace.federation.profile import Profile

_UNTOLD = 2  # of the furthest labels do not count, so that the figure is no single row's
_WIDER = 1.5  # times the usual deviation, from which the far labels matter
_PRECISION = 1 / 4  # the least share of far labels among the rows that a column points to
_CHANCE = 1e-3
_LARGE = 1 / 3  # of the largest party's rows, from which a party must have the far labels too
_LIMITS = 10.0, 50.0  # in the wider deviations, between which a real label's limit lies


def wide_spread(labels: np.ndarray, strays: Strays, usual: float) -> float | None:
    """`usual` is the deviation that the labels' quantiles suggest."""
    known = without_nines(labels, strays)
    known = known[~np.isnan(known)]
    spread = known[np.argsort(np.abs(known - np.median(known)))[:-_UNTOLD]].std()
    return 2.0 ** round(math.log2(spread)) if spread > _WIDER * usual else None


def is_explained(labels: np.ndarray, strays: Strays, columns: Iterable[np.ndarray]) -> bool:
    """Whether the far labels crowd into a category, or into a short stretch of tame numbers."""
    far = np.isnan(strays.blanked(labels)) & ~np.isnan(without_nines(labels, strays))
    if (count := int(far.sum())) <= _UNTOLD:
        return False
    for values in columns:
        if values.dtype.kind == "f":
            ends = np.quantile(values[far], [0.1, 0.9], method="nearest")
            pointed, choices = (values >= ends[0]) & (values <= ends[1]), 1
        else:
            names, counts = np.unique(values[far], return_counts=True)
            pointed, choices = np.isin(values, names[counts > 1]), int((counts > 1).sum())
        hits = int((pointed & far).sum())
        crowded = hits >= max(0.7 * count, _PRECISION * pointed.sum())
        if crowded and pointed.mean() ** (hits - choices) * hits < _CHANCE:
            return True
    return False


def real_spread(profiles: list[Profile]) -> tuple[float, float] | None:
    """The deviation of the labels with their real far ones, and the limit in units of that."""
    sized = [(own.target_sketch.rows, own) for own in profiles if own.target_sketch]
    sized.sort(key=lambda pair: -pair[0])
    large = [
        own for place, (rows, own) in enumerate(sized) if place < 2 or rows >= _LARGE * sized[0][0]
    ]
    witnesses = [own for own in profiles if own.explained and own.wide_spread]
    if not witnesses and len(large) > 1 and all(own.wide_spread for own in large):
        witnesses = large
    if not witnesses:
        return None
    least = min(witnesses, key=lambda own: own.wide_spread or 0)
    assert least.wide_spread and least.target_sketch
    share = max(1 - least.target_sketch.tame / max(least.target_sketch.rows, 1), 1e-9)
    return least.wide_spread, float(np.clip(4 / math.sqrt(share), *_LIMITS))
