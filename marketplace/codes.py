"""When two spellings of a class or a category are one code.

Within a file, 0117 and 117 are two codes, and so are 2.1 and 2.10. Between files they are one,
unless some file holds both, since a spreadsheet drops such zeros.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

from marketplace.schema import fold

_NUMBER = re.compile(r"([-+]?)(\d+)(?:[.,](\d+))?")
_TRUTHS = {"false": "0", "true": "1"}


def code_key(code: str) -> str:
    """As `fold`, and 1, 1.0 and True are one code."""
    text = fold(code)
    if (found := _NUMBER.fullmatch(text)) and found[3] in (None, "0", "00"):
        return "-" * (found[1] == "-" and found[2] != "0") + found[2]
    return _TRUTHS.get(text, text)


def label_key(code: str) -> str:
    """As `code_key`, and numbers go by their value."""
    if (found := _NUMBER.fullmatch(text := code_key(code))) is None:
        return text
    return f"{Decimal(f'{found[1]}{found[2]}.{found[3] or 0}'):f}".rstrip("0").rstrip(".")


def label_order(label: str) -> tuple[int, Decimal, str]:
    """Whole numbers by value, then text."""
    key, text = label_key(label), fold(label)
    whole = key.removeprefix("-").isdecimal() and not text.isalpha()
    return (0, Decimal(key), text) if whole else (1, Decimal(), text)


def find_codes(spellings: Iterable[str], known: Sequence[str]) -> list[int]:
    """The place of each among the `known` codes, or -1. It goes by value only if that is clear."""
    written = {fold(code): place for place, code in enumerate(known)}
    exact = {code_key(code): place for place, code in enumerate(known)}
    by_value: dict[str, int] = {}
    for key, place in exact.items():
        by_value[label_key(key)] = -1 if label_key(key) in by_value else place
    return [
        written.get(fold(own), exact.get(code_key(own), by_value.get(label_key(own), -1)))
        for own in spellings
    ]


def agreed_codes(parties: Sequence[Sequence[str]]) -> list[str]:
    """Every party's codes once, as the first party that has each spells it."""
    counts = (Counter(map(label_key, set(map(code_key, own)))) for own in parties)
    apart = {key for own in counts for key, count in own.items() if count > 1}
    found: dict[str, str] = {}
    for code in (code for own in parties for code in own):
        found.setdefault(code_key(code) if label_key(code) in apart else label_key(code), code)
    return list(found.values())
