"""A model's score on the buyer's rows, with its standard error."""

import numpy as np

from marketplace.federation.messages import Score
from marketplace.records import Metric


def score(metric: Metric, outputs: np.ndarray, y: np.ndarray, scale: float = 1.0) -> Score | None:
    """None if the model diverged. `scale` takes a squared error back to the label's own unit."""
    if not np.isfinite(outputs).all():
        return None
    if metric == "mse":
        errors = ((outputs[:, 0].astype(np.float64) - y) * scale) ** 2
        return Score(value=errors.mean(), error=errors.std() / np.sqrt(len(y)), rows=len(y))
    strata = y if metric == "balanced_accuracy" else np.zeros(len(y))
    _, index, counts = np.unique(strata, return_inverse=True, return_counts=True)
    hits = np.bincount(index, outputs.argmax(axis=1) == y)
    smoothed = (hits + 1) / (counts + 2)  # a perfect sample still leaves doubt
    error = np.sqrt((smoothed * (1 - smoothed) / counts).sum()) / len(counts)
    return Score(value=(hits / counts).mean(), error=error, rows=len(y))
