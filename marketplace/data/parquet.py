"""Parquet files, whose numbers stay numbers."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from marketplace.data.dataset import MAX_FILE_BYTES
from marketplace.data.header import check_names
from marketplace.data.rawtable import TEXT, RawTable
from marketplace.errors import InputError


def read_parquet(path: Path, keep_empty: bool) -> RawTable:
    raw, cells = RawTable(), {}
    try:
        file = pq.ParquetFile(path)
        check_names(path, file.schema_arrow.names)
        if file.metadata.num_rows * file.metadata.num_columns * 8 > 4 * MAX_FILE_BYTES:
            raise InputError(f"{path} has over two billion cells; use a sample")
        table = file.read()
        table.validate(full=True)
        for stored, column in zip(table.column_names, table.columns, strict=True):
            if (name := stored.strip()).startswith("__index_level_"):
                continue
            if pa.types.is_nested(column.type):
                raw.faults[name] = "holds lists; give each value a column"
                column = pa.nulls(len(table))
            elif pa.types.is_dictionary(column.type):
                raw.stored_categories.add(name)
            cells[name] = _column(column)
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    frame = pd.DataFrame(cells, copy=False)
    frame = (frame if keep_empty else frame.dropna(how="all")).rename(index=lambda row: row + 1)
    raw.cells = frame.fillna({name: "" for name in frame if frame[name].dtype == TEXT})
    return raw


def _column(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_decimal(column.type) and column.type.scale > 0:
        column = column.cast(pa.string()).cast(pa.float64())  # A direct cast rounds less well.
    if pa.types.is_integer(column.type):  # Floats, which pandas takes for a gap, would round ids.
        return column.to_pandas(types_mapper=pd.ArrowDtype)
    values = column.to_pandas()
    if values.dtype.kind == "f":
        return values
    if values.dtype != TEXT:
        values = values.astype(object).map(_text, na_action="ignore")
    return values.astype(TEXT).str.strip()


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
