"""Tells which code a string spells, as `marketplace.codes` does, by regular expressions.

ONNX has no folding of case that works without a locale, but RE2's expressions know Unicode's.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np

from marketplace.codes import code_key, label_key
from marketplace.export.graph import Value, side_by_side
from marketplace.schema import fold

SPACE = r"[\s\pZ]"
_NUMBER = re.compile(r"(-?)(\d+)(?:\.(\d+))?", re.ASCII)
_LONGEST_FORM = 4  # letters that one character stands for
_FEW = 24  # expressions, beyond which a table of the usual spellings is asked first


@cache
def _forms() -> dict[str, list[str]]:
    """By folded text, the other characters that fold to it, such as ß for ss and ² for 2."""
    found: dict[str, list[str]] = {}
    for own in map(chr, range(0x80, 0x10000)):
        if own.isprintable() and (folded := fold(own)) != own:
            found.setdefault(folded, []).append(own)
    return found


def _literal(text: str) -> str:
    return "".join(own if own.isalnum() else f"\\x{{{ord(own):x}}}" for own in text)


def _letter(own: str) -> str:
    if own == " ":
        return f"{SPACE}+"
    whole = f"[{_literal(own + ''.join(_forms().get(own, ())))}]"
    apart = unicodedata.normalize("NFD", own)
    return whole if apart == own else f"(?:{whole}|{''.join(map(_letter, apart))})"


def _folding_to(text: str) -> str:
    parts = []
    while text:
        sizes = range(min(_LONGEST_FORM, len(text)), 1, -1)
        size = next((size for size in sizes if text[:size] in _forms()), 1)
        letters = "".join(map(_letter, text[:size]))
        joined = _literal("".join(_forms()[text[:size]])) if size > 1 else ""
        parts.append(f"(?:{letters}|[{joined}])" if joined else letters)
        text = text[size:]
    return "".join(parts)


def whole_cell(pattern: str) -> str:
    return f"(?i){SPACE}*(?:{pattern}){SPACE}*"


def _sign(minus: str, whole: str) -> str:
    return "-" if minus else "[-+]?" if whole == "0" else r"\+?"


def as_written(code: str) -> str:
    """The expression for the cells that fold as this does. For 1, those are also 1.0 and +1."""
    if (number := _NUMBER.fullmatch(code_key(code))) and not number[3] and not code.isalpha():
        return rf"{_sign(number[1], number[2])}{_folding_to(number[2])}(?:[.,]00?)?"
    return _folding_to(fold(code))


def synonyms(codes: Iterable[str]) -> list[str]:
    """The codes, folded, with True beside 1 and False beside 0."""
    keys = dict.fromkeys(map(code_key, codes))
    return [*keys, *(truth for truth in ("false", "true") if code_key(truth) in keys)]


def by_value(codes: Iterable[str]) -> dict[str, str]:
    """For each number among the codes: an odd spelling of it, and the expression for all."""
    found = {}
    for number in filter(None, map(_NUMBER.fullmatch, map(label_key, codes))):
        minus, whole, part = number.groups("")
        rest = f"[.,]{part}0*" if part else "(?:[.,]0+)?"
        found[f"{minus}000{whole}.{part}000"] = f"{_sign(minus, whole + part)}0*{whole}{rest}"
    return found


def first_match(cells: Value, patterns: Mapping[str, str]) -> Value:
    """For each cell (rows, 1), the place of the first expression that fits, or else their number.

    `patterns` has each under one of the spellings that it is the first to fit.
    """

    def searched() -> Value:
        fits = [cells.matches(whole_cell(pattern)) for pattern in patterns.values()]
        ranks = side_by_side(fits).to(np.int32) * np.arange(len(fits), 0, -1)
        return (len(fits) - ranks.reduce("Max", 1)).to(np.int64)

    if len(patterns) <= _FEW:
        return searched()
    usual = {
        spelled: place
        for place, code in enumerate(patterns)
        for spelled in (code, code.upper(), code.title(), code.capitalize())
        if fold(spelled) == code
    }
    table = {"keys_strings": list(usual), "values_int64s": list(usual.values())}
    found = cells.op("LabelEncoder", dtype=np.int64, domain="ai.onnx.ml", default_int64=-1, **table)
    return cells.graph.branch(found.reduce("Min", 0, 1) < 0, searched, found)


def replaced(cells: Value, rule: Mapping[str, str]) -> Value:
    """With new strings for the cells that have one of the rule's codes."""
    if not rule:
        return cells
    new = {code_key(old): own for old, own in rule.items()}
    codes = synonyms(rule)
    place = first_match(cells, {code: as_written(code) for code in codes})
    targets = np.array([*(new[code_key(code)] for code in codes), ""], object)
    return (place < len(codes)).where(place.look_up(targets), cells)


def number(cells: Value) -> Value:
    """The value of a plain number with a decimal point, and NaN for any other cell."""
    plain = cells.matches(r" *[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)? *")
    return plain.where(cells, "NaN").to(float)
