"""What a party tells of each column: counts, and quantiles that are no row's own value."""

from itertools import pairwise

import numpy as np

from marketplace.check.strays import Strays
from marketplace.federation.profile import Sketch

_MOST_BINS = 32
_VARIED = 10  # distinct values, from which a column counts as a measurement
_APART = 3.5  # standard deviations between 0 and the median of a measurement that cannot be 0


def sketch(values: np.ndarray, strays: Strays, least: int, margin: int) -> Sketch:
    """No value is sent unless `least` cells share it, or it is the mean of so many.

    The `margin` lowest and highest values are in no bin. The bins thus never add up to the
    column's sum, from which the sum of the pilot could be taken.
    """
    known = values[~np.isnan(values)]
    tame = np.sort(known[(known >= strays.low) & (known <= strays.high)])
    if len(tame) < least:
        return Sketch(rows=len(values), known=len(known))
    coded = {code: int((known == code).sum()) for code in strays.codes}
    code = max(coded, key=coded.__getitem__, default=None)
    if code is None or coded[code] < least:
        code, coded = _mild_code(tame, least), {}
    middle = float(tame[len(tame) // 2])
    repeats = int((tame == middle).sum())
    usual = repeats > len(tame) / 2 and repeats >= least
    binned = tame[tame != middle] if usual else tame
    return Sketch(
        rows=len(values),
        known=len(known),
        tame=len(tame),
        usual=middle if usual else None,
        usual_count=repeats * usual,
        bins=_bins(binned[margin : len(binned) - margin], least),
        margin=margin,
        code=code,
        code_count=int((known == code).sum()),
        wild=len(known) - len(tame) - max(coded.values(), default=0),
        zeros=int((tame == 0).sum()),
    )


def category_sketch(texts: np.ndarray, least: int) -> Sketch:
    counts = np.unique(texts[texts != ""], return_counts=True)[1]
    known, repeats = int(counts.sum()), int(counts.max(initial=0))
    usual = repeats > known / 2 and repeats >= least
    return Sketch(
        rows=len(texts), known=known, tame=known * (known >= least), usual_count=repeats * usual
    )


def _bins(ordered: np.ndarray, least: int) -> list[float]:
    """The means of equal runs. Their number is a power of two, so larger runs are unions."""
    if not (most := min(len(ordered) // least, _MOST_BINS)):
        return []
    count = 1 << (most.bit_length() - 1)
    ends = np.arange(count + 1) * len(ordered) // count
    return [float(ordered[start:end].mean()) for start, end in pairwise(ends)]


def _mild_code(ordered: np.ndarray, least: int) -> float | None:
    """0 or -1, where it is the least value and seems not to belong. It may still be meant."""
    rest = ordered[ordered > ordered[0]]
    repeats = len(ordered) - len(rest)
    if repeats < least or np.count_nonzero(np.diff(rest)) < _VARIED:
        return None
    if ordered[0] == -1 and rest[0] >= 0 and repeats > 3 * (rest == rest[0]).sum():
        return -1.0
    lower, median, upper = np.quantile(rest, [0.25, 0.5, 0.75])
    deviation = (upper - lower) / 1.35
    return 0.0 if ordered[0] == 0 and median > _APART * deviation < 3 * rest[0] else None
