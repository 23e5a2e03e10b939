"""A table's inputs, and the features that a schema makes of them, as `data.tables` reads a file."""

import math
from functools import cached_property

import numpy as np
import pandas as pd

from marketplace.codes import find_codes
from marketplace.config.reading import Conversion
from marketplace.data.dataset import LARGEST
from marketplace.data.numbers import MISSING, is_missing
from marketplace.data.rules import _DIGITS
from marketplace.design import TIME
from marketplace.export import dates, spellings
from marketplace.export.graph import Graph, Value, asinh, side_by_side
from marketplace.export.sources import Sources, rule_for, value_of
from marketplace.schema import CALENDAR, Column, fold

_TENS = 10.0 ** np.arange(23)  # those that a double holds exactly


class Table:
    """Floats are in double precision from the inputs on, as `predict` has them."""

    def __init__(self, graph: Graph, sources: Sources) -> None:
        self.sources, self.layout, self.reading = sources, sources.layout, sources.reading
        self._cells = {
            fold(name): graph.input(
                self.reading.in_file(name), object if sources.is_string(name) else np.float32, [1]
            )
            for name in sources.names
        }
        self._floats = [name for name, cells in self._cells.items() if cells.dtype != object]

    @cached_property
    def _written(self) -> Value:
        """The columns of floats as the decimals that they stand for.

        In float32, 1.2 is 1.20000005, and would pass a fork at 1.2 on the other side.
        """
        stored = side_by_side([self._cells[name] for name in self._floats])
        found = exact = stored.to(float)
        digits = (exact.op("Abs").op("Log") / math.log(10)).op("Floor") + 1
        for kept in 7, 6:
            tens = (kept - digits).filled(0).clip(0, len(_TENS) - 1).look_up(_TENS)
            short = (exact * tens).op("Round") / tens
            found = short.to(np.float32).equals(stored).where(short, found)
        return found

    def _known(self, values: Value, stored: np.dtype) -> Value:
        codes = pd.Series(list(map(value_of, self.reading.missing or ())), dtype=float).dropna()
        for code in set(codes[is_missing(codes, self.reading)]):
            values = values.to(stored).equals(code).where(np.nan, values)
        return values

    def _text(self, name: str) -> Value:
        """After `recode`, and empty where missing."""
        cells = spellings.replaced(self._cells[fold(name)], self.sources.recoding(name))
        codes = spellings.synonyms([*MISSING, *(self.reading.missing or ())])
        missing = spellings.whole_cell("|".join(map(spellings.as_written, codes)))
        return cells.matches(missing).where("", cells)

    def _days(self, name: str, local: bool) -> Value:
        order = self.reading.date_order or self.reading.before.date_orders.get(fold(name))
        return dates.days(self._text(name), self.reading.in_file(name), order, local)

    def _ruled(self, name: str) -> Value | None:
        """A column's numbers, unless it can be taken from `_written` as it is."""
        if made := self._calendar(name):
            return dates.measure(*made, self._dates)
        if fold(name) in map(fold, self.reading.dates):
            return self._days(name, local=False)
        rule, conversion = self.sources.recoding(name), rule_for(self.reading.convert, name)
        if fold(name) not in self._floats:
            cells = spellings.replaced(self._text(name), {"true": "1", "false": "0", "none": ""})
            values = spellings.number(cells)
            fault = f"column '{self.reading.in_file(name)}' has a cell that is no plain number"
            values = values.unless(values.op("IsNaN") & ~cells.equals(""), fault)
            values = self._known(values, values.dtype)
        elif rule or conversion:
            values = self._written.take([self._floats.index(fold(name))])
            stored = self._cells[fold(name)]
            for old, new in rule.items():
                listed = stored.equals(value_of(old)) if old else stored.op("IsNaN")
                values = listed.where(value_of(new), values)
            values = self._known(values, stored.dtype)
        else:
            return None
        return _converted(values, conversion) if conversion else values

    @cached_property
    def _plain(self) -> Value:
        return self._known(self._written, np.dtype(np.float32))

    def numbers(self, name: str) -> Value:
        return self._ruled(name) or self._plain.take([self._floats.index(fold(name))])

    @cached_property
    def _dates(self) -> dict[str, Value]:
        found = {}
        for source, names in self.layout.dates.items():
            if len(names) == 1:
                found[fold(source)] = self._days(names[0], local=True)
            else:
                found[TIME] = dates.of_parts([self._part(name) for name in names])
        return found

    def _part(self, name: str) -> Value:
        if self.sources.part(name) == 1 and fold(name) not in self._floats:
            return dates.month_number(self._text(name))
        return self.numbers(name)

    def _calendar(self, name: str) -> tuple[str, str] | None:
        found = CALENDAR.fullmatch(fold(name)) if name in self.sources.made else None
        return (found[1], found[2]) if found else None

    def _category(self, column: Column) -> Value:
        """Each cell's place among the column's categories, or -1."""
        known = column.categories or []
        if made := self._calendar(column.name):
            place, names = dates.cycle(made[0], self._dates[made[1]])
            return place.look_up(np.array(find_codes(names.tolist(), known)))
        codes = self.sources.codes(column.name)
        patterns = {code: spellings.as_written(code) for code in codes} | spellings.by_value(codes)
        taken = find_codes(self.sources.read(column.name, list(patterns)), known)
        places = dict(zip(patterns, taken, strict=True))
        # A number that is no category may stand in the way of another spelling, which is one.
        needed = [c for c in patterns if places[c] >= 0 or not c or spellings.by_value([c])]
        place = spellings.first_match(
            self._cells[fold(column.name)], {code: patterns[code] for code in needed}
        )
        return place.look_up(np.array([*(places[code] for code in needed), -1]))

    def features(self) -> Value:
        """The rows (rows, features) as models read them: scaled float32, with NaN where missing."""
        layout, width = self.layout, len(self._floats)
        parts = [self._plain] if self._floats else []
        places: list[int] = []  # of each feature among the parts' columns
        for column, start in zip(layout.columns, self.sources.starts.tolist(), strict=False):
            if not column.width:
                continue
            if not column.numeric:
                own = self._category(column).equals(np.arange(column.width)).to(float)
            elif squash := layout.squashed.get(start):
                own = asinh((_within(self.numbers(column.name)) - squash.origin) / squash.knee)
            elif ruled := self._ruled(column.name):
                own = ruled
            else:
                places.append(self._floats.index(fold(column.name)))
                continue
            parts.append(own)
            places += range(width, width := width + column.width)
        x = side_by_side(parts).take(places)
        x = (_within(x) - layout.centre) / layout.scale
        if layout.clipped:
            limits = np.array([layout.clipped.get(n, np.inf) for n in range(len(places))])
            x = x.clip(-limits, limits)
        return x.to(np.float32)


def _within(values: Value) -> Value:
    return values.unless(values.op("Abs") > LARGEST, "a number is infinite or vast")


def _converted(values: Value, rule: Conversion) -> Value:
    """As `rules.converted`."""
    times = values * rule.times
    size = times.op("Abs").filled(1).op("Max", abs(rule.plus))
    digits = (size.op("Log") / math.log(10)).op("Ceil")
    tens = (_DIGITS - digits).clip(0, len(_TENS) - 1).look_up(_TENS)
    return ((times + rule.plus) * tens).op("Round") / tens
