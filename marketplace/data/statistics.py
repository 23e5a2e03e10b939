"""The files of SAS, SPSS and Stata, with the labels of their variables and values."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from marketplace.codes import code_key
from marketplace.config.reading import ReadOptions
from marketplace.data.forms import MAX_CELLS, MAX_ROWS, check_extent
from marketplace.data.header import check_names
from marketplace.data.rawtable import RawTable
from marketplace.data.stored import stored_cells, with_cells
from marketplace.errors import InputError

_READERS: dict[str, Callable[..., Any]] = {
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".dta": pyreadstat.read_dta,
}
_DAMAGE = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError


def read_statistics(path: Path, options: ReadOptions, keep_empty: bool) -> RawTable:
    """The values that a file declares missing are missing."""
    suffix = path.suffix.lower()
    stated = {"encoding": options.encoding} if options.encoding and suffix != ".por" else {}
    read = partial(_READERS[suffix], path, **stated)
    try:
        _, meta = read(metadataonly=True)
        check_names(path, meta.column_names)
        check_extent(path, meta.number_rows or 0, width := len(meta.column_names))
        frame, meta = read(row_limit=min(MAX_ROWS, MAX_CELLS // max(width, 1)) + 1)
        labels = meta.value_labels | (_sas_formats(path) if suffix == ".sas7bdat" else {})
    except _DAMAGE as error:
        raise InputError(
            f"{path} is not a readable {suffix[1:]} file: {error}; export it again, or name its "
            "encoding, as in data.encoding=cp1252"
        ) from None
    check_extent(path, *frame.shape)
    raw = RawTable(meanings={n: own for n, own in meta.column_names_to_labels.items() if own})
    for name, form in meta.variable_to_label.items():
        if form in labels:
            raw.value_labels[name] = {code_key(str(c)): w.strip() for c, w in labels[form].items()}
    for name, kind in meta.readstat_variable_types.items():
        if kind == "float" and frame[name].dtype.kind == "f":  # Stata's 5.1 is not 5.0999999.
            frame[name] = frame[name].to_numpy("float32").astype(str).astype(float)
    cells = {name: stored_cells(raw, name, _whole(frame[name])) for name in frame}
    return with_cells(raw, cells, keep_empty)


def _sas_formats(path: Path) -> dict[str, dict[Any, str]]:
    """SAS keeps value labels in a catalog, beside the data."""
    catalogs = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
    found = next(filter(Path.exists, catalogs), None)
    return pyreadstat.read_sas7bcat(found)[1].value_labels if found else {}


def _whole(values: pd.Series) -> pd.Series:
    """These programs store most whole numbers as floats, and a code 1 must not become 1.0."""
    if values.dtype.kind == "f" and (values.dropna() % 1 == 0).all() and values.abs().max() < 2**53:
        return values.astype("int64[pyarrow]")
    return values
