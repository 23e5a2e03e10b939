"""Numbers as people write them. Where a file could mean two things, it is refused."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.errors import InputError

MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "?", "-", "--", ".", "\u2013", "\u2014", "<na>")
_CURRENCY = "[$€£¥]"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_NOTATIONS = {
    "point": rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:,\d\d\d?)*,\d\d\d|\d+)(?:\.\d*)?|\.\d+){_EXPONENT}%?",
    "comma": rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:\.\d\d\d)+|\d+)(?:,\d*)?|,\d+){_EXPONENT}%?",
}
_ANY = "|".join(_NOTATIONS.values())


def looks_numeric(cell: str) -> bool:
    return re.fullmatch(_ANY, cell) is not None


def is_missing(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin(MISSING)


def tidy(cells: pd.Series) -> pd.Series:
    """Without currency signs, spaces and apostrophes between thousands, or unusual minus signs."""
    if not cells.str.contains(r"[^-+.,\deE]|-$").any():
        return cells
    cells = cells.str.replace("\u2212", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    cells = cells.str.replace(f"[ \u00a0]?{_CURRENCY}[ \u00a0]?|^'", "", regex=True)
    cells = cells.str.replace("[ \u00a0\u202f\u2009'\u2019](\\d\\d\\d)", r"\1", regex=True)
    return cells.str.replace("[ \u00a0]%$", "%", regex=True).str.replace(
        r"^([\d.,]+)-$", r"-\1", regex=True
    )


def numeric_cells(path: Path, name: str, cells: pd.Series) -> pd.Series | None:
    """The column's tidied cells without the missing ones, or None if it is not numeric."""
    cells = cells[~is_missing(cells)]
    tidied = tidy(cells)
    valid = tidied.str.fullmatch(_ANY)
    if valid.all():
        return tidied
    odd = cells[~valid]
    if valid.mean() <= 0.5 and not odd.str.lower().isin(["none", "inf", "-inf"]).all():
        return None
    if (odd.str.lower() == "none").all():  # a category in a column of words, but not here
        return tidied[valid]
    raise InputError(
        f"{path}, line {odd.index[0]}: '{odd.iloc[0]}' in the numeric column '{name}'; correct or "
        f"empty the cell, or set data.categorical=[{name}]"
    )


def notation(path: Path, columns: dict[str, pd.Series], delimiter: str | None) -> str:
    """The file's decimal mark, from the cells that only one reading fits."""
    evidence: dict[str, str] = {}
    unclear = None
    for name, cells in columns.items():
        point, comma = (cells.str.fullmatch(pattern) for pattern in _NOTATIONS.values())
        marked = cells.str.contains("[.,]")
        for mark, found in (("point", point & ~comma), ("comma", comma & ~point), ("", marked)):
            if found.any():
                line = found.idxmax()
                where = f"'{cells[line]}' (line {line}, column '{name}')"
                if mark:
                    evidence.setdefault(mark, where)
                elif delimiter == ";" or cells.str.contains(",").any():
                    unclear = unclear or where
    if len(evidence) == 2:
        raise InputError(f"{path} mixes decimal marks: {' and '.join(evidence.values())}; use one")
    if not evidence and unclear:
        raise InputError(
            f"{path}: {unclear} could have a decimal mark or a thousands mark; "
            "set data.decimal=point or data.decimal=comma"
        )
    return next(iter(evidence), "point")


def parse(path: Path, name: str, cells: pd.Series, mark: str) -> pd.Series:
    if not (fits := cells.str.fullmatch(_NOTATIONS[mark])).all():
        line = fits.idxmin()
        raise InputError(
            f"{path}, line {line}: '{cells[line]}' in column '{name}' is not a number with a "
            f"decimal {mark}; check data.decimal"
        )
    plain = cells.str.replace("," if mark == "point" else ".", "").str.replace(",", ".")
    values = plain.str.rstrip("%").to_numpy(dtype=object).astype(np.float64)
    return pd.Series(values / np.where(plain.str.endswith("%"), 100, 1), index=cells.index)
