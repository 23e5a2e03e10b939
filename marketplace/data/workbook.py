"""Sheets of xlsx files, which pandas parses into typed cells."""

import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

import pandas as pd
from openpyxl.utils import coordinate_to_tuple, range_boundaries

from marketplace.config.settings import ReadOptions
from marketplace.data import numbers
from marketplace.data.dataset import MAX_FILE_BYTES
from marketplace.data.header import HEAD, header_line, under_header
from marketplace.data.rawtable import TEXT, RawTable
from marketplace.errors import InputError
from marketplace.schema import fold

# What openpyxl raises depends on the part of the file that is damaged.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError),
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError),
)


def read_workbook(path: Path, options: ReadOptions, keep_empty: bool) -> RawTable:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_FILE_BYTES >> 30} GiB; use Parquet")
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, "openpyxl") as book:
            sheets = book.parse(None, header=None, dtype=object, na_filter=False)
            name = _table_sheet(path, sheets, options)
            sheet = sheets[name].map(_stripped).astype(object)
            sheet.index += 1
            uncalculated = _fill_merged(sheet, book.book[name])
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is not a readable xlsx file: {error}") from None
    filled = sheet[(sheet != "").any(axis=1)].iloc[:HEAD]
    head = {line: list(map(str, row)) for line, *row in filled.itertuples(name=None)}
    start = header_line(path, head, options.label or "label")
    cells = under_header(path, head[start], sheet.loc[start + 1 :], keep_empty)
    as_text = set(map(fold, [*options.categorical, *(options.text or ())]))
    raw = RawTable(pd.DataFrame({n: _column(cells[n], fold(n) in as_text, options) for n in cells}))
    raw.note_title(head, start)
    for line, column in uncalculated:
        if line > start and column <= len(head[start]):
            fault = f"has a formula without a stored value in line {line}; save it in a spreadsheet"
            raw.faults.setdefault(head[start][column - 1], fault)
    return raw


def _table_sheet(path: Path, sheets: dict[str, pd.DataFrame], options: ReadOptions) -> str:
    if options.sheet is not None:
        found = [name for name in sheets if fold(name) == fold(options.sheet)]
    else:
        found = [name for name, sheet in sheets.items() if len(sheet) > 1]
        label = fold(options.label or "label")
        labelled = [n for n in found if label in map(fold, map(str, sheets[n][:HEAD].values.flat))]
        found = labelled or [name for name in found if sheets[name].shape[1] > 1] or found
    if all(len(sheet) < 2 for sheet in sheets.values()):
        raise InputError(f"{path} has no rows under a header")
    if len(found) != 1:
        raise InputError(f"{path} has the sheets {list(sheets)}; name the table's with data.sheet=")
    return found[0]


def _stripped(cell: Any) -> Any:
    """A number stays one. pandas gives an error, such as #DIV/0!, as NaN."""
    return cell if type(cell) in (int, float) and cell == cell else str(cell).strip()


def _fill_merged(sheet: pd.DataFrame, source: Any) -> list[tuple[int, int]]:
    """Copy merged cells downwards, and return the line and column of formulas without a value.

    openpyxl tells of neither while it streams a sheet's values, so the sheet's XML is asked.
    """
    uncalculated = []
    with source._get_source() as xml:
        for _, node in iterparse(xml):
            tag, empty = node.tag.rpartition("}")[2], not node.findtext("{*}v")
            if tag == "mergeCell":
                column, top, _, bottom = range_boundaries(node.get("ref"))
                if top in sheet.index and column - 1 in sheet:
                    sheet.loc[top:bottom, column - 1] = sheet.at[top, column - 1]
            elif tag == "c" and empty and node.find("{*}f") is not None and node.get("t") != "str":
                uncalculated.append(coordinate_to_tuple(node.get("r")))
            elif tag == "row":
                node.clear()
    return uncalculated


def _column(cells: pd.Series, as_text: bool, options: ReadOptions) -> pd.Series:
    """Text, in which a stored number has no decimal mark that could be read another way."""
    stored, text = cells.map(type) == float, cells.astype(TEXT)  # noqa: E721
    others = text[~stored & ~numbers.is_missing(text, options)]
    if stored.any() and not as_text and numbers.tidy(others).map(numbers.looks_numeric).all():
        text = cells.mask(stored, cells[stored].map(numbers.without_marks)).astype(TEXT)
    return text
