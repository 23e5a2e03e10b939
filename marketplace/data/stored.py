"""Columns that were stored with a type. Numbers stay numbers, and all else becomes text."""

import numpy as np
import pandas as pd

from marketplace.data.rawtable import TEXT, RawTable
from marketplace.notes import note

_CALENDAR = np.array(["0001-01-01", "9999-12-31T23:59:59"], "datetime64[s]")
_ZONED = np.array(["1800-01-01", "9999-01-01"], "datetime64[s]")  # beyond which no zone applies


def stored_cells(raw: RawTable, name: str, values: pd.Series) -> pd.Series:
    """A missing cell is NaN."""
    if values.dtype.kind == "m":
        raw.notes.append(note("durations", columns=[name]))
        return in_days(values)
    if values.dtype.kind in "iuf":
        return values
    if values.dtype.kind == "M":
        return _moments(values)
    if values.dtype != TEXT:
        values = values.astype(object).map(_text, na_action="ignore")
    return values.astype(TEXT).str.strip()


def with_cells(raw: RawTable, cells: dict[str, pd.Series], keep_empty: bool) -> RawTable:
    frame = pd.DataFrame(cells, copy=False)
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    frame = frame if keep_empty else frame.dropna(how="all")
    raw.cells = frame.fillna({name: "" for name in frame if frame[name].dtype == TEXT})
    return raw


def in_days(durations: pd.Series) -> pd.Series:
    return durations.dt.total_seconds() / 86_400


def _moments(values: pd.Series) -> pd.Series:
    """Databases write "never" as the last moment that they can count to."""
    plain = values if values.dt.tz is None else values.dt.tz_convert(None)
    seconds = plain.to_numpy().astype("datetime64[s]")
    far = (seconds < _ZONED[0]) | (seconds > _ZONED[1])
    texts = values.mask(far).astype(object).map(str, na_action="ignore").astype(object)
    texts[far] = [own.replace("T", " ") for own in seconds[far].clip(*_CALENDAR).astype(str)]
    return texts.astype(TEXT)


def _text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
