"""The encoding of a text table, and its bytes in UTF-8."""

import codecs
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

import chardet

from marketplace.config.reading import ReadOptions
from marketplace.data.packed import TextFile, whole_lines
from marketplace.data.rawtable import RawTable
from marketplace.errors import InputError
from marketplace.notes import note

_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
_UNICODE = ("utf-8", "utf-8-sig", *_WIDE)
# The only Latin one is the Western, since nothing in the bytes tells niño from nińo.
_CODE_PAGES = ("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp874")
_EAST_ASIAN = ("cp932", "cp949", "gb18030")
_CHANCE = 0.02  # Up to this confidence, chardet sees any script in a few Western accents.


def find_encoding(path: Path, blocks: Iterable[bytes], options: ReadOptions, raw: RawTable) -> str:
    """A file in Unicode is read as such whatever is stated, so one setting suits a market."""
    if next(iter(blocks), b"").startswith(
        (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")
    ):
        raise InputError(f"{path} is not a text file; give it the ending of its real format")
    found, stated = _guessed(blocks), options.encoding or options.before.encoding
    encoding = found if found in _UNICODE else stated or found
    try:
        b" ".decode(encoding, "ignore")
    except (LookupError, UnicodeError):
        raise InputError(f"data.encoding={stated} is no text encoding; try cp1252") from None
    if found != "ascii" and not codecs.lookup(encoding).name.startswith("utf-8"):
        raw.notes.append(note("not_utf8", encoding=encoding))
    raw.decisions |= _code_page(found, stated)
    raw.encoding = None if found in ("ascii", *_UNICODE) else encoding
    return encoding


def as_utf8(path: Path, blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Without the padding of old exports."""
    try:
        for text in codecs.iterdecode(blocks, encoding):
            yield text.encode().replace(b"\0", b"").replace(b"\x1a", b"")
    except UnicodeError:
        raise InputError(
            f"{path} is not text in the expected encoding; save it as UTF-8, or name its "
            "encoding, as in data.encoding=cp1250"
        ) from None


def code_page_without(path: Path, options: ReadOptions, lines: Container[int]) -> dict[str, str]:
    """The decision on the encoding, as it would fall if the file lacked these lines."""
    numbered = enumerate(b"".join(TextFile(path, False)).splitlines(keepends=True), 1)
    kept = b"".join(line for number, line in numbered if number not in lines)
    return _code_page(_guessed([kept]), options.encoding)


def _code_page(found: str, stated: str | None) -> dict[str, str]:
    return {} if found in ("ascii", *_UNICODE) else {"the code page": stated or found}


def _guessed(blocks: Iterable[bytes]) -> str:
    """From the first block, the first that is not ASCII, and the first that is not UTF-8."""
    if b"\0" in (start := next(iter(blocks), b"")) and (found := _guess(start)) in _WIDE:
        return found
    telling: dict[int, bytes] = {}
    for block in whole_lines(blocks):
        kind = 0 if block.isascii() else 1 + (block.decode(errors="ignore").encode() != block)
        if kind > max(telling, default=-1):
            telling[kind] = block
    return _guess(b"".join(telling.values()))


def _guess(content: bytes) -> str:
    guess = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=("ascii", *_UNICODE, *_CODE_PAGES, *_EAST_ASIAN),
        compat_names=False,
    )
    return (guess["encoding"] or "utf-8") if guess["confidence"] >= _CHANCE else "cp1252"
