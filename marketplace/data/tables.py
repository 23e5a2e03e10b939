"""Tables of any form: which columns are labels, numbers, categories, text or ids."""

import difflib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from marketplace.config.reading import LISTS, ReadOptions
from marketplace.data import dates, kinds, numbers, roles, rules
from marketplace.data.dataset import Labels
from marketplace.data.delimited import delimited_parts, read_delimited
from marketplace.data.forms import STATISTICS_SUFFIXES, table_suffix
from marketplace.data.header import refuse_totals
from marketplace.data.labels import are_numbers, labels_in
from marketplace.data.parquet import parquet_batches, read_parquet
from marketplace.data.rawtable import RawTable
from marketplace.data.table import TableData
from marketplace.data.typed import category_spellings, hashed_values, typed_columns, values_of
from marketplace.design import TIME
from marketplace.errors import InputError, some
from marketplace.notes import Note, note
from marketplace.schema import Schema, calendar_names, fold


def with_kinds(options: ReadOptions, layout: Schema) -> ReadOptions:
    """The options under which each of a trained model's columns has the kind that it had."""
    dated = set(map(fold, options.dates))
    made = calendar_names([column.name for column in layout.columns], layout.dates)
    own = [c for c in layout.columns if c.name not in made and fold(c.name) not in dated]
    found = {
        "categorical": [column.name for column in own if column.categories is not None],
        "numeric": [column.name for column in own if column.numeric],
        "text": [column.name for column in own if column.text is not None],
    }
    known = {fold(column.name) for column in own}
    lists = {
        kind: [*(n for n in getattr(options, kind) or () if fold(n) not in known), *names]
        for kind, names in found.items()
    }
    return options.model_copy(update=lists)


def for_model(options: ReadOptions, layout: Schema | None) -> ReadOptions:
    """The options under which just a trained model's columns are read, as they were in training."""
    if layout is None or not layout.columns:
        return options
    alone = {"time": layout.dates.get(TIME, roles.NONE), "exposure": layout.exposure}
    kept = {"keep": [column.name for column in layout.columns]}
    unused = dict.fromkeys(("group", "event", "weight"))
    return with_kinds(options, layout).model_copy(update=kept | alone | unused)


def read_raw_table(
    path: Path, options: ReadOptions, keep_empty: bool = False, convert: bool = False
) -> RawTable:
    """`keep_empty` keeps the rows whose cells are all empty.

    `convert` lets a text file's plain numbers arrive as floats, and not as they were written.
    """
    match table_suffix(path):
        case ".parquet":
            return read_parquet(path, keep_empty)
        case ".xlsx":
            from marketplace.data.workbook import read_workbook  # openpyxl is slow to load.

            return read_workbook(path, options, keep_empty)
        case suffix if suffix in STATISTICS_SUFFIXES:
            from marketplace.data.statistics import read_statistics

            return read_statistics(path, options, keep_empty)
    return read_delimited(path, options, keep_empty, convert)


def raw_parts(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Every row, in parts of a bounded size. A workbook, or a file of statistics, is one part."""
    if (suffix := table_suffix(path)) == ".parquet":
        return parquet_batches(path)
    if suffix in (".xlsx", *STATISTICS_SUFFIXES):
        return iter([read_raw_table(path, options, keep_empty=True)])
    return delimited_parts(path, options)


def read_table(path: Path, options: ReadOptions, expected: Schema | None = None) -> TableData:
    """With `expected`, read just a trained model's columns, and keep every row."""
    keep_empty = expected is not None
    raw = read_raw_table(path, for_model(options, expected), keep_empty, convert=not keep_empty)
    return table_of(path, raw, options, expected)


def read_labels(
    path: Path, raw: RawTable, name: str, options: ReadOptions
) -> tuple[Labels, pd.Index]:
    """The labels alone, and the lines that have one. Other columns may show the decimal mark."""
    raw = rules.recoded(rules.with_value_labels(raw, options), options)
    cells = raw.cells[name]
    if are_numbers(raw, name, options):
        text = [n for n in raw.cells if n != name and raw.cells[n].dtype.kind not in "iuf"]
        others = [n for n in text if numbers.Numbers.of(raw.cells[n][raw.cells[n] != ""]).readings]
        cells = typed_columns(path, raw, [*others, name], set(), options)[name]
    return labels_in(path, raw, name, cells, options)


def table_of(
    path: Path, raw: RawTable, options: ReadOptions, expected: Schema | None = None
) -> TableData:
    options = for_model(options, expected)
    columns = expected.columns if expected else []
    coded = {fold(c.name) for c in columns if all(map(numbers.looks_numeric, c.categories or "-"))}
    filed = rules.with_value_labels(rules.renamed(path, raw, options), options, coded)
    data = _table(path, lined_up := rules.recoded(filed, options), options, expected)
    data.conventions = lined_up.conventions(options.before)
    data.meanings, data.value_labels = filed.meanings, filed.value_labels
    data.notes += _strays(options, list(raw.cells), list(filed.cells))
    if expected is None:
        _add_filed(data, filed, options)
    return data


def _add_filed(data: TableData, filed: RawTable, options: ReadOptions) -> None:
    """Give it the names and values that it would have had without the owner's rules."""
    data.filed_names = {fold(new): fold(old) for old, new in options.rename.items()}
    plain = ReadOptions(
        decimal=options.decimal or data.conventions.decimal, missing=options.missing
    )
    scratch = RawTable(filed.cells, filed.delimiter)
    for name in rules.ruled(filed, [*options.recode, *options.convert], options):
        try:
            column = typed_columns(data.path, scratch, [name], set(), plain)[name]
        except InputError:  # It needs its rule to be read as numbers.
            column = typed_columns(data.path, scratch, [name], {name}, plain)[name]
        column = column.loc[data.positions]
        if fold(name) != fold(options.label or "label"):
            data.filed_values[fold(name)] = values_of(data.path, column.rename(name))
        else:
            data.filed_labels = column.to_numpy(float if column.dtype.kind == "f" else str)


def _table(path: Path, raw: RawTable, options: ReadOptions, expected: Schema | None) -> TableData:
    cells = raw.cells
    by_key = {fold(name): name for name in cells.columns}

    def named(setting: list[str] | None) -> set[str]:
        return {by_key[key] for key in map(fold, setting or ()) if key in by_key}

    label = by_key.get(fold(options.label or "label"))
    categorical, dated, kept = named(options.categorical), named(options.dates), named(options.keep)
    free, numeric = named(options.text), named([*options.numeric, *options.convert])
    for setting, own in ("text", free), ("numeric or data.convert", numeric - dated):
        if both := own & (categorical | dated | free - own) or free & numeric:
            raise InputError(
                f"column '{min(both)}' is in data.{setting} and in another list; choose one"
            )
    settled = categorical | dated | free
    outcomes = roles.outcome_columns(path, by_key, options, label, expected)
    others = [name for name in cells if name != label and name not in outcomes.values()]
    used = kept if expected is not None and expected.columns else set(cells) - named(options.ignore)
    names = [name for name in others if name in used]
    kept |= numeric
    if raw.from_file:
        refuse_totals(path, raw)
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
    as_text = settled - {*target, *outcomes.values()}
    if expected is not None:  # What kind these have is no guess, so that all rows get the same.
        as_text |= {name for name in parts if not numbers.mostly_numbers(raw, name, options)}
        needed = [*options.numeric, *parts, *outcomes.values()]
        options = options.model_copy(update={"numeric": needed})
    typed = typed_columns(path, raw, read, as_text, options)
    unread = set(ignored) | categorical if sources is None else set()
    undecided = [name for name in others if name not in numeric] if sources is None else sources
    days = roles.read_dates(path, raw, undecided, unread, options, expected)
    typed |= {name: dates.days(path, raw, name, options) for name in names if name in dated}
    for name in (name for name in plain if name not in settled):
        guessed = typed[name].dtype.kind == "f" and name not in numeric and name not in days
        if guessed and expected is None and kinds.holds_codes(cells[name], typed[name]):
            typed |= typed_columns(path, raw, [name], {name}, options)
            raw.notes.append(note("codes_as_text", columns=[name]))
        if expected is None and kinds.holds_sentences(typed[name]):
            free.add(name)
        elif name not in kept and kinds.is_id(typed[name]):
            ids.append(name)
    found = {}
    for role, name in outcomes.items():
        with raw.survey.first_fault(role):
            found[role] = roles.outcome_values(path, role, typed[name].rename(name))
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

    columns, hashed, spellings = {}, {}, {}
    rows = cells.index.get_indexer(lines) if len(lines) < len(cells) else slice(None)
    for name in (name for name in names if name not in ids):
        column = typed.pop(name).iloc[rows].rename(name)
        columns[name] = column.to_numpy(dtype=object) if name in free else values_of(path, column)
        if name in free or expected is not None:
            continue
        if name not in days and column.dtype.kind != "f":
            spellings[name] = category_spellings(column)
            if len(spellings[name]) < column.nunique():
                raw.notes.append(note("categories_merged", columns=[name]))
        if (spelled := hashed_values(path, cells[name].iloc[rows], column)) is not None:
            hashed[fold(name)] = spelled
    if not columns and not days:
        why = f"its columns are {list(cells.columns)}"
        if expected is not None and expected.columns:
            raise InputError(
                f"{path} has no column '{expected.file_columns[0].name}', nor any other that the "
                f"model reads; it has {some(list(cells))}. Rename them, or use data.rename"
            )
        if ids:
            why = f"it leaves out {some(ids)} as ids, unless data.keep says otherwise"
        raise InputError(f"{path} has no feature columns; {why}")
    data = TableData(path, columns, labels, len(lines))
    data.left_out, data.positions = ids, lines.to_numpy()
    data.hashed, data.spellings, data.file_order = hashed, spellings, list(cells.columns)
    values = {role: own.iloc[rows].to_numpy() for role, own in found.items()}
    if labels is not None:
        roles.attach_outcomes(data, labels, values)
    data.exposures = values.get("exposure")
    data.outcomes = {role: name for role, name in outcomes.items() if role != "weight"}
    data.dates = {fold(name): own.iloc[rows].to_numpy() for name, own in days.items()}
    data.date_columns = list(days)
    timed = columns | {name: values_of(path, typed[name].iloc[rows]) for name in parts}
    roles.attach_times(data, timed, options, raw.survey)
    if sources is None:
        # Such a column is no feature, but it may well say which rows belong together.
        apart = [n for n in (*ids, *ignored) if n not in days and n not in raw.faults]
        data.ids = {
            name: partial(roles.id_texts, cells[name].iloc[rows], options) for name in apart
        }
    data.notes += raw.notes
    data.notes += [note(code, columns=[name]) for name, code in doubts.items() if code]
    if options.label is not None and label is None and expected is None:
        data.notes.append(note("no_label_column", columns=[options.label]))
    return data


def _strays(options: ReadOptions, filed: list[str], columns: list[str]) -> Iterator[Note]:
    """Not an error, since one list may serve several files. `filed` are the names in the file."""
    for setting in (*LISTS, "rename", "recode", "convert"):
        names = filed if setting == "rename" else columns
        known = {*map(fold, names), *["label"] * (setting in ("recode", "convert"))}
        for name in getattr(options, setting) or ():
            if fold(name) not in known:
                nearest = difflib.get_close_matches(name, names, 1)
                yield note("no_such_column", columns=[name], setting=setting, nearest=nearest)
