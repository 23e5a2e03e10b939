"""Features of free text. Stored models depend on every detail here."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from marketplace.data.sentence_encoder import load_sentence_encoder
from marketplace.schema import TEXT_LENGTH, Text, fold

_MOST_CHARACTERS = 20_000  # of a cell; the rest is not read
_LONGEST_WORD = 20  # A longer run is a phrase without spaces, of which only pieces recur.
_PIECE, _WIDE_PIECE = 4, 2  # characters


def text_features(cells: Sequence[str], text: Text) -> np.ndarray:
    """Float32 (n, width). A row has the length `TEXT_LENGTH`, or is zero for an empty cell."""
    if not len(cells):
        return np.zeros((0, text.width), dtype=np.float32)
    cells = [cell[:_MOST_CHARACTERS] for cell in cells]
    if text.encoder is None:
        return _hashed(cells, text.width) * np.float32(TEXT_LENGTH)
    return load_sentence_encoder(text.encoder, text.digest).encode(cells) * np.float32(TEXT_LENGTH)


def _hashed(cells: Sequence[str], width: int) -> np.ndarray:
    """Words and pieces of words count equally. Pieces see through endings and misspellings."""
    from sklearn.feature_extraction import FeatureHasher  # scikit-learn is slow to load.
    from sklearn.preprocessing import normalize

    hasher = FeatureHasher(width, input_type="string", dtype=np.float32)
    folded, parts = [fold(cell) for cell in cells], []
    for terms in (_words, _pieces):
        counts = hasher.transform(map(terms, folded))
        counts.data = np.sign(counts.data) * np.sqrt(np.abs(counts.data))
        parts.append(normalize(counts))
    return normalize(sum(parts)).toarray()


def _words(text: str) -> list[str]:
    """A punctuation mark, a symbol and a wide character, such as a Chinese one, each is a word."""
    runs = "".join(f" {c} " if _stands_alone(c) else c for c in text).split()
    return [run for run in runs if len(run) <= _LONGEST_WORD]


def _pieces(text: str) -> Iterator[str]:
    for run in text.split():
        size, padded = _WIDE_PIECE if any(map(_wide, run)) else _PIECE, f" {run} "
        yield from (f"#{padded[n : n + size]}" for n in range(max(len(padded) - size, 0) + 1))


@cache
def _stands_alone(character: str) -> bool:
    return unicodedata.category(character)[0] in "PS" or _wide(character)


@cache
def _wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) == "W"
