"""What `fedmarket inspect` says of one file."""

from typing import Any

import numpy as np

from marketplace.check.own import own_check
from marketplace.data.dataset import Dataset
from marketplace.wording.notes import worded


def describe(data: Dataset) -> dict[str, Any]:
    """What the reader understood, and what the data check finds."""
    found: dict[str, Any] = {"rows": data.rows, "shape": list(data.shape), "kind": data.kind}
    found["labels"] = None
    if (labels := data.labels) is not None:
        quantities = labels.kind in ("numbers", "scattered")
        task = "regression" if quantities else "classification"
        found["task"] = None if labels.kind == "unclear" else task
        if quantities and labels.numbers is not None:
            values = labels.numbers
            found["target"] = {"min": values.min(), "mean": values.mean(), "max": values.max()}
        else:
            counts = np.bincount(labels.codes).tolist()
            found["labels"] = dict(zip(labels.names, counts, strict=True))
    notes = {"notes": worded(data.notes), "check": worded(own_check(data))}
    return found | data.summary() | notes
