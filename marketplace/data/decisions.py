"""What a reader decides for all rows at once, and whether one person's rows could tip that.

The people are dealt into a few parts, and the file is read again without each. Two files that
differ in one person are the same file without that person's part. So if neither leaves a doubt,
both are read as that file is. This holds whatever the reader's rules are.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.config.reading import ReadOptions
from marketplace.data.dataset import Dataset
from marketplace.data.encoding import code_page_without
from marketplace.data.images import ImageData
from marketplace.data.people import id_key, person_column
from marketplace.data.rawtable import RawTable
from marketplace.data.roles import id_texts
from marketplace.data.table import TableData
from marketplace.data.tables import read_raw_table, table_of
from marketplace.errors import InputError
from marketplace.schema import fold

Decisions = dict[str, str]  # each matter's outcome, in words. A usual one may be left out.
_PARTS = 4
_PERSON = "a person"


class Reading:
    def __init__(self, data: Dataset, options: ReadOptions) -> None:
        self._path, self._options, self._raw = data.path, options, None
        if isinstance(data, TableData):
            self._raw = read_raw_table(data.path, options)
            self.decisions = _decided(data.path, self._raw, options)
        elif isinstance(data, ImageData):
            self.decisions = {"the images' values": data.commonest_depth()}
            self._depths = data.stored_depths()
        else:
            self.decisions, self._depths = {}, []

    def doubts(self) -> list[str]:
        """The matters that fall otherwise, or cannot be decided, without some part."""
        if self._raw is None:
            most = np.sort([0, 0, *np.unique(self._depths, return_counts=True)[1]])
            return list(self.decisions) if most[-1] - most[-2] <= 2 and most[-2] else []
        parts, found = self._parts(self._raw), dict[str, None]()
        for part in range(_PARTS):
            own: Decisions = {}
            with suppress(InputError):
                own = self._without(self._raw, parts == part)
            found |= dict.fromkeys(differences(self.decisions, own))
        return list(found)

    def _parts(self, raw: RawTable) -> np.ndarray:
        """Each row's part. A row without an id goes by its place."""
        places = np.arange(len(raw.cells))
        column = next(
            (n for n in raw.cells if fold(_by_id(n)) == fold(self.decisions[_PERSON])), None
        )
        if column is None:
            return places % _PARTS
        ids = pd.Series(id_texts(raw.cells[column], self._options)).map(id_key)
        return np.where(ids == "", places, pd.factorize(ids)[0]) % _PARTS

    def _without(self, raw: RawTable, dropped: np.ndarray) -> Decisions:
        decisions = raw.decisions
        if decisions:  # All that is decided before there are cells is a code page.
            ends = raw.cells.index.to_numpy()
            lines = np.arange(ends[0], ends[-1] + 1)
            gone = set(lines[dropped[ends.searchsorted(lines)]].tolist())
            decisions = code_page_without(self._path, self._options, gone)
        rest = replace(raw, cells=raw.cells[~dropped], decisions=decisions, from_file=False)
        return _decided(self._path, rest, self._options)


def differences(one: Decisions, other: Decisions) -> list[str]:
    return [matter for matter in one | other if one.get(matter) != other.get(matter)]


def _decided(path: Path, raw: RawTable, options: ReadOptions) -> Decisions:
    raw = replace(raw, notes=[], decisions=dict(raw.decisions))
    data = table_of(path, raw, options)
    kinds = {
        name: "categories" if own is False else "numbers" for name, own in data.columns.items()
    }
    kinds |= dict.fromkeys(data.free_text, "free text") | dict.fromkeys(data.left_out, "ids")
    kinds |= dict.fromkeys(data.date_columns, "dates")
    person = person_column(data, options)
    found = {_PERSON: "one row" if person is None else _by_id(options.in_file(person))}
    if data.labels is not None:
        found["the labels"] = "text" if data.labels.numbers is None else "numbers"
    if data.time_columns:
        found["a row's time"] = ", ".join(data.time_columns)
    return raw.decisions | found | {f"column '{name}'": kind for name, kind in kinds.items()}


def _by_id(column: str) -> str:
    return f"the rows that share a value of '{column}'"
