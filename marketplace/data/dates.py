"""Dates as numbers of days. Where day and month could be swapped, the column is refused."""

import re
from pathlib import Path

import pandas as pd

from marketplace.config.reading import DateOrder, ReadOptions
from marketplace.data.numbers import ascii_digits, is_missing
from marketplace.data.rawtable import TEXT, RawTable
from marketplace.data.survey import Facts
from marketplace.errors import InputError
from marketplace.schema import fold

_MONTH_NAME = r"(?:\d\d?[ -]?[A-Za-z]{3,9}[ -]?|[A-Za-z]{3,9} \d\d?,?[ -])\d{4}"
_DIGITS = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})"
_MONTH = r"(?:19|20)\d\d-(?:0[1-9]|1[0-2])"
_DATE = re.compile(rf"{_DIGITS}(?:,?[\sT].*)?|{_MONTH_NAME}(?:,?[\s:]\d.*)?|{_MONTH}")
_NAMED = re.compile(rf"({_MONTH_NAME})(?:,?[\s:](\d.*))?")
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d:?\d\d)$"
_HALF_DAY = re.compile(r"(?i),?[\sT](1[0-2]|0?\d)(:\d\d(?::\d\d(?:\.\d+)?)?)?\s?([ap])\.? ?m\.?")
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}),?"
_ORDERS: dict[DateOrder, str] = {"day_first": r"\3-\2-\1", "month_first": r"\3-\1-\2"}


def looks_like_dates(cells: pd.Series) -> bool:
    """Also where a few other cells stand among them, so that those are refused."""
    known = ascii_digits(cells[cells != ""].iloc[:100]) if cells.dtype.kind not in "iuf" else []
    return sum(_DATE.fullmatch(cell) is not None for cell in known) > 0.8 * len(known)


def days(
    path: Path, raw: RawTable, name: str, options: ReadOptions, local: bool = False
) -> pd.Series:
    """Days since 1970, in UTC or by the `local` clock, with NaN for a missing cell."""
    cells = raw.cells[name]
    filled = cells[~is_missing(cells, options)].astype(TEXT)
    text = _plain(first := filled.drop_duplicates(), local)
    orders = [options.date_order] if options.date_order else list(_ORDERS)
    before = options.before.date_orders.get(fold(name))
    readings = {o: _iso(text.str.replace(_YEAR_LAST, _ORDERS[o], regex=True)) for o in orders}
    cell_of, facts = pd.Index(first).get_indexer(filled), Facts()
    one, other = readings[orders[0]], readings[orders[-1]]
    odd = {order: own.isna() for order, own in readings.items()}
    for what, own in (*odd.items(), ("swappable", one.notna() & other.notna() & (one != other))):
        if own.any():
            facts["line", what] = f"line {own.idxmax()}: '{first[own.idxmax()][:80]}'"
            facts["rows", what] = int(own.to_numpy()[cell_of].sum())
            facts["dates", what] = set(first[own].iloc[:2])

    def choose(facts: Facts) -> DateOrder:
        ranked = sorted(orders, key=lambda order: (facts.get(("rows", order), 0), order != before))
        # Against the order of a model's study, one date does not count for others.
        against = len(facts.get(("dates", ranked[-1]), ()))
        settled = before == ranked[0] or against > (before is not None)
        if cell := facts.get(("line", ranked[0])):
            fault = "is not a date, or not in its column's form; write dates as 2024-01-31"
        elif not settled and (cell := facts.get(("line", "swappable"))):
            fault = (
                "could have its day or its month first; set data.date_order=day_first or "
                "month_first"
            )
        else:
            return ranked[0]
        raise InputError(
            f"{path}, {cell} in column '{name}' {fault}, or leave the column out with "
            f"data.ignore=[{name}]"
        )

    order = raw.survey.settle(("dates", name, local), facts, choose)
    if text.str.match(_YEAR_LAST).any():
        raw.decisions[f"the dates in column '{name}'"] = order.replace("_", " ")
    if facts.keys() & {("rows", own) for own in orders}:
        raw.date_orders[fold(name)] = order
    return pd.Series(readings[order].to_numpy()[cell_of], filled.index, float).reindex(cells.index)


def _plain(cells: pd.Series, local: bool) -> pd.Series:
    """With months as numbers, and with hours up to 23."""
    text = ascii_digits(cells)
    if (halves := text.str.contains("[mM]")).any():
        text = text.mask(halves, text[halves].str.replace(_HALF_DAY, _hours, regex=True))
    if (named := text.str.match(_MONTH_NAME)).any():
        day, clock = (text[named].astype(object).str.extract(_NAMED)[n] for n in (0, 1))
        day = pd.to_datetime(day, format="mixed", errors="coerce").dt.strftime("%Y-%m-%d")
        whole = text[named].map(_NAMED.fullmatch).notna() & day.notna()
        text.loc[whole.index[whole]] = (
            day + (" " + clock.dropna()).reindex(day.index, fill_value="")
        )[whole]
    text = text.str.replace(r"([-+]\d\d:\d\d):\d\d$", r"\1", regex=True)  # as zones had before 1900
    return text.str.replace(_ZONE, r"\1", regex=True) if local else text


def _hours(clock: re.Match[str]) -> str:
    return f" {int(clock[1]) % 12 + 12 * (clock[3] in 'pP'):02}{clock[2] or ':00'}"


def _iso(text: pd.Series) -> pd.Series:
    dated = text.where(text.str.match(r"\d{4}"))  # pandas would also take "now" and "today"
    # With nanoseconds in one cell, pandas could count no other beyond the year 2262.
    dated = dated.str.replace(r"(:\d\d\.\d{6})\d+", r"\1", regex=True)
    moments = pd.to_datetime(dated, format="ISO8601", errors="coerce", utc=True)
    return (moments - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
