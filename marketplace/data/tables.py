"""CSV, TSV, xlsx and Parquet tables: which columns are labels, numbers, categories or ids."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marketplace.config.settings import ReadOptions
from marketplace.data import dates, numbers
from marketplace.data.dataset import LARGEST, Dataset, Labels
from marketplace.data.rawtable import RawTable, read_raw_table
from marketplace.errors import InputError
from marketplace.schema import Schema, fold, label_key

_ID_NAME = re.compile(r"(.*[ _.-])?(id|uuid|guid)|id[ _.-].*|unnamed: \d+", re.IGNORECASE)
_CAMEL_ID = re.compile(r".*[a-z](Id|ID)")
_TOTALS = ("total", "totals", "sum", "grand total", "subtotal", "average")


class TableData(Dataset):
    """`values` holds, by folded name, floats with NaN or folded text with '' where missing."""

    kind = "table"

    def __init__(
        self, path: Path, columns: dict[str, np.ndarray], labels: Labels | None, rows: int
    ) -> None:
        super().__init__(path, rows, (len(columns),), labels)
        self.values = {fold(name): values for name, values in columns.items()}
        for name, values in columns.items():
            numeric = values.dtype.kind == "f"
            self.columns[name] = None if numeric and np.isnan(values).all() else numeric

    def column(self, name: str) -> np.ndarray:
        if fold(name) not in self.values:
            raise InputError(f"{self.path} has no column '{name}'")
        return self.values[fold(name)]

    def texts(self, name: str) -> np.ndarray:
        values = self.column(name)
        if values.dtype.kind != "f":
            return values
        return np.array(["" if np.isnan(v) else label_key(repr(v)) for v in values.tolist()])

    def features(self, rows: np.ndarray, layout: Schema) -> np.ndarray:
        if not layout.columns:
            if self.shape != (np.prod(layout.shape),) or False in self.columns.values():
                images = "be an image or a folder of them, or " if layout.kind == "images" else ""
                raise InputError(
                    f"{self.path} must {images}have {np.prod(layout.shape)} numeric columns"
                )
            return self.numbers(rows, list(self.columns)).reshape(len(rows), *layout.shape)
        parts = []
        for column in layout.columns:
            if column.categories is not None:
                parts.append(
                    self.texts(column.name)[rows, None] == np.array(column.categories, str)
                )
            elif self.column(column.name).dtype.kind == "f":
                parts.append(self.column(column.name)[rows, None])
            else:
                raise InputError(f"{self.path}: column '{column.name}' must hold numbers")
        return np.hstack(parts, dtype=np.float64)

    def numbers(self, rows: np.ndarray, columns: list[str]) -> np.ndarray:
        return np.column_stack([self.column(name)[rows] for name in columns]).astype(np.float64)

    def content(self) -> list[bytes | memoryview]:
        return [name.encode() + self.values[name].tobytes() for name in sorted(self.values)]

    def summary(self) -> dict[str, Any]:
        described: dict[str, Any] = {}
        total, count = 0.0, 0
        for name in self.columns:
            values = self.column(name)
            if values.dtype.kind == "f":
                known = values[~np.isnan(values)]
                total, count = total + known.sum(), count + len(known)
                detail = {"type": "number", "mean": float(known.mean()) if len(known) else None}
            else:
                known = values[values != ""]
                detail = {"type": "category", "categories": len(set(known))}
            described[name] = {**detail, "missing": len(values) - len(known)}
        return {"mean": total / count if count else None, "columns": described}


def typed_columns(
    path: Path, raw: RawTable, names: list[str], as_text: set[str], options: ReadOptions
) -> dict[str, pd.Series]:
    """Each named column as floats, or as text with '' for a missing cell."""
    cells, written = raw.cells, {}
    for name in names:
        if cells[name].dtype.kind not in "iuf" and fold(name) not in as_text:
            tidied = numbers.numeric_cells(path, name, cells[name])
            if tidied is not None:
                written[name] = tidied
    mark = options.decimal or numbers.notation(path, written, raw.delimiter)
    typed = {}
    for name in names:
        column = cells[name]
        if name in written:
            column = numbers.parse(path, name, written[name], mark).reindex(cells.index)
        if column.dtype.kind not in "iuf":
            typed[name] = column.mask(numbers.is_missing(column), "")
        elif fold(name) in as_text:
            typed[name] = column.astype(str).mask(column.isna(), "")
        elif (vast := column.abs() >= LARGEST).any():
            raise InputError(f"{path}, line {vast.idxmax()}: column '{name}' is infinite or vast")
        else:
            typed[name] = column.astype(np.float64)
    return typed


def read_labels(
    path: Path, raw: RawTable, name: str, options: ReadOptions
) -> tuple[Labels, pd.Index]:
    """The labels, and the lines that have one. Labels that are not all numbers are text."""
    cells = raw.cells[name]
    if cells.dtype.kind in "iuf":
        cells = cells.dropna()
    else:
        cells = cells[cells != ""]
        known = cells[~numbers.is_missing(cells)]
        share = numbers.tidy(known).map(numbers.looks_numeric).mean() if len(known) else 0
        if share == 1 or (share > 0.9 and known.nunique() > 20):
            others = [n for n in raw.cells if not _is_text(path, n, raw.cells[n])]
            cells = typed_columns(path, raw, list({*others, name}), set(), options)[name].dropna()
        else:
            cells = cells[~cells.str.lower().isin(["n/a", "nan", "null", "#n/a", "?", "<na>"])]
    if cells.empty:
        raise InputError(f"{path}: column '{name}' is empty; fill it, or remove it")
    if cells.dtype.kind not in "iuf":
        return Labels(cells.to_numpy(dtype=str)), cells.index
    if not np.isfinite(cells).all():
        raise InputError(f"{path}: column '{name}' has infinite labels")
    return Labels.of_numbers(cells.to_numpy()), cells.index


def _is_text(path: Path, name: str, cells: pd.Series) -> bool:
    """Whether a column can tell nothing about the file's decimal mark."""
    try:
        return cells.dtype.kind in "iuf" or numbers.numeric_cells(path, name, cells[:200]) is None
    except InputError:
        return True


def _is_id(column: pd.Series) -> bool:
    """Whole numbers too dense to be all different by chance; or text that differs in most rows."""
    if column.dtype.kind == "f":
        return _all_different(column) and len(column) ** 2 > 18 * (np.ptp(column) + 1)
    return column.nunique() > max(20, 0.5 * (column != "").sum())


def _all_different(column: pd.Series) -> bool:
    numeric = column.dtype.kind == "f" and len(column) >= 20
    return numeric and column.is_unique and bool((column == column.round()).all())


def read_table(path: Path, options: ReadOptions, expected: Schema | None = None) -> TableData:
    """With `expected`, read just a trained model's columns, and keep every row."""
    return table_of(path, read_raw_table(path, options), options, expected)


def table_of(
    path: Path, raw: RawTable, options: ReadOptions, expected: Schema | None = None
) -> TableData:
    cells = raw.cells
    by_key = {fold(name): name for name in cells.columns}
    label = by_key.get(fold(options.label or "label"))
    as_text = set(map(fold, options.categorical))
    dated = set(map(fold, options.dates))
    keep = as_text | dated | set(map(fold, options.keep))
    ignored = set(map(fold, options.ignore))
    if expected is not None and expected.columns:
        keep = {fold(column.name) for column in expected.columns}
        as_text = {fold(c.name) for c in expected.columns if c.categories is not None}
        ignored = set(by_key) - keep
    names = [name for key, name in by_key.items() if name != label and key not in ignored]
    if raw.from_file and len(cells) and fold(str(cells.iloc[-1, 0])).rstrip(":") in _TOTALS:
        raise InputError(f"{path}, line {cells.index[-1]} is a row of totals; remove it")

    ids = [
        n
        for n in names
        if fold(n) not in keep and (_ID_NAME.fullmatch(n) or _CAMEL_ID.fullmatch(n))
    ]
    plain = [name for name in names if name not in ids and fold(name) not in dated]
    typed = typed_columns(path, raw, plain, as_text, options)
    typed |= {name: dates.days(path, name, cells[name]) for name in names if fold(name) in dated}
    ids += [name for name, column in typed.items() if fold(name) not in keep and _is_id(column)]
    labels, lines = None, cells.index
    if label is not None and expected is None:
        labels, lines = read_labels(path, raw, label, options)
    columns = {name: _values(typed[name].loc[lines]) for name in names if name not in ids}
    if not columns:
        raise InputError(f"{path} has no feature columns; its columns are {list(cells.columns)}")
    data = TableData(path, columns, labels, len(lines))
    data.left_out, data.positions = ids, lines.to_numpy()
    data.notes += _strays(options, list(cells.columns), names)
    for name in names:
        if fold(name) not in as_text | dated and (
            doubt := _doubt(cells[name], typed.get(name), name in ids, fold(name) in keep)
        ):
            data.notes.append(f"column '{name}' {doubt}")
    if len(lines) < len(cells):
        data.notes.append("rows without a label are left out")
    return data


def _strays(options: ReadOptions, columns: list[str], used: list[str]) -> Iterator[str]:
    """Not an error, since one list may serve several files."""
    known = set(map(fold, columns))
    for setting in ("ignore", "keep", "categorical", "dates"):
        for name in getattr(options, setting):
            if fold(name) not in known:
                close = difflib.get_close_matches(name, used, 1)
                hint = f"; the nearest is '{close[0]}'" if close else ""
                yield f"data.{setting} names '{name}', which is no column{hint}"


def _doubt(cells: pd.Series, typed: pd.Series | None, left_out: bool, kept: bool) -> str | None:
    """How a column was taken, where it might have been meant otherwise."""
    if typed is not None and dates.looks_like_dates(typed):
        fate = "left out" if left_out else "taken as text"
        return f"holds dates and is {fate}; data.dates makes it a number of days"
    if typed is None or left_out:
        return "looks like an id or free text and is left out; data.keep overrides that"
    if kept or typed.dtype.kind != "f":
        return None
    if _all_different(typed):
        return "is used as a feature, though it may be an id; data.ignore drops it"
    if cells.dtype.kind not in "iuf" and cells[:1000].str.fullmatch(r"0\d\d+").any():
        return "is taken as a quantity, despite leading zeros; data.categorical makes it text"
    return None


def _values(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "f":
        return column.to_numpy(dtype=np.float64) + 0.0
    return column.map({text: label_key(text) for text in column.unique()}).to_numpy(dtype=str)
