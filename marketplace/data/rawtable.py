"""A grid of cells under a header, before any column has a kind."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.config.reading import Conventions, DateOrder, Mark
from marketplace.data.survey import Survey
from marketplace.errors import InputError
from marketplace.notes import Note, note
from marketplace.schema import fold

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
_MOST_CHARACTERS = 250_000_000
NO_DELIMITER = "\x1f"  # of a file with one column


@dataclass
class RawTable:
    """Cells under their column names, indexed by line number. Text cells are stripped.

    They may be a part of a file's rows. Whatever depends on other rows goes through `survey`.
    """

    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    delimiter: str | None = None
    decimal: Mark | None = None  # the mark of the columns that were converted while parsing
    encoding: str | None = None  # if it is a code page
    sheet: str | None = None
    from_file: bool = True  # A data frame in memory has no row of totals.
    survey: Survey = field(default_factory=Survey)
    at_end: bool = True  # whether no rows follow
    faults: dict[str, str] = field(default_factory=dict)  # of columns, which matter once used
    stored_categories: set[str] = field(default_factory=set)  # columns of that type in the file
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # by column and code
    meanings: dict[str, str] = field(default_factory=dict)  # the file's own words for its columns
    notes: list[Note] = field(default_factory=list)
    # What the reader decided for all rows at once, and the typed columns do not show.
    decisions: dict[str, str] = field(default_factory=dict)
    shown_mark: Mark | None = None  # the decimal mark, if any cell has one
    date_orders: dict[str, DateOrder] = field(default_factory=dict)  # by folded name

    def conventions(self, before: Conventions) -> Conventions:
        """What this file has not shown stays as it was `before`."""
        labels = {fold(name): own for name, own in self.value_labels.items()}
        return Conventions(
            decimal=self.shown_mark or before.decimal,
            delimiter=self.delimiter if self.shown_mark else before.delimiter,
            encoding=self.encoding or before.encoding,
            sheet=self.sheet or before.sheet,
            date_orders=before.date_orders | self.date_orders,
            value_labels=before.value_labels | labels,
        )

    def note_title(self, head: dict[int, list[str]], header: int) -> None:
        if any(any(row) for line, row in head.items() if line < header):
            self.notes.append(note("title_above_header", line=header))


def spelled_out(path: Path, column: str, names: list[str], codes: np.ndarray) -> np.ndarray:
    """Each row's name. numpy gives every one the room of the longest."""
    if len(longest := max(names, key=len, default="")) * len(codes) > _MOST_CHARACTERS:
        raise InputError(
            f"{path}: column '{column}' has a cell of {len(longest):,} characters, which is too "
            f"long for a category in so many rows ('{longest[:30]}...'); shorten it, or leave the "
            "column out with data.ignore"
        )
    return np.array(names, str)[codes]
