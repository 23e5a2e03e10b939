"""A table's columns as numbers or as categories."""

from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.codes import code_key, label_key
from marketplace.config.reading import ReadOptions
from marketplace.data import numbers, rules
from marketplace.data.dataset import LARGEST
from marketplace.data.rawtable import TEXT, RawTable, spelled_out
from marketplace.errors import InputError
from marketplace.schema import fold

_LONGEST = 1000  # characters by which categories are told apart


def typed_columns(
    path: Path, raw: RawTable, names: list[str], as_text: set[str], options: ReadOptions
) -> dict[str, pd.Series]:
    """Each named column as floats, or as text with '' for a missing cell."""
    written, conversions = {}, rules.ruled(raw, options.convert, options)
    needed = set(map(fold, [*options.numeric, *conversions]))
    for name in names:
        if raw.cells[name].dtype.kind not in "iuf" and name not in as_text:
            written[name] = numbers.numbers_in(path, raw, name, options, fold(name) in needed)
    numeric = {name: own for name, own in written.items() if own is not None}
    mark = numbers.decimal_mark(path, raw, numeric, options)
    if mark != "point":
        raw.decisions["the decimal mark"] = mark
    typed = {}
    for name in names:
        cells = column = raw.cells[name]
        if own := numeric.pop(name, None):
            del written[name]
            column = pd.Series(own.readings[mark], own.cells.index, copy=False).reindex(cells.index)
        if name in as_text or column.dtype.kind not in "iuf":
            typed[name] = column.astype(TEXT).mask(numbers.is_code(column, options), "")
            continue
        if options.missing:
            column = column.mask(numbers.is_missing(column, options))
        typed[name] = column = column.astype(np.float64)
        if name in conversions:
            typed[name] = column = rules.converted(column, options.convert[conversions[name]])
        with raw.survey.first_fault(("vast", name)):
            if (vast := np.abs(column.to_numpy()) >= LARGEST).any():
                line = cells.index[vast.argmax()]
                raise InputError(
                    f"{path}, line {line}: '{cells[line]}' in column '{name}' is infinite or "
                    "vast; correct the cell, or list it in data.missing"
                )
    return typed


def values_of(path: Path, column: pd.Series) -> np.ndarray:
    """A typed column as numbers or categories, in the form of `TableData.values`."""
    if column.dtype.kind == "f":
        return column.to_numpy() + 0.0  # -0.0 becomes 0.0
    codes, names = pd.factorize(column)
    return spelled_out(path, str(column.name), list(map(_category, names.tolist())), codes)


def _category(cell: str) -> str:
    """1 and 1.0 are one category, but 025 and 25 are two."""
    text = fold(cell[:_LONGEST])
    return text if text.isalpha() else code_key(text)


def category_spellings(column: pd.Series) -> dict[str, str]:
    """The commonest spelling of each category."""
    return {_category(name): name for name in column.value_counts().index[::-1].tolist()}


def hashed_values(path: Path, cells: pd.Series, typed: pd.Series) -> np.ndarray | None:
    """What the fingerprint takes for a column, if not its values. Ledgers depend on every detail.

    True and False enter it as words, and codes such as 025 without their zeros if none then merge.
    """
    if cells.dtype.kind in "iuf":
        return None
    if typed.dtype.kind == "f":
        known = typed.notna()
        truths = known.any() and cells[known.idxmax()].lower() in ("true", "false")
        return values_of(path, cells.where(known, "")) if truths else None
    codes, names = pd.factorize(typed)
    own = [_category(name) for name in names.tolist()]
    bare = [label_key(name) if name.isdecimal() else name for name in own]
    return np.array(bare, str)[codes] if bare != own and len(set(bare)) == len(set(own)) else None
