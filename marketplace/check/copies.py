"""Digests of the rows that are too rare to recur by chance, for finding copies of them."""

import hashlib
import math
from typing import TYPE_CHECKING

import numpy as np

from marketplace.schema import Schema, fold

if TYPE_CHECKING:
    from marketplace.data.dataset import Dataset

_MOST_ROWS, _MOST_CELLS = 200_000, 20_000_000  # that are examined
_JUDGED = 64  # numeric features, from which a row's rarity is judged
# A row is rare if even one chance match among all pairs of rows would have odds below 1 to 2^10.
_MARGIN = 10
_BITS_A_CHARACTER = 0.5  # of free text, in which people repeat stock phrases


def examined(data: "Dataset", rows: np.ndarray, layout: Schema, pilot: int) -> np.ndarray:
    """Those of `rows` that are compared. Image files are slow to open, so only the pilot's are."""
    width = len(layout.columns) or math.prod(layout.shape)
    return rows[: pilot if data.resizable else min(_MOST_ROWS, max(_MOST_CELLS // width, pilot))]


def rare_rows(data: "Dataset", rows: np.ndarray, layout: Schema) -> tuple[np.ndarray, np.ndarray]:
    """The sorted digests (n,) of the different rare rows, and how often each occurs.

    A digest covers the features in use, and not the label.
    """
    names = layout.array_order or [column.name for column in layout.columns if column.numeric]
    if layout.columns:
        x = data.numbers(rows, names) if names else np.empty((len(rows), 0))
    else:
        x = data.features(rows, layout).reshape(len(rows), -1)
    x = np.nan_to_num(x.astype(np.float32), nan=np.inf) + np.float32(0)  # -0.0 becomes 0.0
    texts = {
        column.name: np.array([fold(cell) for cell in data.texts(column.name)[rows]], object)
        for column in layout.columns
        if not column.numeric
    }
    cells = zip(x, *texts.values(), strict=True)
    hashes = (
        hashlib.blake2b(own.tobytes() + repr(rest).encode(), digest_size=8) for own, *rest in cells
    )
    digests = np.frombuffer(b"".join(found.digest() for found in hashes), "<i8")
    distinct, first, counts = np.unique(digests, return_index=True, return_counts=True)
    judged = x[first][:, :: -(-x.shape[1] // _JUDGED) or 1]
    bits = sum(map(surprise, judged.T), np.zeros(len(first)))
    for column in (column for column in layout.columns if not column.numeric):
        own = texts[column.name][first]
        bits += surprise(own, column.text is not None)
    rare = bits >= 2 * math.log2(len(rows)) + _MARGIN
    return distinct[rare], counts[rare]


def surprise(values: np.ndarray, free_text: bool = False) -> np.ndarray:
    """In bits, how surprising it would be if another row had the same cell."""
    if free_text:
        return _BITS_A_CHARACTER * np.array(list(map(len, values)))
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    # A value that occurs once is as likely to recur as the column's values are to do so at all.
    lone = max((counts[index] > 1).mean(), 1 / len(values))
    return -np.log2(np.maximum(counts[index] - 1, lone) / len(values))
