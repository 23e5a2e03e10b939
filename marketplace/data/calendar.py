"""When a table's rows happened, and the columns that a model reads in place of a date.

A date itself is a trend, which no model can extend to later dates. Its weekday, season and hour
come round again. Each such column is named after its dates, as in "weekday (time)".
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd

from marketplace.design import TIME
from marketplace.schema import CALENDAR

_PARTS = ("year|yr|yyyy", "month|mon|mnth|mo|mm", "day|dd|dom|day[ _]?of[ _]?month", "hour|hr|hh")
_BIRTH = re.compile(r"birth|born|\bdob\b|_dob|dob_|geb|naissance|nacim")
SPREADSHEET_DAYS = 25_000, 65_000  # from 1968 to 2077
HAPPENED = re.compile(
    r"^(date|time|datetime|timestamp|day)$|admi|visit|encounter|order|claim|service|index"
)
_WEEKDAYS = np.array(["thursday", "friday", "saturday", "sunday", "monday", "tuesday", "wednesday"])
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Dates must cover well over a year, or a week, before a season or a weekday is more than a trend.
_SEASON_DAYS, _WEEK_DAYS = 540, 21

Dates = Mapping[str, np.ndarray]  # days since 1970, by the name that their columns carry


def _is_birth(name: str) -> bool:
    return _BIRTH.search(name) is not None


def _is_full(days: np.ndarray) -> bool:
    """A column with many gaps is rather the date of an outcome, which its gaps give away."""
    return bool(np.isnan(days).mean() <= 0.2)


def time_column(dates: Dates) -> str | None:
    """Of a table's columns of dates, the one that most likely says when each row happened."""
    full = [name for name, days in dates.items() if not _is_birth(name) and _is_full(days)]
    return max(full, key=lambda name: HAPPENED.search(name) is not None, default=None)


def part_columns(names: list[str]) -> list[str]:
    """The year and the month, and the day if there is one, as in `year` or `arrival_date_year`."""
    for name in names:
        if (year := re.fullmatch(f"(.*[ _.-])?(?:{_PARTS[0]})", name)) and not _is_birth(name):
            found, before = [name], re.escape(year[1] or "")
            for part in _PARTS[1:3]:
                if not (own := [n for n in names if re.fullmatch(f"{before}(?:{part})", n)]):
                    break
                found.append(own[0])
            if len(found) > 1:
                return found
    return []


def days_of_parts(parts: list[np.ndarray]) -> np.ndarray:
    """From the year, the month, and perhaps the day and the hour. NaN where they make no date."""
    numbers = [own if own.dtype.kind == "f" else _month_numbers(own) for own in parts]
    year, month, day, hour = [*numbers, *[np.array(1), np.array(0)][len(numbers) - 2 :]]
    frame = pd.DataFrame({"year": np.where(year >= 1000, year, np.nan), "month": month, "day": day})
    moments = pd.to_datetime(frame, errors="coerce")
    return ((moments - pd.Timestamp(0, unit="s")) / pd.Timedelta(days=1)).to_numpy(
        float
    ) + hour / 24


def _month_numbers(names: np.ndarray) -> np.ndarray:
    cells = pd.Series(names.astype(str))
    named = cells.str[:3].map({name: number for number, name in enumerate(_MONTHS, 1)})
    return named.fillna(pd.to_numeric(cells, errors="coerce")).to_numpy(float)


def _weekday(days: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(days), "", _WEEKDAYS[np.floor(np.nan_to_num(days)).astype(int) % 7])


def _season(wave: np.ufunc, days: np.ndarray) -> np.ndarray:
    """It is the same for a whole month, so that no model can tell single days apart by it."""
    months = np.floor(np.nan_to_num(days)).astype("datetime64[D]").astype("datetime64[M]")
    return wave(np.pi / 6 * (months.astype(int) % 12)).round(6) + 0 * days


def _hour(wave: np.ufunc, days: np.ndarray) -> np.ndarray:
    return wave(np.pi / 12 * np.floor(days % 1 * 24 + 1e-6)).round(6)


_MAKERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "weekday": _weekday,
    "season sine": partial(_season, np.sin),
    "season cosine": partial(_season, np.cos),
    "hour sine": partial(_hour, np.sin),
    "hour cosine": partial(_hour, np.cos),
    "days": lambda days: days,
}


def calendar_column(name: str, dates: Dates) -> np.ndarray | None:
    """Its values, unless it is no such column, or its dates are not among these."""
    if (found := CALENDAR.fullmatch(name)) is None or (days := dates.get(found[2])) is None:
        return None
    if found[1] == "age":
        return (dates[TIME] - days) / 365.25 if TIME in dates else None
    return _MAKERS[found[1]](days)


def useful_columns(source: str, dates: Dates) -> Iterator[tuple[str, bool]]:
    """The columns that these dates can teach something by, and whether each is numeric.

    Beside a `TIME`, another date gives its age then, unless it was not yet known. Without one, the
    model is for the same period, and may follow a trend within it.
    """
    if TIME in dates and source != TIME:
        ages = dates[TIME] - dates[source]
        if (ages <= -1).sum() <= 0.02 * (ages > -1).sum() and (ages >= 1).any():
            yield f"age ({source})", True
        return
    if not (_is_full(dates[source]) or _is_birth(source) or source == TIME):
        return
    if source != TIME:
        yield f"days ({source})", True
    if _is_birth(source) or not len(days := dates[source][~np.isnan(dates[source])]):
        return
    span = np.ptp(days)
    if span >= _WEEK_DAYS and np.diff(np.unique(np.floor(days))).min() < 28:
        yield f"weekday ({source})", False
    for cycle, shown in ("season", span >= _SEASON_DAYS), ("hour", span > 1 and np.ptp(days % 1)):
        if shown:
            yield from ((f"{cycle} {wave} ({source})", True) for wave in ("sine", "cosine"))
