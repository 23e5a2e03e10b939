"""The gross faults that show under a guarantee: other units, empty columns, swapped labels."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from marketplace.check.columns import Subject
from marketplace.federation.profile import Sketch
from marketplace.notes import Note, note

_FAR = 8  # times the buyer's usual magnitude, or that part of it
_LENGTH = 2  # to which a row's marks are cut. Up to four odd cells then count in full.
MARKS_SENSITIVITY = _LENGTH * math.sqrt(2)  # No mark is negative.
_GROSS = 0.5  # the share of the rows by which a seller must exceed the buyer
_FALSE_ALARM = 0.002  # the chance that noise alone brings one about, for each seller


def usual_size(sketch: Sketch) -> float | None:
    """The median magnitude of a column's values other than zero."""
    values = np.abs(_spread(sketch))
    return float(np.median(values[values > 0])) if values.any() else None


def marks(x: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Whether each cell of x (n, d) is missing, far smaller or far larger, as (n, d, 3)."""
    with np.errstate(over="ignore"):
        ratios = np.abs(x) / sizes
    return np.stack([np.isnan(x), (ratios > 0) & (ratios < 1 / _FAR), ratios > _FAR], axis=2) * 1.0


def bounded_marks(x: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    found = marks(x, sizes)
    return found / np.maximum(np.sqrt(found.sum(axis=(1, 2), keepdims=True)) / _LENGTH, 1)


def column_findings(
    party: str, sketches: dict[Subject, Sketch], shares: np.ndarray, error: float, rows: int
) -> Iterator[Note]:
    """`sketches` are the buyer's, and `shares` (sketches, 3) the seller's noisy mean marks."""
    margin = -ndtri(_FALSE_ALARM / max(shares.size, 1)) * error
    for (subject, sketch), own in zip(sketches.items(), shares, strict=True):
        usual = marks(_spread(sketch)[:, None], np.array([usual_size(sketch)])).mean(axis=0)[0]
        usual[0] = 1 - sketch.known / sketch.rows
        missing, *far = own - margin > usual + _GROSS
        if missing:
            yield subject.finding(
                "check.empty", party, missing=round(min(own[0], 1) * rows), rows=rows
            )
        if any(far):
            yield subject.finding("check.units", party)


def swap_findings(
    party: str, own: np.ndarray, sigma: float, buyer: np.ndarray, labels: list[str]
) -> Iterator[Note]:
    """Two classes whose means lie the other way round. Totals are (classes, width + 1)."""
    sizes, others = own[:, -1], buyer[:, -1]
    pairs = list(combinations(np.flatnonzero((sizes > 5 * sigma) & (others >= 1)), 2))
    for a, b in pairs:
        gap, wanted = (t[a, :-1] / t[a, -1] - t[b, :-1] / t[b, -1] for t in (own, buyer))
        # Rows have a length of at most 1, of which a tenth may lie along the gap.
        spread = max(1 / len(gap), 0.1)
        variance = wanted @ wanted * (sigma**2 / sizes[[a, b]] ** 2 + spread / sizes[[a, b]]).sum()
        variance += gap @ gap * (spread / others[[a, b]]).sum()
        reversed_ = gap @ wanted < -0.5 * np.linalg.norm(gap) * np.linalg.norm(wanted)
        if reversed_ and gap @ wanted < ndtri(_FALSE_ALARM / len(pairs)) * math.sqrt(variance):
            yield note("check.swap", [party], classes=[labels[a], labels[b]])


def _spread(sketch: Sketch) -> np.ndarray:
    """About a hundred values that are spread as the column's are."""
    usual = round(100 * sketch.usual_count / max(sketch.tame, 1))
    rest = np.repeat(sketch.bins, math.ceil((100 - usual) / max(len(sketch.bins), 1)))
    return np.append(rest, [sketch.usual or 0.0] * usual)
