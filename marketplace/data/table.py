"""A table that has been read, and the features that a schema makes of it."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from marketplace.codes import find_codes, label_key
from marketplace.data.calendar import calendar_column
from marketplace.data.dataset import Dataset, Labels
from marketplace.data.text import text_features
from marketplace.errors import InputError
from marketplace.schema import Schema, fold


class TableData(Dataset):
    """`values` holds, by folded name, floats with NaN or folded text with '' where missing.

    A column of free text is an array of objects, which are its cells as they were written.

    Some columns are no features, and serve the split: `ids` gives their cells as text, with ''
    where missing, and `dates` as days since 1970. Among those, `TIME` stands for `time_columns`.
    """

    kind = "table"
    may_lack_columns = False  # whether a column that it lacks counts as missing in every row

    def __init__(
        self, path: Path, columns: dict[str, np.ndarray], labels: Labels | None, rows: int
    ) -> None:
        # Without any column it has dates, which become some.
        super().__init__(path, rows, (len(columns) or 1,), labels)
        self.values = {fold(name): values for name, values in columns.items()}
        self.ids: dict[str, Callable[[], np.ndarray]] = {}
        self.dates: dict[str, np.ndarray] = {}  # by folded name
        self.date_columns: list[str] = []  # as the file names them
        self.time_columns: list[str] = []
        self.file_order: list[str] = []  # all of the file's columns, whatever their role
        self.exposures: np.ndarray | None = None  # of rows to predict
        self._calendar: dict[str, np.ndarray | None] = {}  # the columns that were made of dates
        self._places: dict[tuple[str, ...], np.ndarray] = {}  # by column and categories
        self.hashed: dict[str, np.ndarray] = {}  # stand-ins for `values` in the fingerprint
        self.outcomes: dict[str, str] = {}  # the columns of the event and the exposure, by setting
        self.meanings: dict[str, str] = {}  # the file's own words for its columns
        self.spellings: dict[str, dict[str, str]] = {}  # by column and category
        self.value_labels: dict[str, dict[str, str]] = {}  # that took the place of codes
        # Rows are known by the file's own names and values, so that no rule makes them new ones.
        self.filed_names: dict[str, str] = {}
        self.filed_values: dict[str, np.ndarray] = {}
        self.filed_labels: np.ndarray | None = None
        for name, values in columns.items():
            numeric = values.dtype.kind == "f"
            self.columns[name] = None if numeric and np.isnan(values).all() else numeric
        self.free_text = [name for name, values in columns.items() if values.dtype == object]

    def column(self, name: str) -> np.ndarray:
        if fold(name) in self.values:
            return self.values[fold(name)]
        if name not in self._calendar:
            self._calendar[name] = calendar_column(fold(name), self.dates)
        if (made := self._calendar[name]) is not None:
            return made
        if self.may_lack_columns:
            return np.full(self.rows, np.nan)
        raise InputError(f"{self.path} has no column '{name}'")

    def texts(self, name: str) -> np.ndarray:
        values = self.column(name)
        if values.dtype.kind != "f":
            return values
        return np.array(["" if np.isnan(v) else label_key(repr(v)) for v in values.tolist()])

    def places(self, name: str, categories: list[str]) -> np.ndarray:
        """Each cell's place (rows,) among the categories, or -1.

        A cell that is no category as it is spelled may be one by value, as 01 or True is 1.
        """
        if (key := (name, *categories)) not in self._places:
            cells = self.texts(name)
            names = np.unique(cells)
            found = np.array(find_codes(names.tolist(), categories), np.int32)
            self._places[key] = found[names.searchsorted(cells)]
        return self._places[key]

    def features(self, rows: np.ndarray, layout: Schema) -> np.ndarray:
        if not layout.columns:
            if self.shape != (np.prod(layout.shape),) or False in self.columns.values():
                images = "be an image or a folder of them, or " if layout.kind == "images" else ""
                raise InputError(
                    f"{self.path} must {images}have {np.prod(layout.shape)} numeric columns"
                )
            return self.numbers(rows, list(self.columns)).reshape(len(rows), *layout.shape)
        parts = []
        for column in layout.columns:
            if column.text is not None:
                parts.append(text_features(self.texts(column.name)[rows], column.text))
            elif column.categories is not None:
                places = self.places(column.name, column.categories)[rows, None]
                parts.append(places == np.arange(len(column.categories)))
            else:
                parts.append(self.numeric(column.name)[rows, None])
        return np.hstack(parts, dtype=np.float64)

    def numbers(self, rows: np.ndarray, columns: list[str]) -> np.ndarray:
        return np.column_stack([self.numeric(name)[rows] for name in columns]).astype(np.float64)

    def numeric(self, name: str) -> np.ndarray:
        if (values := self.column(name)).dtype.kind != "f":
            raise InputError(f"{self.path}: column '{name}' must hold numbers")
        return values

    def traits(self) -> dict[str, np.ndarray]:
        own = (self.values | self.dates).items()
        return {self.filed_names.get(name, name): self.filed_values.get(name, v) for name, v in own}

    def label_trait(self) -> np.ndarray | None:
        return super().label_trait() if self.filed_labels is None else self.filed_labels

    def content(self) -> list[bytes | memoryview]:
        return [
            name.encode()
            + (json.dumps(own.tolist()).encode() if own.dtype == object else own.tobytes())
            for name, own in sorted((self.values | self.hashed).items())
        ]

    @property
    def version(self) -> str:
        if not self.date_columns:
            return self.fingerprint
        dates = b"".join(days.tobytes() for days in self.dates.values())
        return hashlib.sha256(self.fingerprint.encode() + dates).hexdigest()

    def summary(self) -> dict[str, Any]:
        described: dict[str, Any] = {}
        total, count = 0.0, 0
        for name in self.columns:
            values = self.column(name)
            if name in self.date_columns:
                continue
            if values.dtype.kind == "f":
                known = values[~np.isnan(values)]
                total, count = total + known.sum(), count + len(known)
                detail = {"type": "number", "mean": float(known.mean()) if len(known) else None}
            elif name in self.free_text:
                known, detail = values[values != ""], {"type": "text"}
            else:
                known = values[values != ""]
                detail = {"type": "category", "categories": len(set(known))}
            described[name] = {**detail, "missing": len(values) - len(known)}
        for name in self.date_columns:
            described[name] = {
                "type": "date",
                "missing": int(np.isnan(self.dates[fold(name)]).sum()),
            }
        return {"mean": total / count if count else None, "columns": described}
