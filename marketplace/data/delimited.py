"""CSV and TSV files, which pyarrow parses into cells of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from marketplace.config.reading import Mark, ReadOptions
from marketplace.data import header
from marketplace.data.encoding import as_utf8, find_encoding
from marketplace.data.forms import check_extent
from marketplace.data.header import HEAD, Row, extent
from marketplace.data.kinds import ID_NAME, LONGEST_NUMBER, ZEROS
from marketplace.data.numbers import IN_ANY_CASE, MISSING
from marketplace.data.packed import LONGEST_ROW, TextFile, most, recut, whole_lines
from marketplace.data.rawtable import NO_DELIMITER, TEXT, RawTable
from marketplace.errors import InputError
from marketplace.schema import fold

_BLOCK = 1 << 20  # bytes that are parsed at once, which is quickest while they fit the cache
# The bytes of a piece of the file, and more if it is very wide, since each column has its cost.
_PIECE, _FOR_A_COLUMN = 6 << 20, 16 << 10
_MOST_BLANKS = 10_000_000  # cells of a file whose lines are mostly blank
_MOST_RAGGED = 200_000  # rows, which are parsed one by one
_LINE = rb"[^\r\n]*+(?:\r\n?|\n)"
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})")
_SIGNS: dict[Mark, str] = {"point": ".", "comma": ","}
_PLAIN = {
    mark: re.compile(rf"{_WHOLE.pattern}([{sign}]\d+)?([eE][-+]?\d+)?")
    for mark, sign in _SIGNS.items()
}
_EITHER = re.compile(r"[^.,]*|-?[1-9]\d{0,2}[.,]\d{3}")  # a number under both decimal marks


def read_delimited(path: Path, options: ReadOptions, keep_empty: bool, convert: bool) -> RawTable:
    with _parsing(path):
        file = _Delimited(path, list(TextFile(path, keep_empty)), options, keep_empty)
        raw = file.raw
        types, raw.decimal = (
            _plain_numbers(file.head, file.start, options) if convert else ({}, None)
        )
        try:
            bodies = list(file.bodies(types))
        except pa.ArrowInvalid:  # A later cell is no plain number.
            raw.decimal, bodies = None, list(file.bodies({}))
    names = file.names
    del file  # so that the bytes are gone before the cells are held twice
    raw.cells = header.under_header(path, names, pd.concat(bodies), keep_empty)
    return raw


def delimited_parts(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Every row, a piece of the file at a time. The first says which columns are blank."""
    with _parsing(path):
        file, used = _Delimited(path, TextFile(path, True), options, True), None
        for body in file.bodies({}):
            if len(cells := header.named_rows(file.names, body, True)):
                used = used or header.used_columns(file.names, cells)
                yield replace(file.raw, cells=cells.loc[:, used])
    if used is None:
        raise header.no_rows(path)


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(
            f"{path} is not a readable table ({str(error)[:200]}); check its quotes, that its rows "
            f"have as many cells as the header, and that none is longer than "
            f"{LONGEST_ROW >> 20} MiB"
        ) from None


class _Delimited:
    """A text table whose encoding, separator and header are known. Its rows come in pieces."""

    def __init__(
        self, path: Path, blocks: Iterable[bytes], options: ReadOptions, keep_empty: bool
    ) -> None:
        self._path, self._blocks, self._keep_empty = path, blocks, keep_empty
        self.raw = raw = RawTable()
        self._encoding = find_encoding(path, blocks, options, raw)
        lines, top = 0, list[str]()
        for block in self._lines():  # to its end, where the encoding may yet fail
            top += islice(io.TextIOWrapper(io.BytesIO(block), "utf-8"), HEAD - len(top))
            lines += most(block, b"\r\n")
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
        raw.delimiter = self._delimiter = _delimiter(top, options)
        self.head = _rows(top, self._delimiter)
        self.start = header.header_line(path, self.head, options.label_in_file)
        self.names = self.head[self.start]
        self._check_lines(lines)
        raw.note_title(self.head, self.start)
        widths = Counter(len(row) for row in self.head.values() if len(row) >= extent(self.names))
        self._columns = [str(n) for n in range(widths.most_common(1)[0][0])]
        self._block = min(max(_BLOCK, 2 * sum(map(len, top))), LONGEST_ROW)
        self._ragged = 0

    def bodies(self, types: dict[str, pa.DataType]) -> Iterator[pd.DataFrame]:
        """The rows below the header, each under the number of its last line."""
        line, self._ragged, pieces = self.start, 0, self._pieces()
        if (piece := next(pieces, None)) is None:
            raise header.no_rows(self._path)
        while piece is not None:
            following = next(pieces, None)
            body, last = self._body(piece, line, types)
            header.refuse_overhang(self._path, self.names, body)
            if self._keep_empty:
                body = _without_blank_lines(body, piece, line, at_end=following is None)
            yield body
            piece, line = following, last

    def _lines(self) -> Iterator[bytes]:
        return whole_lines(as_utf8(self._path, self._blocks, self._encoding))

    def _check_lines(self, lines: int) -> None:
        """pyarrow would fill every blank line with cells."""
        if lines * len(self.names) > _MOST_BLANKS:
            runs = (own.count(b"\r\n" * 4 if b"\r" in own else b"\n" * 4) for own in self._lines())
            if 4 * sum(runs) > lines / 2:
                raise InputError(f"{self._path} consists mostly of blank lines; remove them")
        check_extent(self._path, lines - self.start, len(self.names))

    def _pieces(self) -> Iterator[bytes]:
        """Whole rows. A line with a filled cell follows each piece but the last."""
        mark, blocks, left = re.escape(self._delimiter).encode(), self._lines(), self.start
        while left:
            first, gone = re.subn(_LINE, b"", next(blocks, b"\n"), count=left)
            left -= gone
        # pyarrow takes a quote that follows a space for a part of the cell.
        spaced = re.compile(b'(%b) +(?="[^"]|""[\r\n%b])' % (mark, mark))

        def end(content: bytes) -> int:
            filled = len(content.rstrip(b' \t"\r\n'))
            if b'"' not in content:
                return max(content.rfind(b"\n", 0, filled), content.rfind(b"\r", 0, filled)) + 1
            # Beyond the longest row, a quote was never closed.
            return self._rows_end(content, filled) or len(content) * (filled > 2 * LONGEST_ROW)

        tight = (
            spaced.sub(rb"\1", own) if b'"' in own and b' "' in own else own
            for own in chain([first], blocks)
        )
        return recut(tight, end, max(_PIECE, _FOR_A_COLUMN * len(self._columns)))

    def _rows_end(self, content: bytes, stop: int) -> int:
        """Of the last whole row before `stop`. A quote opens a cell only at its start."""
        mark = re.escape(self._delimiter).encode()
        cell = rb'(?:"(?:[^"]++|"")*+"|(?!"))[^%b\r\n]*+' % mark
        rows = re.compile(rb"(?:%b(?:%b%b)*+(?:\r\n?|\n))*+" % (cell, mark, cell))
        return found.end() if (found := rows.match(content, 0, stop)) else 0

    def _parsed(
        self, piece: bytes, types: dict[str, pa.DataType], block: int
    ) -> tuple[list[pa.ChunkedArray], dict[int, str]]:
        """The columns, and by their places the rows of another width."""
        ragged: dict[int, str] = {}

        def set_aside(row: pa.csv.InvalidRow) -> str:
            ragged[row.number - 2] = row.text
            return "skip" if self._ragged + len(ragged) < _MOST_RAGGED else "error"

        table = pa.csv.read_csv(
            pa.BufferReader(b"\n" + piece),  # At the very start, a byte order mark would vanish.
            pa.csv.ReadOptions(
                use_threads=False, block_size=block, skip_rows=1, column_names=self._columns
            ),
            pa.csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=b'"' in piece,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(self._columns, pa.large_string()) | types,
                null_values=IN_ANY_CASE.to_pylist(),
                decimal_point="," if self.raw.decimal == "comma" else ".",
            ),
        )
        self._ragged += len(ragged)
        return table.columns, ragged

    def _body(
        self, piece: bytes, start: int, types: dict[str, pa.DataType]
    ) -> tuple[pd.DataFrame, int]:
        """The rows of a piece that follows line `start`, and its last line."""
        path, names, columns = self._path, self.names, self._columns
        try:
            parsed, ragged = self._parsed(piece, types, self._block)
        except pa.ArrowInvalid:  # A row may outgrow the block.
            if b'"' in piece and not self._rows_end(piece + b"\n", len(piece) + 1):
                raise _unclosed(path, start + 1) from None
            parsed, ragged = self._parsed(piece, types, LONGEST_ROW)
        lines = _last_lines(path, piece, self._delimiter, start, parsed, ragged)
        if any((pc.max(pc.abs(parsed[int(n)])).as_py() or 0) >= LONGEST_NUMBER for n in types):
            raise pa.ArrowInvalid("a float would round a long code")
        cells = (
            own.to_numpy().astype(float, copy=False)
            if name in types
            else pd.array(pc.utf8_trim_whitespace(own), TEXT)
            for name, own in zip(columns, parsed, strict=True)
        )
        body = pd.DataFrame(dict(enumerate(cells)), np.delete(lines, list(ragged)), copy=False)
        fitted = {}
        for number, text in ragged.items():
            [row] = _rows([text], self._delimiter).values()
            if extent(row) <= extent(names) <= len(row) and any(row):
                fitted[lines[number]] = (row + [""] * len(columns))[: len(columns)]
            elif any(row) and not row[0].startswith("#" if extent(row) == 1 else "# "):
                raise header.misfit(path, lines[number], len(row), names)
        if fitted and types:
            raise pa.ArrowInvalid("some rows have other separators at their ends")
        if fitted:
            body = pd.concat([body, pd.DataFrame.from_dict(fitted, "index", TEXT)]).sort_index()
        return body, int(lines[-1])


def _rows(lines: list[str], delimiter: str) -> dict[int, Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return {reader.line_num: [cell.strip() for cell in row] for row in reader}  # noqa: B035


def _delimiter(top: list[str], options: ReadOptions) -> str:
    """The one that gives the most lines one width. A lone column of text has none."""

    def regularity(delimiter: str) -> int:
        widths = Counter(map(len, _rows(top, delimiter).values()))
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max("\t;|,", key=regularity)  # On a tie the comma loses, as it may be a decimal mark.
    rows = [row for row in _rows(top, best).values() if any(row)]
    if rows and len(rows[0]) == 1:
        named = fold(rows[0][0]) in options.either_name([*options.keep, *(options.text or ())])
        labelled = any(fold(options.label_in_file) in map(fold, row) for row in rows[1:])
        if (named or regularity(best) < len(rows) / 2) and not (labelled and regularity(best)):
            return NO_DELIMITER
    return best


def _plain_numbers(
    head: dict[int, Row], start: int, options: ReadOptions
) -> tuple[dict[str, pa.DataType], Mark | None]:
    """The columns that start as plain numbers, by place, and the decimal mark that they show.

    pyarrow converts these as it parses, which is several times quicker than going through text.
    """
    listed = [*options.categorical, *options.dates, *(options.text or ()), options.label or "label"]
    as_text = options.either_name([*listed, *options.recode, *options.before.value_labels])
    rows = [head[n] for n in head if n > start and any(head[n])]
    columns = {
        str(n): [row[n] for row in rows if n < len(row) and row[n].lower() not in MISSING]
        for n, name in enumerate(head[start])
        # The first may hold a comment or 'Total'.
        if n and name and fold(name) not in as_text and not ID_NAME.fullmatch(name)
    }
    # Cells such as 2.1 and 2.10 may be two codes.
    columns = {n: cells for n, cells in columns.items() if not _has_twins(cells)}
    for mark in [options.decimal] if options.decimal else list(_PLAIN):
        plain = [n for n, cells in columns.items() if all(map(_PLAIN[mark].fullmatch, cells))]
        telling = (cell for n in plain for cell in columns[n] if not _EITHER.fullmatch(cell))
        if options.decimal or len(list(islice(telling, HEAD // 2))) == HEAD // 2:
            return dict.fromkeys(plain, pa.float64()), mark
    whole = [n for n, cells in columns.items() if all(map(_WHOLE.fullmatch, cells))]
    return dict.fromkeys(whole, pa.int64()), None


def _has_twins(cells: list[str]) -> bool:
    padded = {cell.rstrip("0") for cell in cells if cell[-1] == "0" and re.fullmatch(ZEROS, cell)}
    return not padded.isdisjoint(cells)


def _last_lines(
    path: Path,
    content: bytes,
    delimiter: str,
    start: int,
    parsed: list[pa.ChunkedArray],
    ragged: dict[int, str],
) -> np.ndarray:
    """The line on which each row ends, whether pyarrow took it or found it ragged."""
    spans = np.ones(len(parsed[0]) + len(ragged), int)
    if b'"' in content:
        texts = [column for column in parsed if column.type == pa.large_string()]
        end = r"\r\n?|\n"
        lone = content.count(b"\r") > content.count(b"\r\n")
        counts = (
            pc.count_substring_regex(own, end) if lone else pc.count_substring(own, "\n")
            for own in texts
        )
        breaks = sum(own.to_numpy() for own in counts)
        spans[np.delete(np.arange(len(spans)), list(ragged))] += breaks
        spans[list(ragged)] = [len(re.findall(end, text)) + 1 for text in ragged.values()]
    lines, long = spans.cumsum(), spans > 1
    written = content.splitlines() if long.any() else []
    for first, last in zip((lines - spans)[long], lines[long], strict=True):
        try:  # pyarrow lets a stray quote swallow the rows up to the next one.
            source = [line.decode().rstrip() for line in written[first:last]]
            next(csv.reader(source, delimiter=delimiter, strict=True))
        except csv.Error:
            raise _unclosed(path, start + first + 1) from None
    return start + lines


def _unclosed(path: Path, line: int) -> InputError:
    return InputError(f"{path}, line {line}: a quote is not closed")


def _without_blank_lines(
    body: pd.DataFrame, piece: bytes, start: int, at_end: bool
) -> pd.DataFrame:
    """A blank line is no row, except among the cells of a lone column."""
    empty, lone = header.rows_equal(body, [""] * body.shape[1]), body.shape[1] == 1
    if not empty.any() or (lone and not at_end):
        return body
    last, written = max(body.index[~empty], default=0) if lone else 0, piece.splitlines()
    blank = [n for n in body.index[empty] if n > last and not written[n - start - 1].strip(b" ")]
    return body.drop(blank)
