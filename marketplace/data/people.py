"""Whose rows are whose, and how each person is known again in a later version of the file."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from marketplace.config.reading import ReadOptions
from marketplace.data import roles
from marketplace.data.dataset import Dataset
from marketplace.data.design.ids import PERSON, find_ids, stated_ids
from marketplace.data.table import TableData
from marketplace.schema import fold
from marketplace.seeds import derive

_PARTS = 4  # into which the columns fall. A row is still known if only one part has changed.


@dataclass(frozen=True)
class People:
    """A person is an id's rows, or else one row. Ledgers depend on how the marks are made."""

    of_row: np.ndarray  # (rows,): the person's number
    marks: np.ndarray  # uint64 (people,): all differ
    likeness: np.ndarray  # uint64 (people, parts): the mark without each part of the columns


def person_column(data: Dataset, options: ReadOptions) -> str | None:
    """The one that `group` names, the finest id that repeats, or one that is named as a person's.

    Any other id that differs in every row may only count the rows, and mean another one next time.
    """
    if not isinstance(data, TableData):
        return None
    if options.group is not None:
        return next((stated_ids(data, name)[0] for name in roles.stated(options.group)), None)
    settled = {*map(fold, [*options.keep, *options.categorical, *options.dates])}
    settled |= set(map(fold, [*data.date_columns, *data.time_columns]))
    repeating = (name for name, _ in find_ids(data, settled, set(map(fold, options.ignore))))
    named = (
        name
        for name, texts in data.ids.items()
        if PERSON.fullmatch(name) and len(set(texts())) > data.rows / 2
    )
    return next(chain(repeating, named), None)


def id_key(cell: str) -> str:
    """007, 7 and 7.0 are one person. Ledgers depend on every detail."""
    text = fold(cell)
    whole, _, decimals = text.replace(",", ".").partition(".")
    if whole.removeprefix("-").isdecimal() and decimals in ("", "0", "00") and len(whole) < 4000:
        return str(int(whole))
    return {"false": "0", "true": "1"}.get(text, text)


def people_in(data: Dataset, column: str | None) -> People:
    """A row's person follows from that row's own id alone."""
    parts = _by_part(data)
    whole = parts.sum(axis=1, dtype=np.uint64)
    copy = pd.Series(whole).groupby(whole).cumcount().to_numpy()
    marks = whole + _hashes("copy", copy)
    likeness = whole[:, None] - parts + np.arange(_PARTS, dtype=np.uint64)
    if column is not None and isinstance(data, TableData):
        texts = data.ids[column]() if column in data.ids else data.texts(column)
        named = texts != ""
        marks[named] = _hashes("id", np.array([id_key(text) for text in texts[named].tolist()]))
        likeness[named] = marks[named, None]
    marks, first, of_row = np.unique(marks, return_index=True, return_inverse=True)
    return People(of_row, marks, likeness[first])


def _by_part(data: Dataset) -> np.ndarray:
    """Hashes (rows, parts), which owe nothing to the order of the rows or of the columns."""
    traits, parts = data.traits(), np.zeros((data.rows, _PARTS), np.uint64)
    if (labels := data.label_trait()) is not None:
        traits = traits | {"label": labels}
    for name, values in traits.items():
        parts[:, derive(name) % _PARTS] += _hashes(name, values)
    return parts


def _hashes(name: str, values: np.ndarray) -> np.ndarray:
    """Numbers count in single precision, so that saving a file again changes none."""
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            values = np.nan_to_num(values.astype(np.float32), nan=np.inf)
    plain = pd.util.hash_array(values if values.dtype.kind in "fiu" else values.astype(object))
    return pd.util.hash_array(plain ^ np.uint64(derive(name)))
