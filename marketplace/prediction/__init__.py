"""A study's model at work on new rows: for `predict`, for a table, and for scikit-learn."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from marketplace.codes import find_codes
from marketplace.config.reading import ReadOptions
from marketplace.data.dataset import Dataset
from marketplace.data.encoder import model_inputs
from marketplace.data.table import TableData
from marketplace.errors import InputError
from marketplace.learning.delivered import Delivered, open_delivered
from marketplace.schema import Schema

_log = logging.getLogger("fedmarket")
_OF_A_FILE = [
    f"data.{name}"
    for name in (
        "decimal",
        "date_order",
        "encoding",
        "sheet",
        "missing",
        "rename",
        "recode",
        "convert",
    )
]
_CHUNK = 1024  # rows that are scaled and predicted at once, which bounds the memory for images


def opened(study: Path, overrides: Sequence[str]) -> tuple[Delivered, ReadOptions]:
    """The model, and how its study's file was read, unless a setting says that this one differs."""
    stated = _stated(overrides) if overrides else {}
    model = open_delivered(study)
    return model, model.card.reading.amended(stated)


def _stated(overrides: Sequence[str]) -> dict[str, Any]:
    from marketplace.config.compose import configure

    settings = configure(overrides)
    if others := [key for key in settings.typed if key not in _OF_A_FILE]:
        raise InputError(f"predict takes no {others[0]}; it takes {', '.join(_OF_A_FILE)}")
    names = {key.removeprefix("data.") for key in settings.typed}
    return settings.data.model_dump(include=names)


def model_outputs(model: Delivered, data: Dataset) -> np.ndarray:
    """The task's outputs (n, outputs), for all the rows."""
    layout, known = model.layout, defaultdict[str, set[str]](set)
    for column in layout.columns if data.kind == "table" else []:
        known[column.name].update(column.categories or ())
    for name, categories in known.items():
        values = set(np.unique(data.texts(name)).tolist()) - {""} if categories else set()
        if values and max(find_codes(values, list(categories))) < 0:
            _log.warning("%s: the model knows none of the values in column '%s'", data.path, name)
    chunks = np.array_split(np.arange(data.rows), -(-data.rows // _CHUNK))
    outputs = [model.outputs(model_inputs(data, rows, layout, missing=True)) for rows in chunks]
    return np.concatenate(outputs, dtype=np.float64)


def _exposures(model: Delivered, data: Dataset) -> np.ndarray | None:
    """Each row's exposure (n,), if the model's answers grow with one."""
    if (name := model.layout.exposure) is None:
        return None
    if not isinstance(data, TableData) or data.exposures is None:
        raise InputError(f"{data.path} has no column '{name}'")
    if (gaps := np.isnan(data.exposures)).any():
        raise InputError(
            f"{data.path}, line {data.positions[gaps.argmax()]}: column '{name}' is empty, and a "
            "count needs its exposure; write 1 to get the rate"
        )
    return data.exposures


def answers(model: Delivered, data: Dataset, outputs: np.ndarray) -> list[str] | list[float]:
    """Labels as text, or numbers in the label's own unit."""
    found, exposures = model.task.answers(model.with_offsets(outputs)), _exposures(model, data)
    return found if exposures is None else (exposures * found).tolist()


def as_texts(values: Sequence[str | float], layout: Schema) -> list[str]:
    """A model's float32 holds eight digits of the labels' spread, however far from 0 they lie."""
    digits = 8 + min(int(math.log10(max(abs(layout.target_centre) / layout.target_scale, 1))), 9)
    return [own if isinstance(own, str) else _figure(own, digits) for own in values]


def _figure(value: float, digits: int) -> str:
    """A large one is written out, as a spreadsheet would not round it."""
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e17 else f"{value:.{digits}g}"
