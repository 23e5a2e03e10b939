"""The fingerprints by which the unfinished studies of version 0.1.0 know their files."""

import pandas as pd

from marketplace.config.reading import ReadOptions
from marketplace.data.dataset import Dataset
from marketplace.data.kinds import distinct_surplus
from marketplace.data.table import TableData
from marketplace.data.typed import values_of
from marketplace.schema import fold


def former_fingerprint(data: Dataset, options: ReadOptions) -> str | None:
    """None if that version read the file as this one does.

    It knew no free text. Such a column was categories, or left out if it seemed to be an id.
    """
    stated, kept = set(map(fold, options.text or ())), set(map(fold, options.keep))
    guessed = set(map(fold, data.free_text)) - stated
    if not guessed or not isinstance(data, TableData):
        return None
    columns = data.values | data.hashed
    for name in guessed:
        cells = pd.Series(columns.pop(name))
        if name in kept or distinct_surplus(cells) <= 0:
            columns[name] = values_of(data.path, cells)
    return TableData(data.path, columns, data.labels, data.rows).fingerprint
