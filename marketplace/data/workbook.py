"""Sheets of xlsx files. Only their filled cells are held, wherever those lie."""

import warnings
import zipfile
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import WorkSheetParser

from marketplace.config.reading import ReadOptions
from marketplace.data import numbers
from marketplace.data.forms import check_unpacked
from marketplace.data.header import HEAD, Row, header_line, misfit, under_header
from marketplace.data.rawtable import TEXT, RawTable
from marketplace.errors import InputError
from marketplace.notes import note
from marketplace.schema import fold

# What openpyxl raises depends on the part of the file that is damaged.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError),
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError),
)
_GAP = 50  # empty rows or columns, beyond which a few cells are no part of the table
_FEW = 20
_SPARSEST = 100  # cells of a large table for each one that is filled
_LARGE = 2_000_000  # cells
Rows = dict[int, dict[int, Any]]  # the filled cells, by line and by column, both from 1


@dataclass
class _Sheet:
    rows: Rows = field(default_factory=dict)
    uncalculated: list[tuple[int, int]] = field(default_factory=list)  # formulas without a value
    merged: list[Any] = field(default_factory=list)


class _Parser(WorkSheetParser):
    """openpyxl's own rows are filled up to the last cell, and tell of no formula or merged cell."""

    def __init__(self, source: Any) -> None:
        book, self.sheet = source.parent, _Sheet()
        formats = book.epoch, book._date_formats, book._timedelta_formats
        super().__init__(source._get_source(), source._shared_strings, True, *formats)

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell = super().parse_cell(element)
        if cell["value"] is None and element.get("t") != "str" and element.find("{*}f") is not None:
            self.sheet.uncalculated.append((cell["row"], cell["column"]))
        return cell

    def filled_rows(self) -> Iterator[tuple[int, dict[int, Any]]]:
        for line, cells in self.parse():
            self.row_dimensions.clear()
            values = ((cell["column"], _value(cell["value"])) for cell in cells)
            if filled := {column: value for column, value in values if value != ""}:
                yield line, filled


def _parsed(source: Any, most: int | None = None) -> _Sheet:
    parser = _Parser(source)
    with parser.source:
        parser.sheet.rows = dict(sorted(islice(parser.filled_rows(), most), key=lambda r: r[0]))
    parser.sheet.merged = list(parser.merged_cells.mergeCell) if parser.merged_cells else []
    return parser.sheet


def _value(cell: Any) -> Any:
    """A number stays one."""
    if isinstance(cell, timedelta):
        return str(pd.Timedelta(cell))
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return "" if cell is None else cell if type(cell) in (int, float) else str(cell).strip()


def read_workbook(path: Path, options: ReadOptions, keep_empty: bool) -> RawTable:
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, keep_links=False)) as book,
        ):
            heads = {own.title: _parsed(own, HEAD).rows for own in book.worksheets}
            name = _table_sheet(path, heads, options)
            sheet = _parsed(book[name])
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is not a readable xlsx file: {error}") from None
    raw = RawTable(sheet=name if len(heads) > 1 else None)
    strays, rows = _take_far_cells(sheet.rows), sheet.rows
    _fill_merged(sheet)
    head = {line: _texts(rows[line]) for line in islice(rows, HEAD)}
    start = header_line(path, head, options.label_in_file)
    names, body = head[start], {line: own for line, own in rows.items() if line > start}
    strays += _take_remarks(path, body, names)
    cells = under_header(path, names, _frame(path, body, start, len(names), keep_empty), keep_empty)
    as_text = options.either_name([*options.categorical, *(options.text or ())])
    raw.cells = pd.DataFrame({n: _column(cells[n], fold(n) in as_text, options) for n in cells})
    raw.note_title(head, start)
    if strays:
        cell = f"{get_column_letter(min(strays)[1])}{min(strays)[0]}"
        raw.notes.append(note("stray_cells", cell=cell))
    for line, column in sheet.uncalculated:
        if line > start and column <= len(names):
            fault = f"has a formula without a stored value in line {line}; save it in a spreadsheet"
            raw.faults.setdefault(names[column - 1], fault)
    return raw


def _table_sheet(path: Path, heads: dict[str, Rows], options: ReadOptions) -> str:
    for rows in heads.values():
        _take_far_cells(rows)
    if not (found := [name for name, rows in heads.items() if len(rows) > 1]):
        raise InputError(f"{path} has no rows under a header")
    if options.sheet is not None:
        found = [name for name in heads if fold(name) == fold(options.sheet)]
    else:
        cells = {n: [cell for row in heads[n].values() for cell in row.values()] for n in found}
        label = fold(options.label_in_file)
        found = (
            [name for name in found if name == options.before.sheet]
            or [name for name in found if label in map(fold, map(str, cells[name]))]
            or [name for name in found if len(cells[name]) > len(heads[name])]
            or found
        )
    if len(found) != 1:
        raise InputError(f"{path} has the sheets {list(heads)}; name the table's with data.sheet=")
    return found[0]


def _take_far_cells(rows: Rows) -> list[tuple[int, int]]:
    """Remove the lone cells that lie far below or beside all others, and return their places."""
    counts = Counter(column for row in rows.values() for column in row)
    last_line = _last({line: len(row) for line, row in rows.items()})
    last_column = _last(counts)
    far = [(n, c) for n, row in rows.items() for c in row if n > last_line or c > last_column]
    _remove(rows, far)
    return far


def _last(counts: dict[int, int]) -> int:
    """The place before the first wide gap, if only a few lone cells lie beyond it."""
    places = sorted(counts)
    last_full = max((place for place in places if counts[place] > 1), default=0)
    gaps = (before for before, after in pairwise(places[-_FEW:]) if after - before > _GAP)
    return next((before for before in gaps if before >= last_full), max(places, default=0))


def _take_remarks(path: Path, body: Rows, names: Row) -> list[tuple[int, int]]:
    """Remove the cells to the right of the header, unless most rows have some."""
    beside = [(line, column) for line, row in body.items() for column in row if column > len(names)]
    if len({line for line, _ in beside}) > max(len(body) / 2, 1):
        raise misfit(path, beside[0][0], max(body[beside[0][0]]), names)
    _remove(body, beside)
    return beside


def _remove(rows: Rows, places: list[tuple[int, int]]) -> None:
    for line, column in places:
        del rows[line][column]
        if not rows[line]:
            del rows[line]


def _fill_merged(sheet: _Sheet) -> None:
    """Copy merged cells downwards, into the rows that hold anything else."""
    lines, rows = list(sheet.rows), sheet.rows
    for own in sheet.merged:
        if (value := rows.get(own.min_row, {}).get(own.min_col)) is not None:
            for line in lines[bisect_right(lines, own.min_row) : bisect_right(lines, own.max_row)]:
                rows[line][own.min_col] = value


def _texts(row: dict[int, Any]) -> Row:
    return [str(row.get(column, "")) for column in range(1, max(row) + 1)]


def _frame(path: Path, body: Rows, start: int, width: int, keep_empty: bool) -> pd.DataFrame:
    lines = range(start + 1, max(body, default=start) + 1) if keep_empty else list(body)
    if len(lines) * width > max(_LARGE, _SPARSEST * sum(map(len, body.values()))):
        raise InputError(f"{path}: the table's cells lie far apart; copy it to a sheet of its own")
    cells = [[body.get(n, {}).get(column, "") for column in range(1, width + 1)] for n in lines]
    return pd.DataFrame(cells, lines, range(width), dtype=object)


def _column(cells: pd.Series, as_text: bool, options: ReadOptions) -> pd.Series:
    """Text, in which a stored number has no decimal mark that could be read another way."""
    stored, text = cells.map(type) == float, cells.astype(TEXT)  # noqa: E721
    others = text[~stored & ~numbers.is_missing(text, options)]
    if stored.any() and not as_text and numbers.tidy(others).map(numbers.looks_numeric).all():
        text = cells.mask(stored, cells[stored].map(numbers.without_marks)).astype(TEXT)
    return text
