"""Tells a column of sentences from one of names, codes or categories, in any script."""

import re
from collections import Counter

import pandas as pd

from marketplace.seeds import generator

_SAMPLE = 1000  # cells
_ADDRESS = re.compile(r"\S+://\S*|\S+@\S+")
# In scripts without spaces, a word is about two characters of Chinese or Japanese, or about five
# of Thai, Lao, Tibetan, Burmese or Khmer.
_UNSPACED_WORD = re.compile(
    "[\u3040-\u30ff\u3400-\u9fff]{2}|[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]{5}"
)


def is_sentence(cell: str) -> bool:
    """Three words or more. Names are written in capitalised words, so those need six."""
    cell = _ADDRESS.sub(" ", cell[:300])
    if sum(map(str.isdigit, cell)) > 0.5 * sum(map(str.isalpha, cell)):
        return False
    rest, unspaced = _UNSPACED_WORD.subn("", cell)
    words = [word for word in rest.split() if any(map(str.isalpha, word))]
    name = not unspaced and all(word.istitle() for word in words)
    return unspaced + len(words) >= (6 if name else 3)


def sentence_surplus(cells: pd.Series) -> float:
    """By how many cells a column is free text, which it is if this is above 0.

    Two cells in five must be sentences. They must also differ, since a few sentences that recur,
    such as the answers in a survey, are categories. `cells` has '' where a cell is missing.
    """
    order = generator("sentences").permutation(len(cells))
    filled = cells.iloc[order[(cells != "").to_numpy()[order]][:_SAMPLE]].tolist()
    counts = [count for cell, count in Counter(filled).items() if is_sentence(cell)]
    varied = len(counts) - min(max(0.5 * sum(counts), 7), 100)
    return min(sum(counts) - 0.4 * len(filled), varied)
