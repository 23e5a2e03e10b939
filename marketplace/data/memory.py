"""Arrays and data frames in memory, written as a market folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marketplace.data.arrays import from_arrays
from marketplace.data.folder import BUYER
from marketplace.errors import InputError
from marketplace.files import file_name


def write_market(folder: Path, sellers: Mapping[str, Any], buyer: Any) -> None:
    """Each party is a tuple (x, y), or x alone."""
    if not isinstance(sellers, Mapping) or not all(isinstance(name, str) for name in sellers):
        raise InputError("sellers must map each name to its rows, as in {'a': (x, y)}")
    (folder / "sellers").mkdir()
    parties = [(name, f"sellers/{file_name(name)}", rows) for name, rows in sellers.items()]
    columns = None
    for name, file, rows in [(BUYER, BUYER, buyer), *parties]:
        x, y, *_ = (*rows, None, None) if isinstance(rows, tuple) else (rows, None)
        if isinstance(x, pd.DataFrame):
            columns = x.columns if columns is None else columns
            x = _aligned(name, x, columns)
        np.savez(folder / f"{file}.npz", allow_pickle=False, **_arrays(name, x, y))


def _aligned(name: str, frame: pd.DataFrame, columns: pd.Index) -> pd.DataFrame:
    """Columns are matched by name, or by position where no name contradicts that."""
    if frame.columns.is_unique and set(frame.columns) == set(columns):
        return frame[columns]
    pairs = zip(frame.columns, columns, strict=False)
    if moved := [own for own, agreed in pairs if own != agreed and own in columns]:
        raise InputError(
            f"{name}: the parties' columns differ, and '{moved[0]}' is not in the same place; "
            "give every party the same columns"
        )
    return frame


def _arrays(name: str, x: Any, y: Any) -> dict[str, np.ndarray]:
    try:
        x, y = np.asarray(x), None if y is None else np.asarray(y)
    except ValueError:
        raise InputError(f"{name}: give a tuple (x, y), in which all rows have one shape") from None
    if y is not None and y.dtype == object:
        if y.shape == x.shape[:1] != ():  # as in a file, rows without a label are left out
            x, y = x[pd.notna(y)], y[pd.notna(y)]
        y = y.astype(str)
    from_arrays(Path(name), x, y)  # so that an error names the party, and not a temporary file
    return {"x": x} if y is None else {"x": x, "y": y}
