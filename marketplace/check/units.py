"""Whether two parties' values of one column are too far apart to be in the same units."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from marketplace.federation.profile import ROUGH_ZERO, Moments, Sketch

_POINTS = 64
_FEWEST = 20  # cells other than 0
APART = 0.9  # Kolmogorov's distance; two normal columns have it 3.3 deviations apart
_ALIKE = 0.3
_FACTOR, GROSS_FACTOR = 5.0, 100.0  # The second holds whatever the parties' labels are.
_HALF = math.log(1.8)  # of the least factor between two usual units
_MANIFOLD = math.log(8)  # of a factor that needs no other sign
_ALONE = 3.5  # times the other parties' deviation


@dataclass(frozen=True)
class Values:
    """A column's evenly spaced quantiles, and those of its `count` cells' magnitudes other than 0.

    Zeros are left out of the latter, since they are the same in any unit.
    """

    quantiles: np.ndarray
    magnitudes: np.ndarray
    count: int

    @classmethod
    def of(cls, sketch: Sketch) -> "Values | None":
        count = sketch.tame - sketch.zeros
        if len(sketch.bins) < 2 or count < _FEWEST:
            return None
        # Drawn against normal ones, the bins make a line, which is continued at both ends.
        normal, bins = sketch.normal_bins(), np.array(sketch.bins)
        at = ndtri((np.arange(_POINTS) + 0.5) / _POINTS)
        left = (normal.searchsorted(at) - 1).clip(0, len(bins) - 2)
        points = bins[left] + (at - normal[left]) * (np.diff(bins) / np.diff(normal))[left]
        usual = min(_POINTS * sketch.usual_count // (sketch.tame - sketch.usual_count), _POINTS**2)
        points = np.sort(np.append(points, np.full(usual, sketch.usual or 0.0)))
        if sketch.usual != 0:  # The bins blur the zeros, whose number is known.
            points[
                np.argsort(np.abs(points))[: round(len(points) * sketch.zeros / sketch.tame)]
            ] = 0
        return cls(points, np.sort(np.abs(points[points != 0])), count) if points.any() else None

    @cached_property
    def size(self) -> float:
        return float(np.median(self.magnitudes))

    @cached_property
    def sign(self) -> int:
        """Of nearly all its values other than 0, or else 0."""
        return int(np.sign(np.quantile(self.quantiles[self.quantiles != 0], [0.1, 0.9])).mean())

    @cached_property
    def spread(self) -> float:
        return float(np.ptp(np.quantile(self.quantiles[self.quantiles != 0], [0.1, 0.9])))


def separation(a: np.ndarray, b: np.ndarray) -> float:
    """Kolmogorov's distance between two sets of sorted points."""
    both = np.append(a, b)
    below_a, below_b = (own.searchsorted(both, "right") / len(own) for own in (a, b))
    return float(np.abs(below_a - below_b).max())


def alike(a: Values, b: Values) -> bool:
    """Whether the two are much the same but for their zeros."""
    return separation(a.magnitudes, b.magnitudes) < _ALIKE


def differ(a: Values, b: Values, excuse: float) -> bool:
    """`excuse` is the share of the rows in which the two parties' labels differ.

    Sellers of other classes have other values, but that moves no more than this share of them.
    """
    chance = math.sqrt(1 / a.count + 1 / b.count)
    if separation(a.quantiles, b.quantiles) >= max(APART, excuse + 0.1 + chance):
        return True
    small, large = sorted((a, b), key=lambda own: own.size)
    factor = min(large.size / small.size, large.spread / small.spread if small.spread else math.inf)
    needed = APART if factor >= GROSS_FACTOR else math.inf
    if factor >= _FACTOR:
        needed = min(needed, excuse + 0.3 + 2 * chance)
    return needed <= 1 and separation(a.magnitudes, b.magnitudes) >= needed


def difference(own: Values, other: Values) -> dict[str, float | list[float]]:
    """A factor if it explains both the size of the values and their spread, or else quartiles."""
    factor = own.spread / other.spread if other.spread else 0.0
    if not 2 / 3 < factor < 3 / 2 and 2 / 3 < factor * other.size / own.size < 3 / 2:
        return {"factor": factor}
    mine, theirs = (np.quantile(v.quantiles, [0.25, 0.75]).tolist() for v in (own, other))
    return {"quartiles": mine, "other_quartiles": theirs}


def plain_factor(own: Values, other: Values) -> float | None:
    """How much larger its values are, if other units are likelier than other people."""
    factor = own.size / other.size * (own.sign * other.sign or 1)
    tight = all(each.spread < each.size / 2 for each in (own, other))
    scaled = "factor" in difference(own, other)
    if abs(math.log(abs(factor) or 1)) > (_HALF if tight or scaled else _MANIFOLD):
        return factor
    return -1.0 if factor < 0 else None


def alone_in_scale(parties: dict[str, Values]) -> str | None:
    """The one whose values are a multiple of the others', where those agree closely."""
    if len(parties) < 3 or not all(own.spread for own in parties.values()):
        return None
    logs = np.log([[own.size, own.spread] for own in parties.values()])
    odd = int(np.abs(logs - np.median(logs, axis=0)).sum(axis=1).argmax())
    rest, name = np.delete(logs, odd, axis=0), list(parties)[odd]
    gaps = logs[odd] - rest.mean(axis=0)
    errors = np.hypot(rest.std(axis=0, ddof=1), 2 / math.sqrt(parties[name].count))
    scaled = np.ptp(gaps) < max(abs(gaps.mean()) / 2, errors.sum())
    return name if scaled and abs(gaps.mean()) > max(_HALF, _ALONE * errors.mean()) else None


def rough_size(moments: Moments) -> float | None:
    """The root mean square of a column, from moments that were found under noise."""
    size = math.sqrt(moments.mean**2 + moments.variance)
    return size if moments.count and size > ROUGH_ZERO else None
