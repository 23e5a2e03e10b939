"""Numbers as people write them. Where a file could mean two things, it is refused."""

import re
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marketplace.config.settings import ReadOptions
from marketplace.data.rawtable import RawTable
from marketplace.errors import InputError
from marketplace.notes import note

MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "?", "-", "--", ".", "\u2013", "\u2014", "<na>")
IN_ANY_CASE = pa.array(
    {"".join(cell) for code in MISSING for cell in product(*zip(code, code.upper(), strict=True))},
    pa.large_string(),
)
_CURRENCY = "[$€£¥]"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_NOTATIONS = {
    "point": rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:,\d\d\d?)*,\d\d\d|\d+)(?:\.\d*)?|\.\d+){_EXPONENT}%?",
    "comma": rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:\.\d\d\d)+|\d+)(?:,\d*)?|,\d+){_EXPONENT}%?",
}
_THOUSANDS = {"point": ",", "comma": "."}
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
# In one group, since the fullmatch of pandas 2 anchors only the outer alternatives.
ANY = f"(?:{_NOTATIONS['point']}|{_NOTATIONS['comma']}|(?i:[-+]?inf(?:inity)?))"
_SET_DECIMAL = "set data.decimal=point or data.decimal=comma"


def looks_numeric(cell: str) -> bool:
    return re.fullmatch(ANY, cell) is not None


def without_marks(value: float) -> str:
    """As in 1234e-3, which means the same whatever the decimal mark is."""
    sign, digits, exponent = Decimal(repr(value)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def is_missing(cells: pd.Series, options: ReadOptions, usual: bool = True) -> np.ndarray:
    """Whether each cell is empty, one of the `usual` codes, or one that data.missing names."""
    codes = options.missing or []
    values = pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce").dropna()
    if cells.dtype.kind in "iuf":
        stored = values.to_numpy(cells.dtype if cells.dtype == np.float32 else float)
        return (cells.isna() | cells.isin(stored)).to_numpy(bool)
    found = np.array(pc.is_in(pa.array(cells), IN_ANY_CASE) if usual else cells == "", bool)
    if codes:
        found |= cells.str.lower().isin([code.strip().lower() for code in codes]).to_numpy()
    return found


def is_code(values: pd.Series, options: ReadOptions) -> np.ndarray:
    """As `is_missing`, for a column of text in which numbers match the codes by value."""
    found = is_missing(values, options, usual=options.missing != [])
    if options.missing and values.dtype.kind not in "iuf":
        parsed = pd.to_numeric(values, errors="coerce")
        found = found | (parsed.notna().to_numpy() & is_missing(parsed, options))
    return found


def ascii_digits(cells: pd.Series) -> pd.Series:
    """With the digits of any script, such as full-width or Arabic ones, written as 0 to 9."""
    other = cells.str.contains("[^ -~]")
    written = cells[other].str.replace(_OTHER_DIGIT, lambda digit: str(int(digit[0])), regex=True)
    return cells.mask(other, written)


def tidy(cells: pd.Series) -> pd.Series:
    """Without currency signs, spaces and apostrophes between thousands, or unusual minus signs."""
    cells = ascii_digits(cells)
    cells = cells.str.replace("\u2212", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    cells = cells.str.replace(f"[ \u00a0]?{_CURRENCY}[ \u00a0]?|^'", "", regex=True)
    cells = cells.str.replace("[ \u00a0\u202f\u2009'\u2019](\\d\\d\\d)", r"\1", regex=True)
    return cells.str.replace("[ \u00a0]%$", "%", regex=True).str.replace(
        r"^([\d.,]+)-$", r"-\1", regex=True
    )


@dataclass(frozen=True)
class Numbers:
    """A column's filled cells, and their values under each decimal mark that fits them all."""

    cells: pd.Series
    readings: dict[str, np.ndarray]

    @classmethod
    def of(cls, cells: pd.Series, tidied: bool = False) -> "Numbers":
        plain = cells.str.removesuffix("%") if tidied else cells
        scale = np.where(cells.str.endswith("%"), 100, 1) if tidied else 1
        readings = {}
        for mark in _NOTATIONS:
            # A look at the first cells mostly spares a pass over a long column.
            if _floats(plain.iloc[:20], mark) is not None:
                readings[mark] = _floats(plain, mark)
        return cls(cells, {mark: own / scale for mark, own in readings.items() if own is not None})

    @property
    def ambiguous(self) -> bool:
        both = self.readings
        return len(both) == 2 and not np.array_equal(both["point"], both["comma"])

    def example(self, name: str, unfit_for: str | None) -> str:
        """The first cell that a decimal mark does not fit, or else the first with any mark."""
        text = self.cells.str
        line = (
            ~text.fullmatch(_NOTATIONS[unfit_for]) if unfit_for else text.contains("[.,]")
        ).idxmax()
        return f"'{self.cells[line]}' (line {line}, column '{name}')"


def _floats(cells: pd.Series, mark: str) -> np.ndarray | None:
    """pyarrow reads the cells, once the thousands marks are known to be in their places."""
    text = pa.array(cells)
    if len(grouped := text.filter(pc.match_substring(text, _THOUSANDS[mark]))):
        if not pc.all(pc.match_substring_regex(grouped, f"^(?:{_NOTATIONS[mark]})$")).as_py():
            return None
        text = pc.replace_substring(text, _THOUSANDS[mark], "")
    text = pc.replace_substring(text, ",", ".") if mark == "comma" else text
    try:
        return np.asarray(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def numbers_in(path: Path, raw: RawTable, name: str, options: ReadOptions) -> Numbers | None:
    """None for a column of text. A few words among numbers are more likely slips, and refused."""
    missing = is_missing(raw.cells[name], options)
    cells = raw.cells[name][~missing] if missing.any() else raw.cells[name]
    if (found := Numbers.of(cells)).readings:
        return found
    codes, distinct = pd.factorize(cells)
    written, counts = pd.Series(distinct), np.bincount(codes)
    tidied, lower = tidy(written), written.str.lower()
    valid = tidied.str.fullmatch(ANY).to_numpy()
    odd = ~valid & (lower != "none").to_numpy()  # "None" is a category among words, but not here.
    if not odd.any():
        return Numbers.of(tidied.take(codes).set_axis(cells.index)[valid[codes]], tidied=True)
    if lower.isin(["true", "false", "0", "1"]).all():
        return Numbers(
            cells, dict.fromkeys(_NOTATIONS, lower.isin(["true", "1"]).to_numpy(float)[codes])
        )
    lettered = counts[odd & written.str.match(r"\pL.*\d").to_numpy()].sum()  # as in V57 or PC 175
    if counts[valid].sum() <= len(cells) / 2 or lettered >= max(3, len(cells) / 50):
        if counts[valid].sum() > len(cells) / 2:
            raw.notes.append(note("numbers_and_codes", columns=[name]))
        return None
    line = cells.index[odd[codes]][0]
    raise InputError(
        f"{path}, line {line}: '{cells[line][:80]}' in the numeric column '{name}'; correct or "
        f"empty the cell, list it in data.missing, or set data.categorical=[{name}]"
    )


def decimal_mark(path: Path, raw: RawTable, columns: dict[str, Numbers], stated: str | None) -> str:
    """The one mark that fits all of a file's numbers."""
    known = stated or raw.decimal
    unfit = {
        mark: next((name for name, own in columns.items() if mark not in own.readings), None)
        for mark in ([known] if known else _NOTATIONS)
    }
    fitting = [mark for mark, name in unfit.items() if name is None]
    if not fitting:
        cells = " and ".join(columns[n].example(n, mark) for mark, n in unfit.items() if n)
        if stated:
            raise InputError(f"{path}: {cells} has no decimal {stated}; check data.decimal")
        raise InputError(f"{path} mixes decimal marks: {cells}; use one")
    if stated:
        return stated
    doubtful = raw.delimiter == ";" or fitting == ["comma"]
    unclear = [
        name
        for name, own in columns.items()
        if own.ambiguous and (doubtful or own.cells.str.contains(",").any())
    ]
    if len(fitting) == 2 and unclear:
        line = columns[unclear[0]].example(unclear[0], None)
        raise InputError(f"{path}: {line} could have a decimal or a thousands mark; {_SET_DECIMAL}")
    if len(fitting) == 1 and not known:
        _check_support(path, raw, columns, fitting[0])
    if unclear:
        raw.notes.append(note("decimal_of_other_columns", columns=unclear[:1], mark=fitting[0]))
    return fitting[0]


def _check_support(path: Path, raw: RawTable, columns: dict[str, Numbers], mark: str) -> None:
    """Refuse a mark that a stray cell suggests, if it makes many others a thousand times larger."""
    thousands = re.escape(_THOUSANDS[mark])
    hinging, telling = pd.Index([], int), pd.Index([], int)
    for own in columns.values():
        grouped = own.cells[own.cells.str.contains(_THOUSANDS[mark], regex=False)]
        hinging = hinging.union(grouped.index[grouped.str.fullmatch(rf"[-+]?\d+{thousands}\d+%?")])
    other = "comma" if mark == "point" else "point"
    for own in columns.values() if len(hinging) else ():
        if other not in own.readings:
            telling = telling.union(own.cells.index[~own.cells.str.fullmatch(_NOTATIONS[other])])
    alone = len(telling) == 1 and mark == "comma" and raw.delimiter != ";"
    if len(hinging.difference(telling)) > (0 if alone else 20 * len(telling)):
        name = next(name for name, own in columns.items() if other not in own.readings)
        raise InputError(
            f"{path}: {columns[name].example(name, other)} has a decimal {mark}, but most cells "
            f"seem to have a decimal {other}; correct it, or {_SET_DECIMAL}"
        )
