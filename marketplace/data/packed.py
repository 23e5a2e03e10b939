"""The bytes of a text table, which may be packed. They are measured before they are used."""

import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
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


class TextFile:
    """Without a long run of blank lines at the end, or of empty rows unless `keep_empty`.

    Each loop over it reads the file anew, in blocks.
    """

    def __init__(self, path: Path, keep_empty: bool) -> None:
        with _unpacking(path), _opened(path) as file:
            size = _filled_size(path, file, _BLANK + _SEPARATORS * (not keep_empty))
        self._path, self._size = path, size - size % 4 + _TAIL

    def __iter__(self) -> Iterator[bytes]:
        with _unpacking(self._path), _opened(self._path) as file:
            left = self._size
            while block := file.read(min(left, _BLOCK)):
                left -= len(block)
                yield block


def recut(blocks: Iterable[bytes], end: Callable[[bytes], int], least: int = 1) -> Iterator[bytes]:
    """The same bytes, cut at the `end` that is found in each run of at least so many."""
    held, size, needed = list[bytes](), 0, least
    for block in blocks:
        held.append(block)
        if (size := size + len(block)) >= needed:
            content = b"".join(held)
            if cut := end(content):
                yield content[:cut]
            held, size, needed = [content[cut:]], size - cut, least if cut else 2 * size
    if size:
        yield b"".join(held)


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """A last carriage return waits for the line feed that may follow it."""
    return recut(blocks, lambda own: max(own.rfind(b"\n"), own.rfind(b"\r", 0, -1)) + 1)


@contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        yield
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
        ends = most(block, b"\r\n")
        if kept := len(block.rstrip(blank)):
            filled = size + kept
            check_extent(path, lines - HEAD, cells // max(lines, 1), "lines")
        size, lines, row = size + len(block), lines + ends, 0 if ends else row + len(block)
        cells += most(block, _SEPARATORS)
        check_unpacked(path, size)
        if row > LONGEST_ROW:
            raise InputError(f"{path} has a row of over {LONGEST_ROW >> 20} MiB; is it a table?")
    return filled


def most(block: bytes, marks: bytes) -> int:
    """How often the commonest of these bytes occurs. `bytes.count` is several times slower."""
    values = np.frombuffer(block, np.uint8)
    return max(int(np.count_nonzero(values == mark)) for mark in marks)
