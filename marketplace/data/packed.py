"""The bytes of a text table, which may be packed. They are measured before they are held."""

import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from marketplace.data.forms import TEXT_SUFFIXES, check_extent, check_unpacked
from marketplace.data.header import HEAD
from marketplace.errors import InputError, some

LONGEST_ROW = 16 << 20  # bytes
_BLOCK = 1 << 20
_BLANK = b"\r\n \0"
_SEPARATORS = b",;\t|"
_TAIL = 1 << 17  # blank bytes that are kept, which hold the rest of the widest row
_DAMAGE = (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError)


def text_bytes(path: Path, keep_empty: bool) -> bytes:
    """Without a long run of blank lines at the end, or of empty rows unless `keep_empty`."""
    try:
        with _opened(path) as file:
            size = _filled_size(path, file, _BLANK + _SEPARATORS * (not keep_empty))
            file.seek(0)
            return file.read(size - size % 4 + _TAIL)
    except (*_DAMAGE, UnicodeError) as error:
        form = "zip" if path.suffix.lower() == ".zip" else "gzip"
        raise InputError(f"{path} is not a readable {form} file: {error}") from None


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(_member(path, archive)) as member:
            yield member
    else:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file


def _member(path: Path, archive: zipfile.ZipFile) -> str:
    """macOS adds a hidden twin of each file, and people add a README."""
    files = [own.filename for own in archive.infolist() if not own.is_dir()]
    files = [name for name in files if not PurePosixPath(name).name.startswith(".")]
    tables = [name for name in files if name.lower().endswith(TEXT_SUFFIXES)]
    tables = [name for name in tables if not name.lower().endswith(".txt")] or tables
    if len(tables) != 1:
        raise InputError(
            f"{path} must hold one csv file, and holds {some(files) or 'none'}; unpack it"
        )
    return tables[0]


def _filled_size(path: Path, file: IO[bytes] | gzip.GzipFile, blank: bytes) -> int:
    size = filled = lines = cells = row = 0
    while block := file.read(_BLOCK):
        ends = _most(block, b"\r\n")
        if kept := len(block.rstrip(blank)):
            filled = size + kept
            check_extent(path, lines - HEAD, cells // max(lines, 1), "lines")
        size, lines, row = size + len(block), lines + ends, 0 if ends else row + len(block)
        cells += _most(block, _SEPARATORS)
        check_unpacked(path, size)
        if row > LONGEST_ROW:
            raise InputError(f"{path} has a row of over {LONGEST_ROW >> 20} MiB; is it a table?")
    return filled


def _most(block: bytes, marks: bytes) -> int:
    """How often the commonest of these bytes occurs. `bytes.count` is several times slower."""
    values = np.frombuffer(block, np.uint8)
    return max(int(np.count_nonzero(values == mark)) for mark in marks)
