"""A Parquet file, or a folder of its parts."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from marketplace.data.forms import check_extent, check_unpacked, parquet_parts
from marketplace.data.header import check_names
from marketplace.data.rawtable import RawTable
from marketplace.data.stored import stored_cells, with_cells
from marketplace.errors import InputError

_TEXTS = pa.string(), pa.large_string(), pa.binary(), pa.large_binary()
_DAYS = -719_162, 2_932_896  # from 1970 to the first and the last date with a year of four digits


def read_parquet(path: Path, keep_empty: bool) -> RawTable:
    raw, cells = RawTable(), {}
    try:
        table, raw.stored_categories = _table(path)
        for stored, column in zip(table.column_names, table.columns, strict=True):
            if (name := stored.strip()).startswith("__index_level_"):
                continue
            if pa.types.is_nested(column.type):
                raw.faults[name] = "holds lists; give each value a column"
                column = pa.nulls(len(table))
            cells[name] = stored_cells(raw, name, _series(column))
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    return with_cells(raw, cells, keep_empty)


def _table(path: Path) -> tuple[pa.Table, set[str]]:
    """Also returns the columns that were stored as categories."""
    parts = list(map(str, parquet_parts(path) or [path]))
    where = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}

    def dataset(schema: pa.Schema | None = None, coded: list[str] | None = None) -> ds.Dataset:
        # Spark's and Hive's timestamps would wrap around in nanoseconds, beyond the year 2262.
        form = ds.ParquetFileFormat(
            coerce_int96_timestamp_unit="us", dictionary_columns=coded or []
        )
        return ds.dataset(parts, schema, form, **where)

    first = dataset()
    check_names(path, first.schema.names)
    pieces = list(first.get_fragments())
    schemas = [first.schema, *(piece.physical_schema for piece in pieces[1:])]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    check_extent(path, first.count_rows(), len(schema))
    size = sum(group.total_byte_size for piece in pieces for group in piece.row_groups)
    check_unpacked(path, size)
    # A text that many rows share is stored once, so it is measured before it is spelled out.
    texts = [own.name for own in schema if own.type in _TEXTS]
    for piece in dataset(coded=texts).get_fragments() if texts else ():
        for batch in piece.to_batches(
            columns=[n for n in texts if n in piece.physical_schema.names]
        ):
            check_unpacked(path, size := size + sum(map(_spelled_size, batch.columns)))
    table = dataset(schema).to_table()
    table.validate(full=True)
    return table, {own.name.strip() for own in schema if pa.types.is_dictionary(own.type)}


def _spelled_size(column: pa.Array) -> int:
    if not pa.types.is_dictionary(column.type):
        return column.nbytes
    return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0


def _series(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_decimal(column.type):
        return _decimals(column)
    if pa.types.is_date(column.type):
        days = column.cast(pa.date32()).cast(pa.int32())
        days = pc.max_element_wise(days, _DAYS[0], skip_nulls=False)
        days = pc.min_element_wise(days, _DAYS[1], skip_nulls=False)
        column = days.cast(pa.int32()).cast(pa.date32()).cast(pa.string())
    if pa.types.is_integer(column.type):  # Floats, which pandas takes for a gap, would round ids.
        return column.to_pandas(types_mapper=pd.ArrowDtype)
    return column.to_pandas()


def _decimals(column: pa.ChunkedArray) -> pd.Series:
    """Databases keep ids and codes as decimals, whose digits must all stay."""
    try:
        return column.cast(pa.decimal256(76, 0)).cast(pa.string()).to_pandas()
    except pa.ArrowInvalid:  # Some have fractions. A direct cast rounds less well.
        return column.cast(pa.string()).cast(pa.float64()).to_pandas()
