"""Strings as days since 1970, and the calendar's columns of those. A missing date is NaN."""

import re
from collections.abc import Mapping

import numpy as np

from marketplace.config.reading import DateOrder
from marketplace.data.calendar import calendar_column
from marketplace.data.roles import _COUNTS
from marketplace.design import TIME
from marketplace.export.graph import Value, side_by_side
from marketplace.export.spellings import first_match, number, whole_cell

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_FIRST_MARCH = -719_468  # of the year 0, in days. A year that starts in March ends in its leap day.
_ERA, _DAY = 146_097, 86_400  # the days of 400 years, and the seconds of one

# ONNX can only ask whether an expression fits. So each <slot> of a form is read bit by bit, with an
# expression for each bit, in which the slot allows only the values that have that bit.
_YEAR = "<y1000><y100><y10><y1>"
_DATES = (
    f"{_YEAR}[-/.]<month>[-/.]<day>",
    f"{_YEAR}-<month>",
    f"<day>[ -]?<name>[ -]?{_YEAR}",
    f"<name> <day>,?[ -]{_YEAR}",
)
_YEAR_LAST = {
    "day_first": f"<day>[-/.]<month>[-/.]{_YEAR}",
    "month_first": f"<month>[-/.]<day>[-/.]{_YEAR}",
}
_SECONDS = r"(?::<second>(?:\.<s10>(?:<s100>(?:<s1000>\d*)?)?)?)?"
_CLOCK = (
    rf"<hour>(?::<minute>{_SECONDS}(?: ?(?:Z|UTC|\+<east>:?<eastminute>|-<west>:?<westminute>))?)?"
    rf"|<halfhour>(?::<minute>{_SECONDS})?\s?<half>\.? ?m\.?"
)


def _counted(start: int, end: int, zero: str = "0") -> dict[int, str]:
    return {n: f"{zero * (n < 10)}{n}" for n in range(start, end)}


_DIGIT, _SIXTY = _counted(0, 10, ""), _counted(0, 60)
_YEARS, _MONTH, _DAYS, _SECOND, _AHEAD = np.eye(5)
# Each slot's expression for each of its values, and what one unit of it adds to those five sums.
_SLOTS = {
    **{f"y{unit}": (_DIGIT, _YEARS * unit) for unit in (1000, 100, 10, 1)},
    "month": (_counted(1, 13, "0?"), _MONTH),
    "name": ({n: f"{m[:3]}|{m}" + "|sept" * (n == 9) for n, m in enumerate(_MONTHS, 1)}, _MONTH),
    "day": (_counted(1, 32, "0?"), _DAYS),
    "hour": (_counted(0, 24, "0?"), _SECOND * 3600),
    "halfhour": (_counted(1, 12, "0?") | {0: "12|00?"}, _SECOND * 3600),
    "half": ({0: "a", 1: "p"}, _SECOND * 12 * 3600),
    "minute": (_SIXTY, _SECOND * 60),
    "second": (_SIXTY, _SECOND),
    **{f"s{unit}": (_DIGIT, _SECOND / unit) for unit in (10, 100, 1000)},
}
_ZONE_SLOTS = {
    "east": (_counted(0, 24), _AHEAD * 3600),
    "west": (_counted(0, 24), _AHEAD * -3600),
    "eastminute": (_SIXTY, _AHEAD * 60),
    "westminute": (_SIXTY, _AHEAD * -60),
}


def _expression(form: str, asked: str = "", bit: int = 0) -> str:
    """It fits if the slot `asked` has that bit clear, or is absent."""

    def filled(slot: re.Match[str]) -> str:
        values = (_SLOTS | _ZONE_SLOTS)[slot[1]][0].items()
        return f"(?:{'|'.join(own for n, own in values if slot[1] != asked or not n & bit)})"

    return whole_cell(re.sub(r"<(\w+)>", filled, form))


def days(cells: Value, name: str, order: DateOrder | None, local: bool) -> Value:
    """In UTC, or by the `local` clock. A run fails at a cell that is neither empty nor a date."""
    dates = "|".join([*_DATES, *([_YEAR_LAST[order]] if order else [])])
    form = rf"(?:{dates})(?:,?[\sT:](?:{_CLOCK}))?"
    clear, units = [], []
    for slot, (values, unit) in (_SLOTS if local else _SLOTS | _ZONE_SLOTS).items():
        for bit in (1 << n for n in range(max(values).bit_length())):
            clear.append(cells.matches(_expression(form, slot, bit)))
            units.append(unit * bit)
    sums = (~side_by_side(clear)).to(float) @ np.array(units)
    year, month, day, seconds, ahead = (sums.take([n]) for n in range(5))
    whole = of_parts([year, month, day.op("Max", 1)])
    written = (whole * _DAY + seconds - ahead) / _DAY
    found = cells.matches(_expression(form)).where(written, _numbered(number(cells)))
    wrong = found.op("IsNaN") & ~cells.equals("")
    return found.unless(wrong, f"column '{name}' has a cell that is no date; write 2024-01-31")


def _numbered(values: Value) -> Value:
    """Dates such as 20240131, or counts of time."""
    found = of_parts([values // 10_000, values // 100 % 100, values % 100])
    for low, high, each_day, at_1970 in _COUNTS.values():
        found = values.clip(low, high).equals(values).where(values / each_day - at_1970, found)
    return found


def month_number(cells: Value) -> Value:
    place = first_match(cells, {own: f"{own[:3]}.*" for own in _MONTHS})
    return (place < 12).where(place.to(float) + 1, number(cells))


def of_parts(parts: list[Value]) -> Value:
    """From the year, the month, and perhaps the day and the hour. NaN where they make no date."""
    year, month, *rest = parts
    years = year - (month < 3).to(float)
    first = years * 365 + years // 4 - years // 100 + years // 400 + _FIRST_MARCH
    found = first + ((month + 9) % 12 * 153 + 2) // 5 + (rest[0] - 1 if rest else 0)
    real = (_month(found) + 1).equals(month) & year.clip(1000, 9999).equals(year)
    if rest:
        real &= rest[0].clip(1, 31).equals(rest[0])
    return real.where(found + rest[1] / 24 if len(rest) > 1 else found, np.nan)


def _month(days: Value) -> Value:
    """From 0 to 11, by Hinnant's civil_from_days."""
    day = (days.op("Floor") - _FIRST_MARCH) % _ERA
    years = (day - day // 1460 + day // 36_524 - day // (_ERA - 1)) // 365
    return (((day - (years * 365 + years // 4 - years // 100)) * 5 + 2) // 153 + 2) % 12


def cycle(what: str, days: Value) -> tuple[Value, np.ndarray]:
    """Each date's place in its week, year or day, and the calendar's column `what` at each place.

    The last place is that of a missing date.
    """
    if what == "weekday":
        place, examples = days.op("Floor") % 7, np.arange(7.0)
    elif what.startswith("season"):
        place, examples = _month(days), np.arange(12) * 30.5 + 15
    else:
        place, examples = (days % 1 * 24 + 1e-6).op("Floor"), np.arange(25) / 24
    table = calendar_column(f"{what} (any)", {"any": np.append(examples, np.nan)})
    assert table is not None
    return place.filled(len(examples)), table


def measure(what: str, source: str, dates: Mapping[str, Value]) -> Value:
    """A numeric column of the calendar."""
    if what == "days":
        return dates[source]
    if what == "age":
        return (dates[TIME] - dates[source]) / 365.25
    place, table = cycle(what, dates[source])
    return place.look_up(table)
