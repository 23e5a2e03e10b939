"""Rows for a trained model to predict: from memory, or from a file together with their ids."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from marketplace.config.reading import ReadOptions
from marketplace.data.arrays import ArrayData, from_arrays
from marketplace.data.dataset import Dataset
from marketplace.data.forms import TABLE_SUFFIXES, check_size, table_suffix
from marketplace.data.images import ImageData
from marketplace.data.rawtable import TEXT, RawTable
from marketplace.data.reader import opening, read
from marketplace.data.stored import stored_cells
from marketplace.data.survey import Pass
from marketplace.data.tables import for_model, raw_parts, read_raw_table, table_of
from marketplace.errors import InputError, quoted, some
from marketplace.schema import Schema, fold

# Rows that are predicted at once. Every part but the last holds a multiple of it, since the last
# digit of a matrix product may depend on the rows around.
BATCH = 1024
_MOST_BATCHES = 64  # in a part
_MOST_PASSES = 20  # Each settles at least one more stage of the reading.
_FRAME, _ARRAY = Path("the data frame"), Path("the array")  # in place of a file, in messages
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")  # of infer_dtype
T = TypeVar("T")


class Part(NamedTuple):
    data: Dataset
    ids: dict[str, list[str]]  # what tells its rows apart: a column as written, or image paths


class _OverturnedError(Exception):
    """Later rows show that earlier ones must be read otherwise."""


def streamed(
    path: Path,
    options: ReadOptions,
    layout: Schema,
    id_column: str | None,
    use: Callable[[Iterator[Part]], T],
) -> T:
    """What `use` makes of every row, given in parts that read as they do in the whole file.

    It is called anew if later rows overturn how earlier ones were read, which is rare.
    """
    survey = None
    for _ in range(_MOST_PASSES):
        parts = _parts(path, options, layout, id_column, survey := Pass(survey))
        try:
            try:
                return use(parts)
            except InputError:
                deque(parts, maxlen=0)  # A fault of the reading comes first, wherever it is.
                raise
        except _OverturnedError:
            continue
    raise InputError(f"{path} keeps changing while it is read; predict on a copy of it")


def _parts(
    path: Path, options: ReadOptions, layout: Schema, column: str | None, survey: Pass
) -> Iterator[Part]:
    fault = None
    with opening(path):
        if table_suffix(path) not in TABLE_SUFFIXES:
            if column is not None:
                raise InputError(f"{path} is not a table, so it has no columns; leave out --id")
            data = read(path, options, layout)
            yield Part(data, {"path": data.files} if isinstance(data, ImageData) else {})
            return
        check_size(path)
        if not layout.columns:  # Which columns are its features is a guess from all the rows.
            yield _part(path, read_raw_table(path, options, True), options, layout, column)
            return
        for raw in _in_batches(raw_parts(path, for_model(options, layout))):
            try:
                part = _part(path, replace(raw, survey=survey, notes=[]), options, layout, column)
            except InputError as error:
                fault = fault or error.args
            if not (fault or survey.overturned):
                yield part
    if not survey.stands:
        raise _OverturnedError
    if fault:
        raise InputError(*fault)


def _in_batches(raws: Iterator[RawTable]) -> Iterator[RawTable]:
    """The same rows, in whole batches up to the last part."""
    held = next(raws)
    while True:
        following = next(raws, None)
        least = BATCH if following else BATCH * _MOST_BATCHES
        while len(cells := held.cells) > least:
            rows = BATCH * min((len(cells) - 1) // BATCH, _MOST_BATCHES)
            yield replace(held, cells=cells.iloc[:rows], at_end=False)
            held = replace(held, cells=cells.iloc[rows:])
        if following is None:
            yield held
            return
        held = replace(following, cells=pd.concat([held.cells, following.cells]))


def _part(
    path: Path, raw: RawTable, options: ReadOptions, layout: Schema, column: str | None
) -> Part:
    if column is None:
        return Part(table_of(path, raw, options, layout), {})
    name = {fold(name): name for name in raw.cells}.get(fold(column))
    if name is None:
        raise InputError(f"{path} has no column '{column}' for --id; it has {quoted(raw.cells)}")
    if not layout.columns and len(_features(raw, options)) > math.prod(layout.shape):
        options = options.model_copy(update={"ignore": [*options.ignore, name]})
    ids = raw.cells[name].astype(TEXT).fillna("").tolist()
    return Part(table_of(path, raw, options, layout), {name: ids})


def read_in_memory(rows: Any, options: ReadOptions, layout: Schema) -> Dataset:
    """A data frame is read as a file of the same cells would be, but no row is ever left out."""
    source = _FRAME
    if not isinstance(rows, pd.DataFrame):
        source, x = _ARRAY, _array(rows, object if layout.file_order else np.float64)
        if not layout.columns:
            return from_arrays(_ARRAY, x, None)
        rows = _named(x, options, layout)
        if layout.array_order and not (options.recode or options.convert):
            x = x.reshape(rows.shape)
            from_arrays(_ARRAY, np.where(pd.isna(x), 0, x), None)  # A table may have missing cells.
            return ArrayData(_ARRAY, x, None)
    wanted = {fold(column.name): column for column in layout.file_columns}
    names = {fold(old): fold(new) for old, new in options.rename.items()}
    options, cells = options.model_copy(update={"rename": {}}), dict[str, pd.Series]()
    for title, values in rows.reset_index(drop=True).items():
        name = names.get(fold(str(title)), fold(str(title)))
        if wanted and name not in wanted:
            continue
        if name in cells:
            raise InputError(f"{source} has two columns named '{title}'; rename one")
        as_text = bool(wanted) and not wanted[name].numeric
        cells[name] = _texts(values) if as_text else _cells(values)
    if lacking := [column.name for name, column in wanted.items() if name not in cells]:
        raise InputError(f"{source} has no column {quoted(lacking)}, which the model needs")
    raw = RawTable(pd.DataFrame(cells).set_axis(range(1, len(rows) + 1)), from_file=False)
    if not wanted and len(kept := _features(raw, options)) == math.prod(layout.shape):
        options = options.model_copy(update={"keep": kept})  # so that none is taken for an id
    return table_of(source, raw, options, layout)


def _features(raw: RawTable, options: ReadOptions) -> list[str]:
    """For a model that was trained on arrays, and so matches columns by position."""
    return [name for name in raw.cells if fold(name) != fold(options.label or "label")]


def _texts(values: pd.Series) -> pd.Series:
    return values.astype(TEXT).str.strip().where(values.notna(), "")


def _cells(values: pd.Series) -> pd.Series:
    """Floats if the column holds numbers, in whichever of pandas' types, and else text."""
    if values.dtype.kind in "mM":
        return stored_cells(RawTable(), "", values).fillna(
            "" if values.dtype.kind == "M" else np.nan
        )
    plain = values.astype(object) if values.dtype == "category" else values
    if pd.api.types.infer_dtype(plain) not in _NUMBERS:
        return _texts(values)
    return pd.Series(plain.to_numpy(np.float64, na_value=np.nan))


def _array(rows: Any, mixed: type) -> np.ndarray:
    """Cells of several types become `mixed`."""
    if hasattr(rows, "toarray"):
        raise InputError("sparse input is not supported; give X.toarray()")
    try:
        x = np.asarray(rows, object if mixed is object and isinstance(rows, list) else None)
        return np.where(pd.isna(x), np.nan, x).astype(mixed) if x.dtype == object else x
    except (ValueError, TypeError):
        raise InputError("give a data frame, or an array of numbers in rows of one shape") from None


def _named(x: np.ndarray, options: ReadOptions, layout: Schema) -> pd.DataFrame:
    names = [options.in_file(column.name) for column in layout.file_columns]
    if not (layout.array_order or layout.file_order):
        raise InputError(
            f"this model reads columns by their names; give a data frame with {quoted(names)}"
        )
    x = x[:, None] if x.ndim == len(names) == 1 else x
    if x.shape[1:] != (len(names),):
        raise InputError(
            f"{_ARRAY} has the shape {x.shape}, and the model takes rows of {len(names)} features. "
            f"Reshape your data to the columns {some(names)}"
        )
    return pd.DataFrame(x, columns=names)
