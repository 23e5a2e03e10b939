"""CSV, TSV, xlsx and Parquet tables: which columns are labels, numbers, categories, text or ids."""

import difflib
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.config.settings import ReadOptions
from marketplace.data import dates, kinds, numbers, roles
from marketplace.data.dataset import LARGEST, Labels
from marketplace.data.delimited import read_delimited
from marketplace.data.labels import are_numbers, labels_in
from marketplace.data.parquet import read_parquet
from marketplace.data.rawtable import TEXT, RawTable
from marketplace.data.table import TableData
from marketplace.design import TIME
from marketplace.errors import InputError, some
from marketplace.notes import Note, note
from marketplace.schema import Schema, fold, label_key

_TOTALS = ("total", "totals", "sum", "grand total", "subtotal", "average")
_LONGEST = 1000  # characters by which categories are told apart


def for_model(options: ReadOptions, layout: Schema | None) -> ReadOptions:
    """The options under which each of a trained model's columns is read as it was in training."""
    if layout is None or not layout.columns:
        return options
    lists = {
        "keep": [column.name for column in layout.columns],
        "categorical": [column.name for column in layout.columns if column.categories is not None],
        "text": [column.name for column in layout.columns if column.text is not None],
    }
    alone = {"time": layout.dates.get(TIME, roles.NONE), "exposure": layout.exposure}
    return options.model_copy(update=lists | alone | dict.fromkeys(("group", "event", "weight")))


def read_raw_table(
    path: Path, options: ReadOptions, keep_empty: bool = False, convert: bool = False
) -> RawTable:
    """`keep_empty` keeps the rows whose cells are all empty.

    `convert` lets a text file's plain numbers arrive as floats, and not as they were written.
    """
    match path.suffix.lower():
        case ".parquet":
            return read_parquet(path, keep_empty)
        case ".xlsx":
            from marketplace.data.workbook import read_workbook  # openpyxl is slow to load.

            return read_workbook(path, options, keep_empty)
    return read_delimited(path, options, keep_empty, convert)


def read_table(path: Path, options: ReadOptions, expected: Schema | None = None) -> TableData:
    """With `expected`, read just a trained model's columns, and keep every row."""
    keep_empty = expected is not None
    raw = read_raw_table(path, for_model(options, expected), keep_empty, convert=not keep_empty)
    return table_of(path, raw, options, expected)


def read_labels(
    path: Path, raw: RawTable, name: str, options: ReadOptions
) -> tuple[Labels, pd.Index]:
    """The labels alone, and the lines that have one. Other columns may show the decimal mark."""
    cells = raw.cells[name]
    if are_numbers(raw, name, options):
        text = [n for n in raw.cells if n != name and raw.cells[n].dtype.kind not in "iuf"]
        others = [n for n in text if numbers.Numbers.of(raw.cells[n][raw.cells[n] != ""]).readings]
        cells = typed_columns(path, raw, [*others, name], set(), options)[name]
    return labels_in(path, raw, name, cells, options)


def table_of(
    path: Path, raw: RawTable, options: ReadOptions, expected: Schema | None = None
) -> TableData:
    cells, options = raw.cells, for_model(options, expected)
    by_key = {fold(name): name for name in cells.columns}

    def named(setting: list[str] | None) -> set[str]:
        return {by_key[key] for key in map(fold, setting or ()) if key in by_key}

    label = by_key.get(fold(options.label or "label"))
    categorical, dated, kept = named(options.categorical), named(options.dates), named(options.keep)
    free = named(options.text)
    if both := free & (categorical | dated):
        raise InputError(f"column '{min(both)}' is in data.text and in another list; choose one")
    settled = categorical | dated | free
    outcomes = roles.outcome_columns(path, by_key, options, label, expected)
    others = [name for name in cells if name != label and name not in outcomes.values()]
    used = kept if expected is not None and expected.columns else set(cells) - named(options.ignore)
    names = [name for name in others if name in used]
    if raw.from_file:
        _refuse_totals(path, cells)
    ids = [name for name in names if name not in settled | kept and kinds.ID_NAME.fullmatch(name)]
    label = None if expected is not None else label
    for name, fault in raw.faults.items():
        if name in (label, *outcomes.values()) or (name in names and name not in ids):
            raise InputError(f"{path}: column '{name}' {fault}, or set data.ignore=[{name}]")

    plain = [name for name in names if name not in ids and name not in dated]
    target = [label] if label is not None and are_numbers(raw, label, options) else []
    sources = roles.date_sources(path, by_key, expected) if expected else None
    ignored = [name for name in (others if sources is None else sources) if name not in names]
    parts = [n for n in ignored if n in named(roles.stated(options.time))]
    read = [*plain, *target, *outcomes.values(), *parts]
    typed = typed_columns(path, raw, read, settled - {*target, *outcomes.values()}, options)
    unread = set(ignored) | categorical if sources is None else set()
    days = roles.read_dates(path, raw, others if sources is None else sources, unread, options)
    typed |= {name: dates.days(path, raw, name, options) for name in names if name in dated}
    for name in (name for name in plain if name not in settled):
        if expected is None and kinds.holds_sentences(typed[name]):
            free.add(name)
        elif name not in kept and kinds.is_id(typed[name]):
            ids.append(name)
    found = {
        role: roles.outcome_values(path, role, typed[name].rename(name))
        for role, name in outcomes.items()
    }
    labels, lines = None, cells.index
    if label is not None:
        own = typed.get(label, cells[label]).rename(label)
        own = own[roles.usable_lines(path, raw, own, found)] if found else own
        labels, lines = labels_in(path, raw, label, own, options)
        if len(lines) < len(own):
            raw.notes.append(note("unlabelled_rows_left_out"))
    doubts = {
        name: kinds.doubt(raw, name, typed.get(name), name in ids, name in kept)
        for name in names
        if name not in settled | free and name not in days
    }

    columns, hashed = {}, {}
    rows = cells.index.get_indexer(lines) if len(lines) < len(cells) else slice(None)
    for name in (name for name in names if name not in ids):
        column = typed.pop(name).iloc[rows]
        columns[name] = column.to_numpy(dtype=object) if name in free else values_of(column)
        if name not in free and (spelled := _hashed(cells[name].iloc[rows], column)) is not None:
            hashed[fold(name)] = spelled
    if not columns and not days:
        why = f"its columns are {list(cells.columns)}"
        if ids:
            why = f"it leaves out {some(ids)} as ids, unless data.keep says otherwise"
        raise InputError(f"{path} has no feature columns; {why}")
    data = TableData(path, columns, labels, len(lines))
    data.left_out, data.positions = ids, lines.to_numpy()
    data.hashed = hashed
    values = {role: own.iloc[rows].to_numpy() for role, own in found.items()}
    if labels is not None:
        roles.attach_outcomes(data, labels, values)
    data.exposures = values.get("exposure")
    data.dates = {fold(name): own.iloc[rows].to_numpy() for name, own in days.items()}
    data.date_columns = list(days)
    roles.attach_times(data, columns | {n: values_of(typed[n].iloc[rows]) for n in parts}, options)
    if sources is None:
        # Such a column is no feature, but it may well say which rows belong together.
        apart = [n for n in (*ids, *ignored) if n not in days and n not in raw.faults]
        data.ids = {
            name: partial(roles.id_texts, cells[name].iloc[rows], options) for name in apart
        }
    data.notes += [*raw.notes, *_strays(options, list(cells.columns), names)]
    data.notes += [note(code, columns=[name]) for name, code in doubts.items() if code]
    if options.label is not None and label is None and expected is None:
        data.notes.append(note("no_label_column", columns=[options.label]))
    return data


def typed_columns(
    path: Path, raw: RawTable, names: list[str], as_text: set[str], options: ReadOptions
) -> dict[str, pd.Series]:
    """Each named column as floats, or as text with '' for a missing cell."""
    written = {}
    for name in names:
        if raw.cells[name].dtype.kind not in "iuf" and name not in as_text:
            written[name] = numbers.numbers_in(path, raw, name, options)
    numeric = {name: own for name, own in written.items() if own is not None}
    mark = numbers.decimal_mark(path, raw, numeric, options.decimal)
    if mark != "point":
        raw.decisions["the decimal mark"] = mark
    typed = {}
    for name in names:
        cells = column = raw.cells[name]
        if own := numeric.pop(name, None):
            del written[name]
            column = pd.Series(own.readings[mark], own.cells.index, copy=False).reindex(cells.index)
        if name in as_text or column.dtype.kind not in "iuf":
            typed[name] = column.astype(TEXT).mask(numbers.is_code(column, options), "")
            continue
        if options.missing:
            column = column.mask(numbers.is_missing(column, options))
        typed[name] = column = column.astype(np.float64)
        if (vast := np.abs(column.to_numpy()) >= LARGEST).any():
            line = cells.index[vast.argmax()]
            raise InputError(
                f"{path}, line {line}: '{cells[line]}' in column '{name}' is infinite or vast; "
                "correct the cell, or list it in data.missing"
            )
    return typed


def _refuse_totals(path: Path, cells: pd.DataFrame) -> None:
    """A last row that starts with a word such as Total or Average may yet be an ordinary one."""
    if len(cells) < 2 or (word := fold(str(cells.iloc[-1, 0])).rstrip(":")) not in _TOTALS:
        return
    above, last = cells.iloc[:-1], cells.iloc[-1]
    alone = not above.iloc[:, 0].str.lower().eq(word).any()
    values = cells.iloc[:, 1:].astype(TEXT).replace(",", ".", regex=True)
    values = values.apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all")
    rest, own = values.iloc[:-1], values.iloc[-1]
    gap = (own - (rest.mean() if word == "average" else rest.sum())).abs()
    adds_up = len(own) > 0 and bool((gap <= rest.std() / 100).all())
    if (alone and (word != "average" or (last == "").any())) or (
        adds_up and (alone or len(own) > 1)
    ):
        raise InputError(f"{path}, line {cells.index[-1]} is a row of totals; remove it")


def _strays(options: ReadOptions, columns: list[str], used: list[str]) -> Iterator[Note]:
    """Not an error, since one list may serve several files."""
    known = set(map(fold, columns))
    for setting in ("ignore", "keep", "categorical", "dates", "text"):
        for name in getattr(options, setting) or ():
            if fold(name) not in known:
                nearest = difflib.get_close_matches(name, used, 1)
                yield note("no_such_column", columns=[name], setting=setting, nearest=nearest)


def values_of(column: pd.Series) -> np.ndarray:
    """A typed column as numbers or categories, in the form of `TableData.values`."""
    if column.dtype.kind == "f":
        return column.to_numpy() + 0.0  # -0.0 becomes 0.0
    codes, names = pd.factorize(column)
    return np.array([_category(name) for name in names.tolist()], str)[codes]


def _category(cell: str) -> str:
    """1 and 1.0 are one category, but 025 and 25 are two."""
    text = fold(cell[:_LONGEST])
    return text if text.isalpha() or re.fullmatch(r"0\d+", text) else label_key(text)


def _hashed(cells: pd.Series, typed: pd.Series) -> np.ndarray | None:
    """What the fingerprint takes for a column, if not its values. Ledgers depend on every detail.

    True and False enter it as words, and codes such as 025 without their zeros if none then merge.
    """
    if cells.dtype.kind in "iuf":
        return None
    if typed.dtype.kind == "f":
        known = typed.notna()
        truths = known.any() and cells[known.idxmax()].lower() in ("true", "false")
        return values_of(cells.where(known, "")) if truths else None
    codes, names = pd.factorize(typed)
    own = [_category(name) for name in names.tolist()]
    bare = [label_key(name) if name.isdecimal() else name for name in own]
    return np.array(bare, str)[codes] if bare != own and len(set(bare)) == len(set(own)) else None
