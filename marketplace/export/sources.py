"""What a model knows of the columns that it reads, and so of its inputs."""

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import pandas as pd

from marketplace.codes import code_key
from marketplace.config.reading import Conversion, ReadOptions
from marketplace.data.numbers import MISSING
from marketplace.data.unseen import read_in_memory
from marketplace.export import spellings
from marketplace.export.graph import NotExportableError
from marketplace.schema import Column, Schema, calendar_names, fold

Rule = TypeVar("Rule")
_COARSEST = 1e-3  # step of float32 among a column's usual values, as a share of their spread


def rule_for(rules: Mapping[str, Rule], name: str) -> Rule | None:
    return next((rule for listed, rule in rules.items() if fold(listed) == fold(name)), None)


def value_of(code: str | None) -> float:
    """NaN, unless it is a number."""
    try:
        return float(code_key(code or ""))
    except ValueError:
        return math.nan


class Sources:
    """Columns go by the study's names."""

    def __init__(self, layout: Schema, reading: ReadOptions) -> None:
        self.layout, self.reading = layout, reading
        if texts := [column.name for column in layout.columns if column.text]:
            name = reading.in_file(texts[0])
            raise NotExportableError(
                f"the free text of column '{name}'", f"run the study with data.ignore=[{name}]"
            )
        self.names = list({fold(c.name): c.name for c in layout.file_columns}.values())
        self.made = calendar_names([column.name for column in layout.columns], layout.dates)
        self.starts = np.cumsum([0, *(column.width for column in layout.columns)])
        both = zip(layout.columns, self.starts.tolist(), strict=False)
        self._numeric = {fold(column.name): start for column, start in both if column.numeric}
        self._parts = {
            fold(name): place
            for names in layout.dates.values()
            for place, name in enumerate(names)
            if len(names) > 1
        }

    def categories(self, name: str) -> list[Column]:
        """The schema's entries for a column of categories, of which a blend may add a second."""
        own = (column for column in self.layout.columns if fold(column.name) == fold(name))
        return [column for column in own if column.categories is not None]

    def holds_dates(self, name: str) -> bool:
        lone = [names[0] for names in self.layout.dates.values() if len(names) == 1]
        return fold(name) in map(fold, [*lone, *self.reading.dates])

    def part(self, name: str) -> int | None:
        """0 if it holds the year of a date, 1 for the month, 2 for the day and 3 for the hour."""
        return self._parts.get(fold(name))

    def recoding(self, name: str) -> dict[str, str]:
        rule = rule_for(self.reading.recode, name) or {}
        return {old: new or "" for old, new in rule.items()}

    def usual(self, name: str, scaled: np.ndarray) -> np.ndarray:
        """The file's numbers that become these scaled values."""
        if (at := self._numeric.get(fold(name))) is None:
            return np.abs(scaled)
        centre, scale = (own[at % len(own)] for own in (self.layout.centre, self.layout.scale))
        values = centre + scale * scaled
        if squash := self.layout.squashed.get(at):
            values = squash.origin + squash.knee * np.sinh(values)
        rule = rule_for(self.reading.convert, name) or Conversion()
        return (values - rule.plus) / rule.times

    def is_string(self, name: str) -> bool:
        """Numbers are strings too if a rule knows words among them, or float32 would blur them."""
        if self.categories(name) or self.holds_dates(name):
            return True
        if self.part(name) == 1 and fold(name) not in self._numeric:  # Months may have names.
            return True
        if any(math.isnan(value_of(old)) for old in self.recoding(name) if old):
            return True
        middle, above = self.usual(name, np.array([0.0, 1.0]))
        return bool(np.spacing(np.float32(abs(middle))) > _COARSEST * abs(above - middle))

    def codes(self, name: str) -> list[str]:
        """All that mean something in a column of categories."""
        labels = self.reading.before.value_labels.get(fold(name), {})
        listed = [code for column in self.categories(name) for code in column.categories or ()]
        ruled = [*self.recoding(name), *labels, *labels.values(), *(self.reading.missing or ())]
        return spellings.synonyms([*listed, *ruled, *MISSING])

    def read(self, name: str, cells: list[str]) -> list[str]:
        """The categories that `predict` takes these cells for, under all of the buyer's rules."""
        alone: dict[str, object] = {"columns": self.categories(name), "dates": {}, "exposure": None}
        frame = pd.DataFrame({self.reading.in_file(name): cells})
        data = read_in_memory(frame, self.reading, self.layout.model_copy(update=alone))
        return data.texts(name).tolist()
