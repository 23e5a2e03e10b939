"""CSV and TSV files, which pyarrow parses into cells of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Container
from itertools import islice
from pathlib import Path

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from marketplace.config.reading import Mark, ReadOptions
from marketplace.data.forms import check_extent
from marketplace.data.header import HEAD, Row, extent, header_line, misfit, rows_equal, under_header
from marketplace.data.kinds import ID_NAME, LONGEST_NUMBER, ZEROS
from marketplace.data.numbers import IN_ANY_CASE, MISSING
from marketplace.data.packed import LONGEST_ROW, text_bytes
from marketplace.data.rawtable import NO_DELIMITER, TEXT, RawTable
from marketplace.errors import InputError
from marketplace.notes import note
from marketplace.schema import fold

_BLOCK = 1 << 20  # bytes that are parsed at once, which is quickest while they fit the cache
_MOST_BLANKS = 10_000_000  # cells of a file whose lines are mostly blank
_MOST_RAGGED = 200_000  # rows, which are parsed one by one
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# The only Latin one is the Western, since nothing in the bytes tells niño from nińo.
_CODE_PAGES = ("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp874")
_EAST_ASIAN = ("cp932", "cp949", "gb18030")
_CHANCE = 0.02  # Up to this confidence, chardet sees any script in a few Western accents.
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})")
_SIGNS: dict[Mark, str] = {"point": ".", "comma": ","}
_PLAIN = {
    mark: re.compile(rf"{_WHOLE.pattern}([{sign}]\d+)?([eE][-+]?\d+)?")
    for mark, sign in _SIGNS.items()
}
_EITHER = re.compile(r"[^.,]*|-?[1-9]\d{0,2}[.,]\d{3}")  # a number under both decimal marks


def read_delimited(path: Path, options: ReadOptions, keep_empty: bool, convert: bool) -> RawTable:
    raw = RawTable()
    content = _as_utf8(path, text_bytes(path, keep_empty), options, raw)
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    try:
        top = list(islice(io.TextIOWrapper(io.BytesIO(content), "utf-8"), HEAD))
        raw.delimiter = delimiter = _delimiter(top, options)
        head = _rows(top, delimiter)
        start = header_line(path, head, options.label_in_file)
        _check_lines(path, content, start, len(head[start]))
        if b'"' in content and b' "' in content:
            # pyarrow takes a quote that follows a space for a part of the cell.
            mark = re.escape(delimiter).encode()
            content = re.sub(b'(%b) +(?="[^"]|""[\r\n%b])' % (mark, mark), rb"\1", content)
        types, raw.decimal = _plain_numbers(head, start, options) if convert else ({}, None)
        try:
            body = _body(
                path, content, head, start, raw, types, max(_BLOCK, 2 * sum(map(len, top)))
            )
        except pa.ArrowInvalid:  # A later cell is no plain number, or a row outgrows the block.
            raw.decimal = None
            body = _body(path, content, head, start, raw, {}, LONGEST_ROW)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(
            f"{path} is not a readable table ({str(error)[:200]}); check its quotes, that its rows "
            f"have as many cells as the header, and that none is longer than "
            f"{LONGEST_ROW >> 20} MiB"
        ) from None
    body = _without_blank_lines(body, content) if keep_empty else body
    raw.note_title(head, start)
    raw.cells = under_header(path, head[start], body, keep_empty)
    return raw


def _guessed(content: bytes) -> str:
    guess = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=("ascii", *_UNICODE, *_CODE_PAGES, *_EAST_ASIAN),
        compat_names=False,
    )
    return (guess["encoding"] or "utf-8") if guess["confidence"] >= _CHANCE else "cp1252"


def _code_page(found: str, stated: str | None) -> dict[str, str]:
    return {} if found in ("ascii", *_UNICODE) else {"the code page": stated or found}


def code_page_without(path: Path, options: ReadOptions, lines: Container[int]) -> dict[str, str]:
    """The decision on the encoding, as it would fall if the file lacked these lines."""
    numbered = enumerate(text_bytes(path, False).splitlines(keepends=True), 1)
    kept = b"".join(line for number, line in numbered if number not in lines)
    return _code_page(_guessed(kept), options.encoding)


def _as_utf8(path: Path, content: bytes, options: ReadOptions, raw: RawTable) -> bytes:
    """A file in Unicode is read as such whatever is stated, so one setting suits a market."""
    if content.startswith((b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is not a text file; give it the ending of its real format")
    found, stated = _guessed(content), options.encoding or options.before.encoding
    encoding = found if found in _UNICODE else stated or found
    try:
        recoded = content.decode(encoding).encode()
    except LookupError:
        raise InputError(f"data.encoding={stated} is no text encoding; try cp1252") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not text in the expected encoding; save it as UTF-8, or name its "
            "encoding, as in data.encoding=cp1250"
        ) from None
    if recoded != content and encoding != "utf-8-sig":
        raw.notes.append(note("not_utf8", encoding=encoding))
    raw.decisions |= _code_page(found, stated)
    raw.encoding = None if found in ("ascii", *_UNICODE) else encoding
    return recoded.replace(b"\0", b"").replace(b"\x1a", b"")  # the padding of old exports


def _check_lines(path: Path, content: bytes, start: int, columns: int) -> None:
    """pyarrow would fill every blank line with cells."""
    lines = content.count(b"\n") or content.count(b"\r")
    end = b"\r\n" if b"\r" in content else b"\n"
    if lines * columns > _MOST_BLANKS and 4 * content.count(end * 4) > lines / 2:
        raise InputError(f"{path} consists mostly of blank lines; remove them")
    check_extent(path, lines - start, columns)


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


def _body(
    path: Path,
    content: bytes,
    head: dict[int, Row],
    start: int,
    raw: RawTable,
    types: dict[str, pa.DataType],
    block: int,
) -> pd.DataFrame:
    """The rows below line `start`, each under the number of its last line."""
    names, delimiter = head[start], raw.delimiter or NO_DELIMITER
    widths = Counter(len(row) for row in head.values() if len(row) >= extent(names))
    columns = [str(n) for n in range(widths.most_common(1)[0][0])]
    ragged: dict[int, str] = {}

    def set_aside(row: pa.csv.InvalidRow) -> str:
        ragged[row.number - start - 1] = row.text
        return "skip" if len(ragged) < _MOST_RAGGED else "error"

    parsed = pa.csv.read_csv(
        pa.BufferReader(content),
        pa.csv.ReadOptions(
            use_threads=False,
            block_size=min(block, LONGEST_ROW),
            skip_rows=start,
            column_names=columns,
        ),
        pa.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(columns, pa.large_string()) | types,
            null_values=IN_ANY_CASE.to_pylist(),
            decimal_point="," if raw.decimal == "comma" else ".",
        ),
    ).columns
    lines = _last_lines(path, content, delimiter, start, parsed, ragged)
    if any((pc.max(pc.abs(parsed[int(n)])).as_py() or 0) >= LONGEST_NUMBER for n in types):
        raise pa.ArrowInvalid("a float would round a long code")
    for n, name in enumerate(columns):  # in place, so that one column at most is held twice
        parsed[n] = (
            parsed[n].to_numpy().astype(float, copy=False)
            if name in types
            else pd.array(pc.utf8_trim_whitespace(parsed[n]), TEXT)
        )
    body = pd.DataFrame(dict(enumerate(parsed)), np.delete(lines, list(ragged)), copy=False)
    fitted = {}
    for number, text in ragged.items():
        [row] = _rows([text], delimiter).values()
        if extent(row) <= extent(names) <= len(row) and any(row):
            fitted[lines[number]] = (row + [""] * len(columns))[: len(columns)]
        elif any(row) and not row[0].startswith("#" if extent(row) == 1 else "# "):
            raise misfit(path, lines[number], len(row), names)
    if fitted and types:
        raise pa.ArrowInvalid("some rows have other separators at their ends")
    if fitted:
        body = pd.concat([body, pd.DataFrame.from_dict(fitted, "index", TEXT)]).sort_index()
    return body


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
        breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in texts)
        spans[np.delete(np.arange(len(spans)), list(ragged))] += breaks
        spans[list(ragged)] = [text.count("\n") + 1 for text in ragged.values()]
    lines, long = start + spans.cumsum(), spans > 1
    written = content.splitlines() if long.any() else []
    for first, last in zip((lines - spans)[long], lines[long], strict=True):
        try:  # pyarrow lets a stray quote swallow the rows up to the next one.
            source = [line.decode().rstrip() for line in written[first:last]]
            next(csv.reader(source, delimiter=delimiter, strict=True))
        except csv.Error:
            raise InputError(f"{path}, line {first + 1}: a quote is not closed") from None
    return lines


def _without_blank_lines(body: pd.DataFrame, content: bytes) -> pd.DataFrame:
    """A blank line is no row, except among the cells of a lone column."""
    empty, written = rows_equal(body, [""] * body.shape[1]), content.splitlines()
    last = body.index[~empty].max() if body.shape[1] == 1 else 0
    return body.drop([n for n in body.index[empty] if n > last and not written[n - 1].strip(b" ")])
