"""A study's model at work on new rows: for `predict`, for a table, and for scikit-learn."""

import logging
from collections import defaultdict

import numpy as np

from marketplace.data.dataset import Dataset
from marketplace.data.encoder import model_inputs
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


def answers(model: Delivered, outputs: np.ndarray) -> list[str] | list[float]:
    """Labels as text, or numbers in the label's own unit."""
    return model.task.answers(model.with_offsets(outputs))


def as_text(answer: str | float) -> str:
    """Eight digits are all that a model's float32 holds."""
    return answer if isinstance(answer, str) else f"{answer:.8g}"
