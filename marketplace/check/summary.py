"""What `fedmarket inspect` says of one file."""

from typing import Any

import numpy as np

from marketplace.check.own import own_check
from marketplace.config.reading import ReadOptions
from marketplace.data.dataset import Dataset
from marketplace.data.design import structure_of
from marketplace.records import USUAL_TASKS
from marketplace.wording.notes import worded

_USUAL = ReadOptions()


def describe(data: Dataset, options: ReadOptions = _USUAL) -> dict[str, Any]:
    """What the reader understood, and what the data check finds."""
    found: dict[str, Any] = {"rows": data.rows, "shape": list(data.shape), "kind": data.kind}
    found["labels"] = None
    if (labels := data.labels) is not None:
        found["task"] = task = USUAL_TASKS.get(labels.kind)
        if task not in (None, "classification") and labels.numbers is not None:
            values = labels.numbers
            found["target"] = {"min": values.min(), "mean": values.mean(), "max": values.max()}
        else:
            counts = np.bincount(labels.codes).tolist()
            found["labels"] = dict(zip(labels.names, counts, strict=True))
    structure = structure_of(data, options)
    found["design"] = structure.design(data).model_dump()
    notes = {"notes": worded(structure.with_notes(data)), "check": worded(own_check(data))}
    return found | data.summary() | notes
