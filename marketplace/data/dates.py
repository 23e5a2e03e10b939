"""Dates as numbers of days. Where day and month could be swapped, the column is refused."""

import re
from pathlib import Path

import pandas as pd

from marketplace.config.settings import ReadOptions
from marketplace.data.numbers import ascii_digits, is_missing
from marketplace.data.rawtable import TEXT, RawTable
from marketplace.errors import InputError

_MONTH_NAME = r"(?:\d\d?[ -][A-Za-z]{3,9}|[A-Za-z]{3,9} \d\d?,?)[ -]\d{4}"
_DIGITS = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T].*)?"
_MONTH = r"(?:19|20)\d\d-(?:0[1-9]|1[0-2])"
_DATE = re.compile(f"{_DIGITS}|{_MONTH_NAME}|{_MONTH}")
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d:?\d\d)$"
_HALF_DAY = r"(?i).* \d\d?:\d\d(?::\d\d)? ?[ap]m"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_ORDERS = (r"\3-\2-\1", r"\3-\1-\2")  # day first, month first


def looks_like_dates(cells: pd.Series) -> bool:
    """Also where a few other cells stand among them, so that those are refused."""
    known = cells[cells != ""].iloc[:100] if cells.dtype.kind not in "iuf" else []
    return sum(_DATE.fullmatch(cell) is not None for cell in known) > 0.8 * len(known)


def days(
    path: Path, raw: RawTable, name: str, options: ReadOptions, local: bool = False
) -> pd.Series:
    """Days since 1970, in UTC or by the `local` clock, with NaN for a missing cell."""
    cells = raw.cells[name]
    filled = cells[~is_missing(cells, options)].astype(TEXT)
    text = ascii_digits(first := filled.drop_duplicates())
    if local:
        text = text.str.replace(_ZONE, r"\1", regex=True)
    if (halves := text.str.fullmatch(_HALF_DAY)).any():
        day, clock = (text[halves].str.split(" ", n=1).str[n] for n in (0, 1))
        clock = pd.to_datetime(clock, format="mixed", errors="coerce").dt.strftime(" %H:%M:%S")
        text.loc[clock.dropna().index] = (day + clock).dropna()
    named = text[text.str.fullmatch(_MONTH_NAME)]
    moments = pd.to_datetime(named, format="mixed", errors="coerce").dropna()
    text.loc[moments.index] = moments.dt.strftime("%Y-%m-%d")
    readings = [_iso(text.str.replace(_YEAR_LAST, order, regex=True)) for order in _ORDERS]
    best, other = sorted(readings, key=lambda reading: reading.isna().sum())
    if best.isna().any():
        line, fault = best.isna().idxmax(), "is not a date, or not in its column's form"
    elif other.notna().all() and (best != other).any():
        line, fault = (best != other).idxmax(), "could have its day or its month first"
    else:
        if text.str.match(_YEAR_LAST).any():
            order = "day first" if best is readings[0] else "month first"
            raw.decisions[f"the dates in column '{name}'"] = order
        found = best.to_numpy()[pd.Index(first).get_indexer(filled)]
        return pd.Series(found, filled.index, float).reindex(cells.index)
    raise InputError(
        f"{path}, line {line}: '{text[line]}' in column '{name}' {fault}; write dates as "
        f"2024-01-31, or leave the column out with data.ignore=[{name}]"
    )


def _iso(text: pd.Series) -> pd.Series:
    dated = text.where(text.str.match(r"\d{4}"))  # pandas would also take "now" and "today"
    moments = pd.to_datetime(dated, format="ISO8601", errors="coerce", utc=True)
    return (moments - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
