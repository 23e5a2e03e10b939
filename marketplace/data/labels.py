"""A table's column of labels."""

from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.codes import label_key
from marketplace.config.limits import MOST_CLASSES
from marketplace.config.reading import ReadOptions
from marketplace.data import numbers
from marketplace.data.dataset import Labels
from marketplace.data.rawtable import TEXT, RawTable, spelled_out
from marketplace.errors import InputError
from marketplace.notes import note
from marketplace.schema import fold

_NO_LABEL = ["n/a", "nan", "null", "?", ".", "<na>", *numbers.ERRORS]  # A label may well be "-".
_LONGEST = 1000  # characters
_CODE = r"[-+]?[0-9]{1,30}(?:[.,][0-9]{1,20}|E[0-9]{1,2})?"


def are_numbers(raw: RawTable, name: str, options: ReadOptions) -> bool:
    """Also where a few words stand among many quantities, so that those are refused."""
    cells = raw.cells[name]
    if cells.dtype.kind in "iuf" or fold(name) in map(fold, [*options.numeric, *options.convert]):
        return True
    if fold(name) in map(fold, options.categorical):
        return False
    counts = cells[~numbers.is_missing(cells, options)].value_counts()
    if counts.index.str.fullmatch(r"\d{30,}").any():
        return False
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
        return _as_written(raw, raw.cells[name].loc[cells.index], cells.to_numpy()), cells.index
    if (long := cells.str.len() > _LONGEST).any():
        raise InputError(f"{path}, line {long.idxmax()}: the label has over {_LONGEST} characters")
    codes, names = pd.factorize(cells)
    if names.str.lower().isin(names.str.lower() + ".").any():
        raw.notes.append(note("labels_with_full_stop"))
    return Labels(spelled_out(path, name, names.tolist(), codes)), cells.index


def _as_written(raw: RawTable, cells: pd.Series, values: np.ndarray) -> Labels:
    """Numbers may be the codes of classes, so each keeps its spelling if that is a plain one."""
    plain = Labels.of_numbers(values)
    if cells.dtype == float:
        return plain
    codes, distinct = pd.factorize(cells)
    firsts = np.unique(codes, return_index=True)[1]
    if short := cells.dtype.kind == "f":  # A short float was saved from 2.1, and not 2.0999999.
        written = pd.Series(distinct.to_numpy().astype(str), dtype=TEXT).str.removesuffix(".0")
    else:
        written = pd.Series(distinct, dtype=TEXT)
    kept = written.str.fullmatch(_CODE)
    meant = (
        written.where(kept, "nan").str.replace(",", ".").to_numpy(cells.dtype if short else float)
    )
    names = written.where(meant == values[firsts], plain.texts[firsts].astype(object))
    if (names == plain.texts[firsts]).all():
        return plain
    found = Labels(np.array(names.tolist(), str)[codes], values)
    if found.kind == "scattered" and names.str.fullmatch(r"(?:0\d+|\d{16,})").any():
        found.kind = "unclear"
    if len(names) > 10 * MOST_CLASSES or len(found.names) == len(plain.names):
        found.hashed = plain
    elif len(names) < len(values) / 5 and len(set(map(label_key, found.names))) < len(found.names):
        raw.notes.append(note("labels_with_other_zeros"))
    return found


def _filled(raw: RawTable, cells: pd.Series, options: ReadOptions) -> pd.Series:
    """R writes NA for a missing label, but among codes such as EU and AS it is one of them."""
    cells = cells[~numbers.is_code(cells, options, usual=False)]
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
