"""Rows for a trained model to predict: from memory, or from a file together with their ids."""

import math
from pathlib import Path
from typing import Any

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
from marketplace.data.tables import for_model, read_raw_table, table_of
from marketplace.errors import InputError, quoted
from marketplace.schema import Schema, fold

_FRAME, _ARRAY = Path("the data frame"), Path("the array")  # in place of a file, in messages
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")  # of infer_dtype


def read_with_ids(
    path: Path, options: ReadOptions, layout: Schema, column: str | None
) -> tuple[Dataset, dict[str, list[str]]]:
    """Every row, and what tells them apart: the cells of `column` as written, or image paths."""
    with opening(path):
        if table_suffix(path) not in TABLE_SUFFIXES:
            if column is not None:
                raise InputError(f"{path} is not a table, so it has no columns; leave out --id")
            data = read(path, options, layout)
            return data, {"path": data.files} if isinstance(data, ImageData) else {}
        check_size(path)
        raw = read_raw_table(path, for_model(options, layout), keep_empty=True)
    if column is None:
        return table_of(path, raw, options, layout), {}
    name = {fold(name): name for name in raw.cells}.get(fold(column))
    if name is None:
        raise InputError(f"{path} has no column '{column}' for --id; it has {quoted(raw.cells)}")
    if not layout.columns and len(_features(raw, options)) > math.prod(layout.shape):
        options = options.model_copy(update={"ignore": [*options.ignore, name]})
    ids = raw.cells[name].astype(TEXT).fillna("").tolist()
    return table_of(path, raw, options, layout), {name: ids}


def read_in_memory(rows: Any, options: ReadOptions, layout: Schema) -> Dataset:
    """A data frame is read as a file of the same cells would be, but no row is ever left out."""
    if not isinstance(rows, pd.DataFrame):
        data = _array(rows, layout)
        if not (options.recode or options.convert) or data.shape != (len(layout.array_order),):
            return data
        rows = pd.DataFrame(data.x, columns=list(map(options.in_file, layout.array_order)))
    wanted = {fold(column.name): column for column in layout.file_columns}
    names = {fold(old): fold(new) for old, new in options.rename.items()}
    options, cells = options.model_copy(update={"rename": {}}), dict[str, pd.Series]()
    for title, values in rows.reset_index(drop=True).items():
        name = names.get(fold(str(title)), fold(str(title)))
        if wanted and name not in wanted:
            continue
        if name in cells:
            raise InputError(f"{_FRAME} has two columns named '{title}'; rename one")
        as_text = bool(wanted) and not wanted[name].numeric
        cells[name] = _texts(values) if as_text else _cells(values)
    if lacking := [column.name for name, column in wanted.items() if name not in cells]:
        raise InputError(f"{_FRAME} has no column {quoted(lacking)}, which the model needs")
    raw = RawTable(pd.DataFrame(cells).set_axis(range(1, len(rows) + 1)), from_file=False)
    if not wanted and len(kept := _features(raw, options)) == math.prod(layout.shape):
        options = options.model_copy(update={"keep": kept})  # so that none is taken for an id
    return table_of(_FRAME, raw, options, layout)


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


def _array(rows: Any, layout: Schema) -> ArrayData:
    if layout.columns and not layout.array_order:
        names = quoted(column.name for column in layout.file_columns)
        raise InputError(f"this model reads columns by their names; give a data frame with {names}")
    try:
        x = np.asarray(rows)
        x = np.where(pd.isna(x), np.nan, x).astype(np.float64) if x.dtype == object else x
    except (ValueError, TypeError):
        raise InputError("give a data frame, or an array of numbers in rows of one shape") from None
    if layout.kind != "table" or x.dtype.kind != "f" or x.ndim != 2:
        return from_arrays(_ARRAY, x, None)
    from_arrays(_ARRAY, np.where(np.isnan(x), 0, x), None)  # A table may have missing cells.
    return ArrayData(_ARRAY, x, None)
