"""A table's column of labels."""

from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.config.settings import ReadOptions
from marketplace.data import numbers
from marketplace.data.dataset import Labels
from marketplace.data.rawtable import RawTable
from marketplace.errors import InputError
from marketplace.notes import note

_NO_LABEL = ["n/a", "nan", "null", "#n/a", "?", "<na>"]  # A label may well be "-".
_LONGEST = 1000  # characters


def are_numbers(raw: RawTable, name: str, options: ReadOptions) -> bool:
    """Also where a few words stand among many quantities, so that those are refused."""
    cells = raw.cells[name]
    if cells.dtype.kind in "iuf":
        return True
    counts = cells[~numbers.is_missing(cells, options)].value_counts()
    if len(counts) > 1000 and numbers.Numbers.of(counts.index.to_series()).readings:
        return True
    words = counts[~numbers.tidy(counts.index.to_series()).str.fullmatch(numbers.ANY)].sum()
    return bool(len(counts) and (words == 0 or (words < 0.1 * counts.sum() and len(counts) > 20)))


def labels_in(
    path: Path, raw: RawTable, name: str, cells: pd.Series, options: ReadOptions
) -> tuple[Labels, pd.Index]:
    """The labels, from floats or from text, and the lines that have one."""
    cells = cells.dropna() if cells.dtype.kind == "f" else _filled(raw, cells, options)
    if cells.empty:
        raise InputError(f"{path}: column '{name}' is empty; fill it, or remove it")
    if cells.dtype.kind == "f":
        return Labels.of_numbers(cells.to_numpy()), cells.index
    if (long := cells.str.len() > _LONGEST).any():
        raise InputError(f"{path}, line {long.idxmax()}: the label has over {_LONGEST} characters")
    codes, names = pd.factorize(cells)
    if names.str.lower().isin(names.str.lower() + ".").any():
        raw.notes.append(note("labels_with_full_stop"))
    return Labels(np.array(names.tolist(), str)[codes]), cells.index


def _filled(raw: RawTable, cells: pd.Series, options: ReadOptions) -> pd.Series:
    """R writes NA for a missing label, but among codes such as EU and AS it is one of them."""
    cells = cells[~numbers.is_missing(cells, options, usual=False)]
    if options.missing == []:
        return cells
    cells = cells[~cells.str.lower().isin(_NO_LABEL)]
    if (named := cells == "NA").any():
        others = pd.Series(cells[~named].unique())
        if len(others) > 2 and others.str.fullmatch("[A-Z]{2}").all():
            raw.notes.append(note("label_na_is_class"))
            raw.decisions["the label NA"] = "a class"
        else:
            raw.notes.append(note("label_na_is_missing"))
            return cells[~named]
    return cells
