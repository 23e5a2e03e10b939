"""Whether the rows to predict differ from those that a model knew.

For each column, some kinds of cell were rare then: those far out, near zero, empty or unknown.
A column is named if one kind is now too common for chance. Only counts are kept of the new rows.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from marketplace.config.reading import ReadOptions
from marketplace.data.dataset import Dataset
from marketplace.data.table import TableData
from marketplace.errors import some
from marketplace.schema import Column, Schema, calendar_names, fold
from marketplace.wording import number

if TYPE_CHECKING:
    from marketplace.learning.blend.features import Scaling

_EVIDENCE = 14.0  # the logarithm of the odds against chance, at which a column is named
# However many new rows there are, they count for no more, since the buyer had only some itself.
_MOST_ROWS = 60
_STRAY = 0.02  # the share of any kind of cell that the buyer's rows may have missed by chance
_MARGIN = 0.1  # of the buyer's range, on either side of it
_DEVIATIONS = 2.0  # from the buyer's mean, beyond which a value is high or low
_SMALL = 0.25  # of the buyer's mean, below which a value is near zero
# In the schema's scales: where the sellers' values lie, and where nearly all values do.
_SOLD, _ALL = 2.0, 4.0
_FEWEST_FLIPPED = 30  # rows, since fewer may be those of one or two people
_MOST_NAMED, _MOST_POSITIONS = 10, 256
_UNIT = "if its unit is another, give the factor in data.convert"


@dataclass(frozen=True)
class _Known:
    """What the buyer's own rows showed of a feature, in the schema's scale."""

    low: float
    high: float
    centre: float
    scale: float
    gapped: bool

    @property
    def two_valued(self) -> bool:
        return self.low < self.high and math.isclose(self.scale, self.high - self.low)


def _exceeds(count: float, rows: int, usual: float) -> bool:
    """By Chernoff's bound on a binomial tail."""
    share, usual = count / rows, min(usual + _STRAY, 1)
    return share > usual and _divergence(share, usual) / (1 / rows + 1 / _MOST_ROWS) > _EVIDENCE


def _divergence(share: float, usual: float) -> float:
    pairs = (share, usual), (1 - share, 1 - usual)
    return sum(own * math.log(own / max(other, 1e-9)) for own, other in pairs if own > 0)


def _flip(names: list[str], counts: np.ndarray, shares: np.ndarray) -> Iterator[str]:
    """Two codes have each other's shares. Rows with only one of them are rather a selection."""
    was, now = int(shares.argmax()), int(counts.argmax())
    if was == now or not counts[was] or not shares[was] or counts.sum() < _FEWEST_FLIPPED:
        return
    rows, usual = int(counts[was] + counts[now]), shares[now] / (shares[was] + shares[now])
    swapped = _divergence(counts[now] / rows, min(1 - usual, 1 - _STRAY))
    if _exceeds(counts[now], rows, usual) and 4 * swapped < _divergence(counts[now] / rows, usual):
        yield (
            f"has {names[now]} more often than {names[was]}, in {counts[now] / rows:.0%} of such "
            f"rows against {usual:.0%} before; if the codes are swapped, mend them with data.recode"
        )


def _emptied(empty: int, rows: int) -> str:
    return f"is empty in {empty / rows:.0%} of the rows, and was mostly filled; check the export"


class _Numbers:
    def __init__(self, layout: Schema, feature: int, known: _Known | None, own_scale: bool) -> None:
        self._layout, self._feature, self._known = layout, feature, known
        self._rows, self._empty, self._least, self._most = 0, 0, math.inf, -math.inf
        # By kind of cell: the values between which it lies, and the most that its share was.
        self._zones: dict[str, tuple[float, float, float]] = {}
        reach = _ALL if own_scale else layout.limit or math.inf
        self._range = low, high = -reach, reach
        if known is not None:
            self._range = low, high = known.low, known.high
            margin = _MARGIN * (high - low) + 1e-5 * max(abs(low), abs(high), 1)
            low, high = low - margin, high + margin
            low, high = (min(low, -_SOLD), max(high, _SOLD)) if own_scale else (low, high)
            self._zones |= self._further_zones(known)
        self._zones["within"] = self._raw(low), self._raw(high), 1.0
        self._counts = dict.fromkeys(self._zones, 0)

    def _further_zones(self, known: _Known) -> dict[str, tuple[float, float, float]]:
        """Cantelli's inequality bounds the shares, whatever the values' distribution is."""
        if known.two_valued:
            ends = {"first": known.low, "second": known.high}
            near = known.scale / 100
            return {n: (self._raw(v - near), self._raw(v + near), 1.0) for n, v in ends.items()}
        if known.low == known.high:
            return {}
        step, usual = _DEVIATIONS * known.scale, 1 / (1 + _DEVIATIONS**2)
        zones = {
            "high": (self._raw(known.centre + step), math.inf, usual),
            "low": (-math.inf, self._raw(known.centre - step), usual),
        }
        small = _SMALL * self._raw(known.centre)
        gap = (known.centre - self._scaled(small)) / known.scale
        return zones | {"near zero": (-abs(small), abs(small), 1 / (1 + gap**2))}

    def _scaling(self) -> tuple[float, float]:
        centre, scale = self._layout.centre, self._layout.scale
        return centre[self._feature % len(centre)], scale[self._feature % len(scale)]

    def _raw(self, scaled: float) -> float:
        (centre, scale), squash = self._scaling(), self._layout.squashed.get(self._feature)
        value = centre + scaled * scale
        return squash.origin + squash.knee * math.sinh(np.clip(value, -99, 99)) if squash else value

    def _scaled(self, raw: float) -> float:
        (centre, scale), squash = self._scaling(), self._layout.squashed.get(self._feature)
        return float((squash(np.array(raw)) if squash else raw) - centre) / scale

    def add(self, values: np.ndarray) -> None:
        filled = values[~np.isnan(values)]
        self._rows, self._empty = self._rows + len(values), self._empty + len(values) - len(filled)
        self._least, self._most = filled.min(initial=self._least), filled.max(initial=self._most)
        for name, (low, high, _) in self._zones.items():
            self._counts[name] += int(np.count_nonzero((filled >= low) & (filled <= high)))

    def findings(self) -> Iterator[str]:
        known, counts, rows, filled = (
            self._known,
            self._counts,
            self._rows,
            self._rows - self._empty,
        )
        if filled and _exceeds(outside := filled - counts["within"], filled, 0):
            yield self._moved("lies far outside the values that the model knew", outside)
        for name in "high", "low", "near zero":
            if name in counts and _exceeds(counts[name], rows, self._zones[name][2]):
                yield self._moved(f"is unusually {name}", counts[name])
        if known and known.two_valued and not known.gapped:
            share = (known.centre - known.low) / known.scale
            pair = np.array([counts["first"], counts["second"]])
            yield from _flip(self._ends(), pair, np.array([1 - share, share]))
        if 2 * self._empty > rows and _exceeds(self._empty, rows, self._usual_gaps()):
            yield _emptied(self._empty, rows)

    def _usual_gaps(self) -> float:
        """A model does not keep their share. They became the median, which narrowed the spread."""
        if (known := self._known) is None:
            return 1.0
        if not known.gapped:
            return 0.0
        if known.two_valued:
            return 1 - min(known.centre - known.low, known.high - known.centre) / known.scale
        narrow = known.low == known.high or known.scale <= 1.001 * (known.high - known.low) / 10
        return 1.0 if narrow else 0.5

    def _ends(self) -> list[str]:
        """What float32 has left of a 0 is not shown."""
        low, high = map(self._raw, self._range)
        return [number(own * (abs(own) > 1e-6 * (high - low)) + 0.0) for own in (low, high)]

    def _moved(self, how: str, count: int) -> str:
        return (
            f"{how} in {count / self._rows:.0%} of the rows: it runs from {number(self._least)} to "
            f"{number(self._most)}, against {' to '.join(self._ends())} before; {_UNIT}"
        )


@dataclass
class _Categories:
    names: list[str] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)  # at the buyer, if the model has them
    _counts: np.ndarray | int = 0  # of the empty cells, the unknown ones, and each category
    _unknown: dict[str, None] = field(default_factory=dict)  # the first few

    def add(self, cells: np.ndarray, places: np.ndarray) -> None:
        empty = cells == ""
        kinds = np.where(empty, 0, places + 2)
        self._counts = self._counts + np.bincount(kinds, minlength=len(self.names) + 2)
        if len(self._unknown) < 3:
            self._unknown |= dict.fromkeys(cells[kinds == 1][:100].tolist())

    def findings(self) -> Iterator[str]:
        assert isinstance(self._counts, np.ndarray)
        (empty, unknown), known, rows = self._counts[:2], self._counts[2:], self._counts.sum()
        # Without the buyer's shares, half of its cells may have been too rare to be named.
        usual = max(1 - sum(self.shares), 0) if self.shares else 0.5 * known.any()
        if unknown > empty and _exceeds(empty + unknown, rows, usual):
            examples = some([name[:40] for name in list(self._unknown)[:3]])
            what = f"values that the model never saw in {unknown / rows:.0%} of the rows"
            what = what if known.any() else "values of which the model knows none"
            yield f"has {what}, such as {examples}; if they are other codes, use data.recode"
        elif self.shares and 2 * empty > rows and _exceeds(empty + unknown, rows, usual):
            yield _emptied(empty, rows)
        if self.shares:
            yield from _flip([f"'{n[:40]}'" for n in self.names], known, np.array(self.shares))


class Drift:
    """Give it every part of the rows, and then ask for its findings.

    Dates are passed over, since they are meant to move on. So are images and free text.
    """

    def __init__(self, layout: Schema, scaling: "Scaling | None", reading: ReadOptions) -> None:
        self._layout, self._reading = layout, reading
        self._numbers: dict[str, _Numbers] = {}
        self._categories: dict[str, _Categories] = {}
        flat = len(layout.shape) == 1 and layout.shape[0] < _MOST_POSITIONS
        self._by_place = [] if layout.columns or not flat else range(layout.shape[0])
        columns = layout.columns or [Column(name=str(place)) for place in self._by_place]
        starts = np.cumsum([0, *(column.width for column in columns)]).tolist()
        numeric = [at for at, column in zip(starts, columns, strict=False) if column.numeric]
        scales = {layout.scale[at % len(layout.scale)] for at in numeric}
        own_scale = layout.limit is not None and (len(scales) > 1 or len(numeric) == 1)
        known = _known(scaling, starts[-1]) if scaling and columns else {}
        dated = [*reading.dates, *(name for names in layout.dates.values() for name in names)]
        passed = set(map(fold, dated + calendar_names([c.name for c in columns], layout.dates)))
        for start, column in zip(starts, columns, strict=False):
            if fold(column.name) in passed:
                continue
            if column.numeric:
                self._numbers[column.name] = _Numbers(layout, start, known.get(start), own_scale)
            elif column.categories:
                own = self._categories.setdefault(column.name, _Categories())
                own.names += column.categories
                own.shares += [known[start + n].centre for n in range(column.width) if known]

    def add(self, data: Dataset) -> None:
        if isinstance(data, TableData) and self._layout.columns:
            for name, numbers in self._numbers.items():
                numbers.add(data.numeric(name))
            for name, own in self._categories.items():
                own.add(data.texts(name), data.places(name, own.names))
        elif self._numbers:
            x = data.features(np.arange(data.rows), self._layout)
            names = [column.name for column in self._layout.columns] or list(self._numbers)
            for name, values in zip(names, x.T, strict=True):
                if name in self._numbers:
                    self._numbers[name].add(values.astype(np.float64))

    def findings(self) -> dict[str, str]:
        """By the file's name for a column: the gravest thing that is wrong with it."""
        columns: dict[str, _Numbers | _Categories] = {**self._numbers, **self._categories}
        found = {name: next(own.findings(), None) for name, own in columns.items()}
        return {self._reading.in_file(name): own for name, own in found.items() if own}


def _known(scaling: "Scaling", features: int) -> dict[int, _Known]:
    """By the feature's number."""
    arrays = scaling.low, scaling.high, scaling.centre, scaling.scale, scaling.gapped
    numbers = np.delete(np.arange(features), scaling.text).tolist()
    return dict(zip(numbers, map(_Known, *(own.tolist() for own in arrays)), strict=True))


def warn(source: Path, findings: dict[str, str]) -> None:
    log, names = logging.getLogger("fedmarket"), list(findings)
    for name in names[:_MOST_NAMED]:
        log.warning("%s: column '%s' %s", source, name, findings[name])
    if further := names[_MOST_NAMED:]:
        log.warning("%s: the columns %s have changed too", source, some(further))
