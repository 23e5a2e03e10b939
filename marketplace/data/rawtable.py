"""From a file as people save it to a grid of cells under a header."""

import codecs
import csv
import gzip
import io
import itertools
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

from marketplace.config.settings import ReadOptions
from marketplace.data.dataset import MAX_COLUMNS, MAX_FILE_BYTES
from marketplace.data.numbers import looks_numeric
from marketplace.errors import InputError
from marketplace.schema import fold

_HEAD = 100  # lines in which the header is looked for


@dataclass(frozen=True)
class RawTable:
    """Cells under their column names, indexed by line number. Text cells are stripped."""

    cells: pd.DataFrame
    delimiter: str | None = None
    from_file: bool = True  # A data frame in memory has no row of totals.


def read_raw_table(path: Path, options: ReadOptions, keep_empty: bool = False) -> RawTable:
    """`keep_empty` keeps the rows whose cells are all empty. A blank line is never a row."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return RawTable(_parquet(path) if keep_empty else _parquet(path).dropna(how="all"))
    lines, delimiter = (_sheet(path, options), None) if suffix == ".xlsx" else _delimited(path)
    cells = _under_header(path, lines, options, strict=delimiter is not None)
    if keep_empty:
        filled = [n for n, row in lines.items() if "".join(row).strip()]
        header = max(n for n in filled if n < cells.index[0])
        whole = [n for n, row in lines.items() if n > header and len(row) >= cells.shape[1]]
        cells = cells.reindex(sorted({*cells.index, *(set(whole) - set(filled))}), fill_value="")
    return RawTable(cells, delimiter)


def _unzipped(path: Path) -> bytes:
    try:
        with gzip.open(path) as file:
            content = bytearray()
            while len(content) <= MAX_FILE_BYTES and (piece := file.read(1 << 24)):
                content += piece
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a readable gzip file: {error}") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} unpacks to over {MAX_FILE_BYTES >> 30} GiB; use a sample")
    return bytes(content)


def _decode(path: Path) -> str:
    raw = _unzipped(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    if raw.startswith((b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is not a text file; give it the ending of its real format")
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif raw[:200].count(0) > len(raw[:200]) / 4:
        encodings = ["utf-16-le" if raw[1:200:2].count(0) > raw[:200:2].count(0) else "utf-16-be"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        # Western text has few letters beyond ASCII in a row. Runs of them mean another script.
        runs = itertools.groupby(text[:100_000], str.isascii)
        if encoding == "cp1252" and any(not plain and len(list(r)) > 3 for plain, r in runs):
            break
        return text
    if (guess := from_bytes(raw).best()) is None:
        raise InputError(f"{path} is not text in a known encoding; save it as UTF-8")
    return str(guess)


def _delimited(path: Path) -> tuple[dict[int, list[str]], str]:
    text = _decode(path).rstrip("\x1a\x00")

    def rows(delimiter: str) -> "csv._reader":  # type: ignore[name-defined]
        source = io.StringIO(text, newline=None)
        return csv.reader(source, delimiter=delimiter, skipinitialspace=True)

    def regularity(delimiter: str) -> int:
        """How many of the first lines have the commonest width above 1."""
        widths = Counter(len(row) for row in itertools.islice(rows(delimiter), _HEAD))
        return max((count for width, count in widths.items() if width > 1), default=0)

    try:
        # On a tie the comma loses: it may be a decimal mark, which the others never are.
        delimiter = max("\t;|,", key=regularity)
        if not regularity(delimiter):
            delimiter = ";"
        reader, lines = rows(delimiter), {}
        for row in reader:
            lines[reader.line_num] = row
        return lines, delimiter
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table ({error}); check its quotes") from None


def _sheet(path: Path, options: ReadOptions) -> dict[int, list[str]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_FILE_BYTES >> 30} GiB; use Parquet")
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False)
    except (zipfile.BadZipFile, ValueError, KeyError, OSError, SyntaxError) as error:
        raise InputError(f"{path} is not a readable xlsx file: {error}") from None
    if options.sheet is not None:
        found = [name for name in sheets if fold(name) == fold(options.sheet)]
    else:
        found = [name for name, sheet in sheets.items() if len(sheet) > 1]
        label = fold(options.label or "label")
        labelled = [n for n in found if label in map(fold, map(str, sheets[n][:_HEAD].values.flat))]
        found = labelled or [name for name in found if sheets[name].shape[1] > 1] or found
    if all(len(sheet) < 2 for sheet in sheets.values()):
        raise InputError(f"{path} has no rows under a header")
    if len(found) != 1:
        raise InputError(f"{path} has the sheets {list(sheets)}; name the table's with data.sheet=")
    return {n + 1: [str(cell) for cell in row] for n, row in enumerate(sheets[found[0]].values)}


def _parquet(path: Path) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        _check_names(path, file.schema_arrow.names)
        if file.metadata.num_rows * file.metadata.num_columns * 8 > 4 * MAX_FILE_BYTES:
            raise InputError(f"{path} has over two billion cells; use a sample")
        if nested := [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]:
            raise InputError(f"{path}: column '{nested[0]}' holds lists; give each value a column")
        frame = file.read().to_pandas(ignore_metadata=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    frame = frame.loc[:, [not name.startswith("__index_level_") for name in frame.columns]]
    frame.columns, frame.index = [name.strip() for name in frame.columns], frame.index + 1
    for name in frame.columns:
        if frame[name].dtype.kind not in "iuf":
            text = frame[name].astype(object).where(frame[name].notna(), "").astype(str)
            frame[name] = text.str.strip()
    return frame


def _under_header(
    path: Path, lines: dict[int, list[str]], options: ReadOptions, strict: bool = False
) -> pd.DataFrame:
    lines = {n: row for n, row in lines.items() if any(cell.strip() for cell in row)}
    if len(lines) < 2:
        raise InputError(f"{path} has no rows under a header")
    start = _header_line(path, dict(itertools.islice(lines.items(), _HEAD)), options)
    names = [cell.strip() for cell in lines[start]]
    _check_names(path, [name for name in names if name])
    named = max(n for n, name in enumerate(names) if name) + 1
    body = {n: row for n, row in lines.items() if n > start and row != lines[start]}
    for number, row in list(body.items()):
        if named > 1 and row[0].startswith("#") and not any(row[1:]):
            del body[number]
        elif any(cell.strip() for cell in row[named:]) or (strict and len(row) < named):
            raise InputError(
                f"{path}, line {number}: {len(row)} cells under a header of {named}; "
                "remove notes and totals, and quote cells that contain the separator"
            )
    if not body:
        raise InputError(f"{path} has no rows under a header")
    frame = pd.DataFrame([row[:named] for row in body.values()], index=list(body), dtype=str)
    frame = frame.apply(lambda column: column.str.strip())
    frame.columns = [name or f"Unnamed: {n}" for n, name in enumerate(names[:named])]
    return frame.loc[:, [bool(names[n]) or (frame.iloc[:, n] != "").any() for n in range(named)]]


def _header_line(path: Path, head: dict[int, list[str]], options: ReadOptions) -> int:
    """The first wide line that names the label; failing that, the first wide line."""
    filled = {number: sum(bool(cell.strip()) for cell in row) for number, row in head.items()}
    widest = max(filled.values())
    wide = [
        number
        for number, count in filled.items()
        if count >= max(widest - 1, min(widest, 2)) and not head[number][0].startswith("# ")
    ] or list(filled)
    label = fold(options.label or "label")
    for number in wide:
        if label in map(fold, head[number]):
            return number
    for number in wide[:3]:
        cells = [cell.strip() for cell in head[number] if cell.strip()]
        if cells == [str(n) for n in range(len(cells))] or not any(map(looks_numeric, cells)):
            return number
    if not all(looks_numeric(cell.strip()) for cell in head[wide[0]][:2]):
        return wide[0]
    raise InputError(f"{path}, line {wide[0]}: numbers where column names belong; add a header row")


def _check_names(path: Path, names: list[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS} columns; save such data as npz")
    if twice := [name for name, count in Counter(map(fold, names)).items() if count > 1]:
        raise InputError(f"{path} has two columns named '{twice[0]}'; rename one")
