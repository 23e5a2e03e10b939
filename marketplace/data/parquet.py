"""A Parquet file, or a folder of its parts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marketplace.data.forms import check_extent, check_unpacked, parquet_parts
from marketplace.data.header import check_names
from marketplace.data.rawtable import RawTable
from marketplace.data.stored import stored_cells, with_cells
from marketplace.errors import InputError

_BATCH, _FOR_A_COLUMN = 8 << 20, 16 << 10  # bytes that are read at once, and more if it is wide
# Spark's and Hive's timestamps would wrap around in nanoseconds, beyond the year 2262.
_FAR_DATES = {"coerce_int96_timestamp_unit": "us"}
_TEXTS = pa.string(), pa.large_string(), pa.binary(), pa.large_binary()
_WHOLE = pa.decimal256(76, 0)
_DAYS = -719_162, 2_932_896  # from 1970 to the first and the last date with a year of four digits


def read_parquet(path: Path, keep_empty: bool) -> RawTable:
    with _reading(path):
        table = pa.concat_tables(_Stored(path).tables())
        return _raw(table, _fractional(table), keep_empty)


def parquet_batches(path: Path) -> Iterator[RawTable]:
    """Every row, some at a time."""
    with _reading(path):
        stored, line, fractional = _Stored(path), 0, set[str]()
        if decimals := [own.name for own in stored.schema if _is_decimal(own.type)]:
            fractional = fractional.union(*map(_fractional, stored.tables(decimals)))
        for table in stored.tables():
            raw = _raw(table, fractional, keep_empty=True)
            raw.cells.index, line = raw.cells.index + line, line + len(table)
            yield raw


class _Stored:
    """The parts, under one schema. They are measured before any is held."""

    def __init__(self, path: Path) -> None:
        import pyarrow.dataset as ds  # It is slow to load.

        parts = list(map(str, parquet_parts(path) or [path]))
        where = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}
        dataset = ds.dataset(parts, format=ds.ParquetFileFormat(**_FAR_DATES), **where)
        check_names(path, dataset.schema.names)
        pieces = list(dataset.get_fragments())
        schemas = [dataset.schema, *(piece.physical_schema for piece in pieces[1:])]
        self.schema = pa.unify_schemas(schemas, promote_options="permissive")
        self._keys = {own.path: ds.get_partition_keys(own.partition_expression) for own in pieces}
        self._rows = dataset.count_rows()
        check_extent(path, self._rows, len(self.schema))
        size = sum(group.total_byte_size for piece in pieces for group in piece.row_groups)
        check_unpacked(path, size)
        # A text that many rows share is stored once, so it is measured before it is spelled out.
        for piece in pieces:
            texts = [own.name for own in piece.physical_schema if own.type in _TEXTS]
            for batch in _batches(piece.path, self._step(size), texts, texts) if texts else ():
                check_unpacked(path, size := size + sum(map(_spelled_size, batch.columns)))
        self._size = size

    def _step(self, size: int) -> int:
        """The rows of a batch, if all take so many bytes."""
        width = max(size // max(self._rows, 1), 8 * len(self.schema), 1)
        return max(max(_BATCH, _FOR_A_COLUMN * len(self.schema)) // width, 1)

    def tables(self, names: list[str] | None = None) -> Iterator[pa.Table]:
        """At least one. A column that a part lacks is empty, unless its folder gives the value."""
        schema = pa.schema(map(self.schema.field, names)) if names else self.schema
        if not self._rows:
            yield schema.empty_table()
        for part, keys in self._keys.items():
            for batch in _batches(part, self._step(self._size), names):
                stored = dict(zip(batch.schema.names, batch.columns, strict=True))
                columns = [
                    stored[own.name].cast(own.type)
                    if own.name in stored
                    else pa.repeat(keys.get(own.name), len(batch)).cast(own.type)
                    for own in schema
                ]
                yield pa.table(columns, names=schema.names)


def _batches(
    part: str, rows: int, names: list[str] | None, coded: list[str] | None = None
) -> Iterator[pa.RecordBatch]:
    """A dataset's own scanner would hold a whole group of rows, which may be the whole file."""
    import pyarrow.parquet as pq

    options: dict[str, Any] = {"buffer_size": 1 << 16, "pre_buffer": False, **_FAR_DATES}
    with pq.ParquetFile(part, read_dictionary=coded, **options) as file:
        yield from file.iter_batches(rows, columns=names, use_threads=False)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None


def _raw(table: pa.Table, fractional: set[str], keep_empty: bool) -> RawTable:
    table.validate(full=True)
    coded = {own.name.strip() for own in table.schema if pa.types.is_dictionary(own.type)}
    raw, cells = RawTable(stored_categories=coded), {}
    for stored, column in zip(table.column_names, table.columns, strict=True):
        if (name := stored.strip()).startswith("__index_level_"):
            continue
        if pa.types.is_nested(column.type):
            raw.faults[name] = "holds lists; give each value a column"
            column = pa.nulls(len(table))
        cells[name] = stored_cells(raw, name, _series(column, stored in fractional))
    return with_cells(raw, cells, keep_empty)


def _spelled_size(column: pa.Array) -> int:
    if not pa.types.is_dictionary(column.type):
        return column.nbytes
    return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0


def _series(column: pa.ChunkedArray, fractional: bool) -> pd.Series:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if fractional:  # A direct cast rounds less well.
        return column.cast(pa.string()).cast(pa.float64()).to_pandas()
    if pa.types.is_decimal(column.type):  # Databases keep ids and codes so. All digits must stay.
        return column.cast(_WHOLE).cast(pa.string()).to_pandas()
    if pa.types.is_date(column.type):
        days = column.cast(pa.date32()).cast(pa.int32())
        days = pc.max_element_wise(days, _DAYS[0], skip_nulls=False)
        days = pc.min_element_wise(days, _DAYS[1], skip_nulls=False)
        column = days.cast(pa.int32()).cast(pa.date32()).cast(pa.string())
    if pa.types.is_integer(column.type):  # Floats, which pandas takes for a gap, would round ids.
        return column.to_pandas(types_mapper=pd.ArrowDtype)
    return column.to_pandas()


def _is_decimal(kind: pa.DataType) -> bool:
    return bool(pa.types.is_decimal(kind.value_type if pa.types.is_dictionary(kind) else kind))


def _fractional(table: pa.Table) -> set[str]:
    """The columns of decimals that are not all whole numbers."""
    found = set()
    for name in (own.name for own in table.schema if _is_decimal(own.type)):
        try:
            table[name].cast(_WHOLE)
        except pa.ArrowInvalid:
            found.add(name)
    return found
