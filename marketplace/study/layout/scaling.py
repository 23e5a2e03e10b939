"""One centre and scale for a column, which no single cell and no single seller can spoil.

Quantiles decide what counts. A party leaves its strays out of its moments, its quantiles bound its
variance, and a seller that lies far from the buyer is not pooled. A column that none of this
touches gets the plain mean and standard deviation of all parties' values.

Throughout, the buyer comes first.
"""

import math
from statistics import median_high, median_low

import numpy as np

from marketplace.federation.profile import Moments, Sketch
from marketplace.schema import Squash

_TRUSTED = 2.0  # A party's standard deviation is at most so many times what its quantiles give.
_NEAR = 3.0  # A seller is pooled if it is at most so many times as far off as is typical.
# One that is only shifted, as by its region or season, may be so many times as far off. The scale
# is then widened until that seller lies within `_ROOM` scales, where training leaves it as it is.
_SHIFTED, _ROOM = 8.0, 3.5
_RARE = 5.0  # In a column that is mostly one value, the others lie at most so many scales from it.
# How much further than normal ones the outer bins of a heavy-tailed column lie, for the same
# quartiles. A log-normal column passes this where the deviation of its logarithm is about 1.6.
_HEAVY = 4.0
_TELLING_BINS, _FEWEST_BINS = 16, 8  # of a sketch that shows its tails well, or at all


def pooled(parts: list[Moments]) -> tuple[float, float]:
    """The mean and standard deviation of all the values together, or 0 and 1 if there are none."""
    if not (count := sum(part.count for part in parts)):
        return 0.0, 1.0
    mean = sum(part.count * part.mean for part in parts) / count
    variance = sum(part.count * (part.variance + (part.mean - mean) ** 2) for part in parts) / count
    deviation = math.sqrt(variance)
    return mean, deviation if deviation > 1e-13 * abs(mean) else abs(mean) or 1.0


def centre_and_scale(parts: list[Moments], sketches: list[Sketch]) -> tuple[float, float]:
    """Each party has moments and a sketch, either of which may be empty."""
    parties = [(_bounded(m, s), s) for m, s in zip(parts, sketches, strict=True) if m.count]
    if not parties:
        return 0.0, 1.0
    anchor, typical = parties[0][0].mean, _typical_offset(parties)
    near = [(m, s) for m, s in parties if _offset(m, anchor) <= _NEAR * typical]
    centre, scale = pooled([moments for moments, _ in near])
    steps = [
        math.sqrt(m.variance * s.tame / (s.tame - s.usual_count))
        for m, s in near
        if m.variance and 0 < s.usual_count < s.tame
    ]
    shifts = [
        _offset(m, centre)
        for m, _ in parties
        if math.sqrt(parties[0][0].variance) / _NEAR < math.sqrt(m.variance) <= _NEAR * typical
        and _offset(m, anchor) <= _SHIFTED * typical
    ]
    return centre, max(scale, median_low(steps or [0.0]) / _RARE, max(shifts, default=0) / _ROOM)


def _offset(moments: Moments, origin: float) -> float:
    """The root mean square of the values' distances from `origin`."""
    return math.sqrt(moments.variance + (moments.mean - origin) ** 2)


def _typical_offset(parties: list[tuple[Moments, Sketch]]) -> float:
    """How far the median party lies from the buyer's mean, or the buyer itself if that is more."""
    anchor = parties[0][0].mean
    offsets = [_offset(moments, anchor) for moments, _ in parties]
    # A few cells beside the usual value say little of how far the next ones will lie.
    telling = [
        offset
        for offset, (_, sketch) in zip(offsets, parties, strict=True)
        if offset > 1e-13 * abs(anchor) and (sketch.usual is None or sketch.bins)
    ]
    return max(offsets[0], median_low(telling) if telling else median_high(offsets))


def _bounded(moments: Moments, sketch: Sketch) -> Moments:
    if sketch.usual is not None or len(sketch.bins) < 2:
        return moments
    mean, deviation = sketch.moments()
    if not 0 < _TRUSTED * deviation < math.sqrt(moments.variance):
        return moments
    return Moments(count=moments.count, mean=mean, variance=deviation**2)


def squash_for(sketches: list[Sketch]) -> Squash | None:
    """For a column that is heavy-tailed at most parties, the squash that makes it most normal."""
    finest = max(len(sketch.bins) for sketch in sketches)
    enough = max(min(finest, _TELLING_BINS), _FEWEST_BINS)
    voters = [sketch for sketch in sketches if len(sketch.bins) >= enough]
    if not voters or median_low(map(_heaviness, voters)) < _HEAVY:
        return None
    candidates = [
        Squash(origin=origin, knee=knee)
        for sketch in voters[:3]
        for origin in (0.0, sketch.bins[0], float(np.median(sketch.bins)))
        if (offsets := [abs(value - origin) for value in sketch.bins if value != origin])
        for knee in np.quantile(offsets, [0, 0.1, 0.25, 0.5]).tolist()
    ]
    judges = [s for s in sketches if len(s.bins) > 2 and s.bins[0] < s.bins[-1]]

    def normality(squash: Squash) -> float:
        return sum(np.corrcoef(squash(np.array(s.bins)), s.normal_bins())[0, 1] for s in judges)

    return max(candidates, key=normality)


def _heaviness(sketch: Sketch) -> float:
    """1 for normal values. A column of few values, whose quartiles may coincide, has no tail."""
    if len(set(sketch.bins)) <= len(sketch.bins) / 2:
        return 0.0
    own, normal = (
        np.diff(np.quantile(bins, [0, 0.25, 0.75, 1]))
        for bins in (sketch.bins, sketch.normal_bins())
    )
    return float(own.sum() / normal.sum() * normal[1] / own[1]) if own[1] else 0.0


def squashed_scaling(squash: Squash, sketches: list[Sketch]) -> tuple[float, float]:
    """The centre and scale of a column once it is squashed."""
    squashed, parts = [sketch.through(squash) for sketch in sketches], []
    for sketch in squashed:
        mean, deviation = sketch.moments()
        count = sketch.tame if len(sketch.bins) > 1 else 0
        parts.append(Moments(count=count, mean=mean, variance=deviation**2))
    return centre_and_scale(parts, squashed)
