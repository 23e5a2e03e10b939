"""A study's model at work on new rows: for `predict`, for a table, and for scikit-learn."""

import logging
from collections import defaultdict

import numpy as np

from marketplace.data.dataset import Dataset
from marketplace.data.encoder import model_inputs
from marketplace.data.table import TableData
from marketplace.errors import InputError
from marketplace.learning.delivered import Delivered

_log = logging.getLogger("fedmarket")
_CHUNK = 1024  # rows that are scaled and predicted at once, which bounds the memory for images


def model_outputs(model: Delivered, data: Dataset) -> np.ndarray:
    """The task's outputs (n, outputs), for all the rows."""
    layout, known = model.layout, defaultdict[str, set[str]](set)
    for column in layout.columns if data.kind == "table" else []:
        known[column.name].update(column.categories or ())
    for name, categories in known.items():
        if categories and (values := set(data.texts(name)) - {""}) and not values & categories:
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


def as_text(answer: str | float) -> str:
    """Eight digits are all that a model's float32 holds."""
    return answer if isinstance(answer, str) else f"{answer:.8g}"
