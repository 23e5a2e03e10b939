"""How well two summaries fit one thing, beside two things that have nothing in common."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from marketplace.codes import label_key
from marketplace.dictionary import Entries, Entry

Usual = tuple[float, float, float]
# The evidence from which a change is taken as needed, and by which a choice must lead the next.
SURE, CLEAR = 4.0, 1.5
UNKNOWN_ROWS = 200  # behind a summary that does not say
# How far a figure moves between real populations, and between unrelated columns.
_LOGIT = 0.8, 2.0
_CORRELATION, _OF_ITS_SIZE, _ANY_CORRELATION = 0.04, 0.25, 0.25
_PLACE, _SPREAD = (0.5, 4.0), (0.3, 2.5)  # in deviations, and in the logarithm of one
_SKEW = 0.15, 0.35  # in twice the median's place between the other two percentiles
_OTHER_SIGN = 6.0  # the evidence, where one is all below 0 and the other all above
_ALIKE = 0.3  # the chance that two parties' people are of one population
_AGREEMENT = 0.25  # of a column's own weight, by which the other columns must go with the label
_AGREED = 0.05  # their sum of products that is enough beside any column
_STANDS_OUT, _LEAST_GAP = 3.0, 0.4  # times the other columns' gaps, and in correlation
_MOST_LABELS = 3  # classes whose correlations count as independent


def rows_of(own: Entry, other: Entry) -> tuple[int, int]:
    return own.rows or UNKNOWN_ROWS, other.rows or UNKNOWN_ROWS


def _student(gap: Any, scale: Any, freedom: int = 3) -> Any:
    """The log density, up to a constant."""
    return -np.log(scale) - (freedom + 1) * np.log(np.hypot(1, gap / scale / math.sqrt(freedom)))


def _or_alike(apart: Any, alike: Any) -> Any:
    return np.logaddexp(apart + math.log(1 - _ALIKE), alike + math.log(_ALIKE))


def of_shares(a: float, b: float, rows: tuple[int, int], maybe_alike: bool = False) -> float:
    a, b = (min(max(own, 0.5 / n), 1 - 0.5 / (n + 1)) for own, n in zip((a, b), rows, strict=True))
    gap = math.log(a / (1 - a)) - math.log(b / (1 - b))
    error = math.sqrt(1 / (rows[0] * a * (1 - a)) + 1 / (rows[1] * b * (1 - b)))
    apart = _student(gap, math.hypot(error, _LOGIT[0]))
    fit = _or_alike(apart, _student(gap, math.hypot(error, 0.03))) if maybe_alike else apart
    return fit - _student(0, _LOGIT[1])


def paired(a: Mapping[str, float], b: Mapping[str, float]) -> list[tuple[float, float]]:
    """The correlations with the classes that both name."""
    theirs = {label_key(name): own for name, own in b.items()}
    return [(own, theirs[label_key(name)]) for name, own in a.items() if label_key(name) in theirs]


def of_correlations(pairs: list[tuple[float, float]], rows: tuple[int, int]) -> float:
    error = math.sqrt(1 / rows[0] + 1 / rows[1])
    fits = [
        _student(a - b, math.hypot(error, _CORRELATION + _OF_ITS_SIZE * (abs(a) + abs(b)) / 2), 7)
        - _student(0, _ANY_CORRELATION)
        for a, b in pairs
    ]
    return sum(fits) * min(_MOST_LABELS / max(len(fits), 1), 1)


def of_values(usuals: np.ndarray, other: Usual, rows: tuple[int, int]) -> np.ndarray:
    """For each of the usual values (n, 3)."""
    a, b = usuals.T, np.array(other)
    wide, width = (np.maximum(own[2] - own[0], 1e-3 * abs(own[1]) + 1e-100) for own in (a, b))
    place = (a.mean(axis=0) - b.mean()) / (np.hypot(wide, width) / 3.6)
    skew = 2 * ((a[1] - a[0]) / wide - (b[1] - b[0]) / width)
    gaps = (place, _PLACE), (np.log(wide / width), _SPREAD), (skew, _SKEW)
    error = 1.2 * math.sqrt(1 / rows[0] + 1 / rows[1]) + 0.02
    apart = sum(_student(gap, math.hypot(error, scales[0])) for gap, scales in gaps)
    alike = sum(_student(gap, error) for gap, _ in gaps)
    found = _or_alike(apart, alike) - sum(_student(0, scales[1]) for _, scales in gaps)
    return found - _OTHER_SIGN * ((a[2] < 0) & (b[0] > 0) | (b[2] < 0) & (a[0] > 0))


def products(own: Entries, other: Entries) -> dict[str, float]:
    """For each column, how much it goes with the label in the same way at both."""

    def product(a: Entry, b: Entry) -> float:
        pairs = [(a.correlation, b.correlation)]
        if a.kind == "category":
            theirs = {label_key(name): code.correlation for name, code in b.codes.items()}
            pairs = [(c.correlation, theirs.get(label_key(n), {})) for n, c in a.codes.items()]
        found = [sum(x * y for x, y in paired(*pair)) for pair in pairs]
        return sum(found) / (1 + (a.kind == "category"))

    return {name: product(entry, other[name]) for name, entry in own.items() if name in other}


def agrees(products: dict[str, float], column: str) -> bool:
    """Whether the labels mean the same, as far as it matters for this column."""
    own = products.get(column, 0.0)
    return own >= 0 or sum(products.values()) - own > min(-_AGREEMENT * own, _AGREED)


def of_opposites(own: Entry, other: Entry) -> float:
    """The evidence that a column of numbers is turned round."""
    rows = rows_of(own, other)
    pairs = paired(own.correlation, other.correlation)
    turned = of_correlations([(-a, b) for a, b in pairs], rows)
    return turned - of_correlations(pairs, rows)


def gaps(own: Entries, other: Entries) -> dict[str, float]:
    """For each column of numbers, how far its correlations with the label lie apart."""
    pairs = {n: paired(e.correlation, other[n].correlation) for n, e in own.items() if n in other}
    return {name: float(np.sqrt(np.mean(np.diff(own) ** 2))) for name, own in pairs.items() if own}


def stands_out(gaps: dict[str, float], column: str) -> bool:
    """Where many relations differ, so do the populations, and some relation may really turn."""
    others = [gap for name, gap in gaps.items() if name != column]
    usual = np.quantile(others or [0], 0.75, method="lower")
    return gaps.get(column, 0) > max(_STANDS_OUT * usual, _LEAST_GAP)
