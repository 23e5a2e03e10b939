"""The columns that say something about a row, and are no features of it.

They give its event, its exposure, its weight, whose it is, or when it happened.
"""

import difflib
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.codes import label_key
from marketplace.config.reading import ReadOptions
from marketplace.data import calendar, dates
from marketplace.data.dataset import Labels
from marketplace.data.numbers import is_code, is_missing
from marketplace.data.rawtable import TEXT, RawTable
from marketplace.data.survey import Facts, Survey
from marketplace.data.table import TableData
from marketplace.design import TIME
from marketplace.errors import InputError
from marketplace.notes import note
from marketplace.schema import Schema, fold

NONE = "none"  # as a column's name in `data.group` or `data.time`
OUTCOMES = ("event", "exposure", "weight")
_EVENTS = {"1": 1.0, "yes": 1.0, "0": 0.0, "no": 0.0, "": np.nan}
_DATE_NAME = re.compile(r"(?i:(\b|_)(date|datetime|timestamp)(\b|_))|[a-z]Date")
# Counts of time: their range, how many make a day, and the days that they had counted by 1970.
_COUNTS = {
    "a spreadsheet's days": (*calendar.SPREADSHEET_DAYS, 1, 25_569),
    "seconds since 1970": (3e8, 4e9, 86_400, 0),
    "milliseconds since 1970": (3e11, 4e12, 86_400_000, 0),
}


def stated(setting: str | list[str] | None) -> list[str]:
    """The columns that `data.group` or `data.time` names."""
    names = [setting] if isinstance(setting, str) else setting or []
    return [name for name in names if fold(name) != NONE]


def no_column(path: Path, setting: str, name: str, columns: list[str]) -> InputError:
    nearest = "".join(f"; did you mean '{n}'?" for n in difflib.get_close_matches(name, columns, 1))
    return InputError(f"{path} has no column '{name}' for data.{setting}{nearest}")


def outcome_columns(
    path: Path,
    by_key: dict[str, str],
    options: ReadOptions,
    label: str | None,
    expected: Schema | None,
) -> dict[str, str]:
    """By setting. A file without labels need not have them."""
    found: dict[str, str] = {}
    for setting in OUTCOMES:
        if (name := getattr(options, setting)) is None:
            continue
        if (own := by_key.get(fold(name))) is None:
            if label is None and expected is None:
                continue
            raise no_column(path, setting, name, list(by_key.values()))
        if own in (label, *found.values()):
            raise InputError(f"data.{setting} names '{own}', which has another role; choose one")
        found[setting] = own
    return found


def date_sources(path: Path, by_key: dict[str, str], layout: Schema) -> list[str]:
    """The columns from which a trained model's calendar columns are made."""
    wanted = list(dict.fromkeys(name for names in layout.dates.values() for name in names))
    if lacking := [name for name in wanted if fold(name) not in by_key]:
        raise InputError(f"{path} has no column '{lacking[0]}'")
    return [by_key[fold(name)] for name in wanted]


def id_texts(cells: pd.Series, options: ReadOptions) -> np.ndarray:
    """In lower case, with '' for a missing one."""
    return cells.astype(TEXT).str.lower().mask(is_code(cells, options), "").to_numpy(object)


def outcome_values(path: Path, setting: str, cells: pd.Series) -> pd.Series:
    """A typed column of events, exposures or weights as floats, with NaN where it is missing."""
    if setting == "event":
        texts = cells.astype(TEXT).fillna("")
        keys = texts.map({text: label_key(text) for text in texts.unique()})
        values, wrong = keys.map(_EVENTS).astype(float), ~keys.isin(_EVENTS)
        cure = "write 1 where the event was seen, and 0 where the row was censored"
    else:
        values = cells if cells.dtype.kind == "f" else pd.Series(-1.0, cells.index)
        wrong, cure = values < 0, f"each {setting} must be a number of 0 or more"
    _refuse(path, cells, wrong, cure)
    return values


def usable_lines(
    path: Path, raw: RawTable, label: pd.Series, outcomes: dict[str, pd.Series]
) -> pd.Series:
    """Which lines teach anything: none of these is missing, and no exposure or weight is 0."""
    usable = pd.Series(True, label.index)
    for setting, values in outcomes.items():
        if setting != "weight":
            if label.dtype.kind != "f":
                raise InputError(f"{path}: with data.{setting}, '{label.name}' must hold numbers")
            what = "time" if setting == "event" else "count"
            _refuse(path, label, label < 0, f"with data.{setting} it is a {what}, and not below 0")
        if setting == "exposure":
            _refuse(path, values, (values == 0) & (label > 0), "a count above 0 needs an exposure")
        if not (own := values.notna() if setting == "event" else values > 0).any():
            raise InputError(f"{path}: column '{values.name}' has no {setting} to use")
        if not own.all():
            raw.notes.append(note("rows_without_outcome", columns=[str(values.name)]))
        usable &= own
    return usable


def attach_outcomes(data: TableData, labels: Labels, found: dict[str, np.ndarray]) -> None:
    if "event" in found:
        labels.kind, labels.events = "times", found["event"]
    if "exposure" in found:
        labels.kind, labels.exposures = "counts", found["exposure"]
    if "weight" in found:
        data.weights = found["weight"] / found["weight"].mean()


def read_dates(
    path: Path,
    raw: RawTable,
    names: list[str],
    ignored: set[str],
    options: ReadOptions,
    layout: Schema | None,
) -> dict[str, pd.Series]:
    """Those of these columns that hold dates. A fault in one that is `ignored` does not matter.

    A trained model's `layout` says which ones do.
    """
    known = {fold(own[0]) for own in layout.dates.values() if len(own) == 1} if layout else set()
    found, named = {}, set(map(fold, stated(options.time)))
    for name in names:
        counts = written = fold(name) in known
        if layout is None:
            cells = raw.cells[name].iloc[:10_000]
            compact = cells.dtype.kind in "iuf" or cells.str.fullmatch(r"\d*").all()
            counts = compact and bool(fold(name) in named or _DATE_NAME.search(name))
            written = not compact and dates.looks_like_dates(cells[~is_missing(cells, options)])
        if counts and (numbered := _numbered_days(raw, name, options)):
            raw.decisions[f"the unit of column '{name}'"], found[name] = numbered
        elif written:
            with suppress(*[InputError] * (name in ignored and fold(name) not in named)):
                found[name] = dates.days(path, raw, name, options, local=True)
    return found


def _numbered_days(raw: RawTable, name: str, options: ReadOptions) -> tuple[str, pd.Series] | None:
    """The unit and the days, if the column holds only dates such as 20240131, or only counts."""
    cells = raw.cells[name]
    filled = cells[~is_missing(cells, options)]
    if pd.to_numeric(filled.iloc[:1], errors="coerce").isna().any():
        filled = filled.iloc[:1]  # It settles that they are no numbers.
    values = pd.to_numeric(filled, errors="coerce").astype(float)
    digits = values.to_numpy()
    readings = {
        unit: values.where(values.between(low, high)).to_numpy() / each_day - at_1970
        for unit, (low, high, each_day, at_1970) in _COUNTS.items()
    }
    eight = len(values) and values.between(1e7, 1e8).all()
    readings["dates such as 20240131"] = (
        calendar.days_of_parts([digits // 10_000, digits // 100 % 100, digits % 100])
        if eight
        else np.full(len(digits), np.nan)
    )
    facts = {unit: bool(np.isnan(days).any()) for unit, days in readings.items()}
    units = list(readings)

    def choose(facts: Facts) -> str | None:
        return next((unit for unit in units if unit not in facts and "cells" in facts), None)

    if unit := raw.survey.settle(("unit", name), facts | {"cells": len(values)}, choose):
        return unit, pd.Series(readings[unit], values.index).reindex(cells.index)
    return None


def attach_times(
    data: TableData, columns: dict[str, np.ndarray], options: ReadOptions, survey: Survey
) -> None:
    """Set when the rows happened, as `data.time` says or else as the columns suggest.

    `columns` has all that are no dates, by their names in the file.
    """
    if options.time is not None and not stated(options.time):
        return
    names = {fold(name): name for name in (*columns, *data.date_columns)}
    wanted = list(map(fold, stated(options.time)))
    if not (told := bool(wanted) and set(wanted) <= names.keys()):
        lone = calendar.time_column(data.dates)
        wanted = (
            [lone] if lone else calendar.part_columns([n for n in names if n not in data.dates])
        )
    if len(wanted) > 1:
        times = calendar.days_of_parts([columns[names[name]] for name in wanted])
        facts = {"surplus": 5 * int(np.isnan(times).sum()) - len(times)}  # over a fifth
        if survey.settle("undated", facts, lambda own: own.get("surplus", 0) > 0):
            if told:
                raise InputError(
                    f"{data.path}: the columns in data.time make no dates; list the year, the "
                    "month and the day, in that order"
                )
            return
        data.dates[TIME] = times
    elif wanted and wanted[0] in data.dates:
        times = data.dates[TIME] = data.dates[wanted[0]]
    elif wanted:  # Plain numbers, such as years, put the rows in order and make no calendar.
        if (times := columns[names[wanted[0]]]).dtype.kind != "f":
            raise InputError(
                f"{data.path}: column '{names[wanted[0]]}' of data.time must hold numbers, or "
                "dates such as 2024-01-31"
            )
    else:
        return
    data.times, data.time_columns = times, [names[name] for name in wanted]


def _refuse(path: Path, cells: pd.Series, wrong: pd.Series, cure: str) -> None:
    if wrong.any():
        line = wrong.idxmax()
        cell = f"{cells[line]:g}" if cells.dtype.kind == "f" else cells[line]
        raise InputError(f"{path}, line {line}: '{cell}' in column '{cells.name}'; {cure}")
