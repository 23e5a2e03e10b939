"""A grid of cells under a header, before any column has a kind."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from marketplace.notes import Note, note

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)


@dataclass
class RawTable:
    """Cells under their column names, indexed by line number. Text cells are stripped."""

    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    delimiter: str | None = None
    decimal: str | None = None  # the mark of the columns that were converted while parsing
    from_file: bool = True  # A data frame in memory has no row of totals.
    faults: dict[str, str] = field(default_factory=dict)  # of columns, which matter once used
    stored_categories: set[str] = field(default_factory=set)  # columns of that type in the file
    notes: list[Note] = field(default_factory=list)
    # What the reader decided for all rows at once, and the typed columns do not show.
    decisions: dict[str, str] = field(default_factory=dict)

    def note_title(self, head: dict[int, list[str]], header: int) -> None:
        if any(any(row) for line, row in head.items() if line < header):
            self.notes.append(note("title_above_header", line=header))
