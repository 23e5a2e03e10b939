"""Whether a column is free text or an id, and the doubts about how it was taken."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from marketplace.data.calendar import HAPPENED, SPREADSHEET_DAYS
from marketplace.data.rawtable import TEXT, RawTable
from marketplace.dictionary import MOST_CODES
from marketplace.schema import fold
from marketplace.seeds import generator

ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|id[ _.-].*|unnamed: \d+)|.*[a-z](Id|ID)")
LONGEST_NUMBER = 2**53  # Floats count exactly up to here.
ZEROS = r"(?:0\d\d+|\d+[.,]\d*[1-9]0+)"  # that a number would lose
_SAMPLE = 1000  # cells
_ADDRESS = re.compile(r"\S+://\S*|\S+@\S+")
# In scripts without spaces, a word is about two characters of Chinese or Japanese, or about five
# of Thai, Lao, Tibetan, Burmese or Khmer.
_UNSPACED_WORD = re.compile(
    "[\u3040-\u30ff\u3400-\u9fff]{2}|[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]{5}"
)


def _is_sentence(cell: str) -> bool:
    """Three words or more. Names are written in capitalised words, so those need six."""
    cell = _ADDRESS.sub(" ", cell[:300])
    if sum(map(str.isdigit, cell)) > 0.5 * sum(map(str.isalpha, cell)):
        return False
    rest, unspaced = _UNSPACED_WORD.subn("", cell)
    words = [word for word in rest.split() if any(map(str.isalpha, word))]
    name = not unspaced and all(word.istitle() for word in words)
    return unspaced + len(words) >= (6 if name else 3)


def _sentence_surplus(cells: pd.Series) -> float:
    """By how many cells a column is free text, which it is if this is above 0.

    Two cells in five must be sentences. They must also differ, since a few sentences that recur,
    such as the answers in a survey, are categories. `cells` has '' where a cell is missing.
    """
    order = generator("sentences").permutation(len(cells))
    filled = cells.iloc[order[(cells != "").to_numpy()[order]][:_SAMPLE]].tolist()
    counts = [count for cell, count in Counter(filled).items() if _is_sentence(cell)]
    varied = len(counts) - min(max(0.5 * sum(counts), 7), 100)
    return min(sum(counts) - 0.4 * len(filled), varied)


def holds_sentences(column: pd.Series) -> bool:
    return column.dtype.kind != "f" and _sentence_surplus(column) > 0


def holds_codes(cells: pd.Series, values: pd.Series) -> bool:
    """Whether reading these cells as those numbers would round a code, or make two into one."""
    if cells.dtype.kind == "f":
        return False
    if (values.abs() >= LONGEST_NUMBER).any():
        return bool(cells[values.notna()].astype(TEXT).str.fullmatch(r"\d+").all())
    if cells.dtype.kind in "iu":
        return False
    twins, spellings = _twins(cells, values)
    padded = twins.str.fullmatch(r"0\d\d+").any()
    return bool(
        padded or (len(twins) and spellings <= MOST_CODES and twins.value_counts().min() > 2)
    )


def _twins(cells: pd.Series, values: pd.Series) -> tuple[pd.Series, int]:
    """The cells whose number is also written with other zeros, and how many spellings there are."""
    if not cells.str.fullmatch(ZEROS).any():
        return cells[:0], 0
    plain = cells[cells.str.fullmatch(r"\d+(?:[.,]\d+)?")].str.replace(r"[.,]0+$", "", regex=True)
    firsts = plain.drop_duplicates()
    twins = firsts[
        values[firsts.index].dropna().duplicated(keep=False).reindex(firsts.index, fill_value=False)
    ]
    return plain[plain.isin(twins)], len(firsts)


def is_id(column: pd.Series) -> bool:
    """Whole numbers too dense to be all different by chance; or text that differs in most rows."""
    if column.dtype.kind != "f":
        return distinct_surplus(column) > 0
    return _all_different(column) and bool(np.ptp(column.to_numpy()) < len(column) ** 2 / 18 - 1)


def distinct_surplus(texts: pd.Series) -> float:
    return texts.nunique() - max(20, 0.5 * (texts != "").sum())


def _all_different(column: pd.Series) -> bool:
    """Whether the cells are whole numbers that all differ."""
    parts = column.to_numpy()[:5000], column.to_numpy()  # The first rows mostly settle it.
    faults = (len(part) - len(pd.unique(part[part == part.round()])) for part in parts)
    return len(column) >= 20 and not any(faults)


def doubt(
    raw: RawTable, name: str, typed: pd.Series | None, left_out: bool, kept: bool
) -> str | None:
    """The code of a note on how a column was taken, if it might have been meant otherwise."""
    if typed is None or left_out:
        return "id_left_out"
    if kept or typed.dtype.kind != "f":
        return None
    if (
        HAPPENED.search(fold(name))
        and typed.dropna().between(*SPREADSHEET_DAYS).all()
        and typed.any()
    ):
        return "possible_dates"
    if _all_different(typed):
        return "possible_id"
    cells = raw.cells[name].iloc[:1000]
    if name in raw.stored_categories:
        return "stored_as_categories"
    if cells.dtype.kind not in "iuf" and cells.str.fullmatch(r"0\d\d+").any():
        return "leading_zeros"
    if cells.dtype.kind not in "iuf" and len(_twins(cells, typed)[0]) > len(cells) / 10:
        return "other_zeros"
    return None
