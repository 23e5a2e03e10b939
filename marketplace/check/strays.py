"""The cells of one column that are no measurements: codes for missing, and wild cells."""

import math
import re
from dataclasses import dataclass

import numpy as np

from marketplace.schema import Schema, held

_FEWEST = 10  # values, among which one can be said to stand apart
_NINES = re.compile(r"-9+|-?9{2,}[89]?(\.9+)?|-(7{3,}|8{3,})")
_CODES = 3  # that are looked for in one column
# The gap between a code and the other values, as a multiple of their own reach on that side.
_NINES_GAP, _ANY_GAP = 0.5, 10.0
_WILD_SHARE = 0.05  # More cells than this are a part of the column, however far off.
_TAIL = 30  # cells, from which the weight of a tail is estimated
# A wild cell is so many times as far from the median as the furthest tame one. The first holds for
# a light tail, the second where the values show no tail, and the third where they are very few.
_WILD_RATIOS = 5.0, 50.0, 1000.0


@dataclass(frozen=True)
class Strays:
    """The tame cells of a column lie from `low` to `high`. The rest are `codes`, or wild."""

    low: float = -math.inf
    high: float = math.inf
    codes: tuple[float, ...] = ()

    def blanked(self, values: np.ndarray) -> np.ndarray:
        """The values, with NaN for all but the tame ones."""
        return np.where((values < self.low) | (values > self.high), np.nan, values)


def find_strays(values: np.ndarray) -> Strays:
    """`values` (n,) has NaN for a missing cell.

    >>> find_strays(np.array([*range(40), -999, -999, 1e6]))
    Strays(low=0.0, high=39.0, codes=(-999.0,))
    """
    rest, codes = np.sort(values[~np.isnan(values)]), list[float]()
    if len(rest) < _FEWEST:
        return Strays()
    while len(codes) < _CODES and (found := [v for v in rest[[0, -1]] if _is_code(v, rest)]):
        codes.append(float(found[0]))
        rest = rest[rest != found[0]]
    distances = np.abs(rest - rest[len(rest) // 2])
    tame = rest[distances <= _tame_reach(distances)]
    return Strays(float(tame[0]), float(tame[-1]), tuple(codes))


def is_nines(value: float) -> bool:
    """Whether it is one of the usual codes for missing."""
    return _NINES.fullmatch(f"{value:.6g}") is not None


def without_nines(values: np.ndarray, strays: Strays) -> np.ndarray:
    """The values, with NaN for the codes that no real label is likely to be."""
    return np.where(np.isin(values, list(filter(is_nines, strays.codes))), np.nan, values)


def tame_targets(y: np.ndarray, layout: Schema) -> np.ndarray:
    """A task's y within the schema's limit. A stray becomes a usual label."""
    if (limit := layout.target_limit) is None or layout.task == "survival":
        return y
    if layout.task == "counts":
        return _tame_counts(y, layout)
    labels = y.astype(np.float64) * layout.target_scale + layout.target_centre
    labels[np.abs(labels) < 1e-6 * abs(layout.target_centre)] = 0  # as it was before rounding
    strays = np.isnan((found := find_strays(labels)).blanked(labels))
    if layout.rare_targets:
        strays &= np.isnan(without_nines(labels, found)) | (np.abs(y) > limit)
    return held(np.where(strays, np.median(y[~strays]), y), limit)


def _tame_counts(y: np.ndarray, layout: Schema) -> np.ndarray:
    """A count that its exposure explains is no stray."""
    counts, usual = np.round(y.T.astype(np.float64) * layout.target_scale, 3)
    ratios, found = counts / np.maximum(usual, 1), find_strays(counts)
    strays = np.isnan(without_nines(counts, found))
    if not layout.rare_targets:
        strays |= np.isnan(found.blanked(counts)) & (ratios > find_strays(ratios).high)
    return np.where(strays[:, None], y[:, 1:], y)


def _is_code(end: float, ordered: np.ndarray) -> bool:
    """Whether the least or greatest value is repeated, and lies apart from all others."""
    rest = ordered[ordered != end]
    repeats = len(ordered) - len(rest)
    if end == 0 or repeats < 2 or len(rest) < _FEWEST or rest[0] == rest[-1]:
        return False
    nearest = rest[0] if end < rest[0] else rest[-1]
    lower, median, upper = np.quantile(rest, [0.25, 0.5, 0.75])
    reach = max(abs(nearest - median), upper - lower) or rest[-1] - rest[0]
    gap, varied = abs(end - nearest) / reach, np.count_nonzero(np.diff(rest)) >= _FEWEST
    if is_nines(end):
        return bool(end < 0 <= nearest or gap > (_NINES_GAP if varied else _ANY_GAP))
    return bool(repeats >= _FEWEST and varied and gap > _ANY_GAP)


def _tame_reach(distances: np.ndarray) -> float:
    """The greatest of these distances from the median that no wide gap sets apart.

    Long tails have wide gaps of their own. So the ratio that a gap must have grows with Hill's
    estimate of the tail below it, which is near 0.2 for normal values and 1 for Cauchy's.
    """
    logs = np.log(falling := np.sort(distances[distances > 0])[::-1])
    most = min(math.ceil(_WILD_SHARE * len(distances)), len(logs) // 3)
    gaps = -np.diff(logs)[:most]
    for wild in np.flatnonzero(gaps > math.log(_WILD_RATIOS[0]))[::-1] + 1:
        below = logs[wild:]
        tail = min(max(len(below) // 5, 1), _TAIL)
        hill = float(below[:tail].mean() - below[tail])
        blind = len(below) < _TAIL or np.count_nonzero(np.diff(below)) < _FEWEST
        ratio = _WILD_RATIOS[int(blind) + (len(below) < _FEWEST)]
        if gaps[wild - 1] > math.log(ratio) + 10 * hill**2:
            return float(falling[wild])
    return math.inf
