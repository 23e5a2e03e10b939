"""A party's rows as a guarantee reads them, and its noisy statistics.

A row's features and label depend on no other row, and no value in one is a reason to refuse.
"""

import numpy as np
from safetensors.numpy import save

from marketplace.data.dataset import Dataset
from marketplace.data.encoder import model_inputs
from marketplace.design import Period
from marketplace.errors import RefusalError
from marketplace.learning.private.features import check_size, fixed_features
from marketplace.learning.private.statistics import exact_statistics, sensitivity
from marketplace.privacy.mechanisms import Lot, Noise
from marketplace.schema import Schema, held

_CHUNK = 2_000  # rows
_LARGEST = 1e6  # of a scaled label, whatever the schema says


def features_of(data: Dataset, rows: np.ndarray, layout: Schema) -> np.ndarray:
    check_size(layout)
    chunks = np.split(rows, range(_CHUNK, len(rows), _CHUNK))
    return np.vstack([fixed_features(model_inputs(data, own, layout), layout) for own in chunks])


def labels_of(data: Dataset, rows: np.ndarray, layout: Schema) -> np.ndarray:
    """The task's y. A party without labels has the first class, or the usual value, in each row."""
    if data.labels is None:
        return np.zeros(len(rows), int if layout.discrete else float)
    if data.labels.numbers is None and not layout.discrete:
        raise RefusalError(f"its labels are text, and {layout.task} needs numbers")
    with np.errstate(all="ignore"):
        y = data.labels.under(layout, strict=False)[rows]
    if layout.discrete:
        return y
    return held(np.nan_to_num(y), min(layout.target_limit or _LARGEST, _LARGEST))


def weights_of(data: Dataset, lot: Lot, spared: Period | None) -> np.ndarray:
    """A row's own date alone leaves it out, and no other row takes its place."""
    return lot.weights * data.outside(spared)[lot.rows]


def noisy_statistics(
    data: Dataset, layout: Schema, spared: Period | None, lot: Lot, noise: Noise
) -> bytes:
    rows = features_of(data, lot.rows, layout), labels_of(data, lot.rows, layout)
    exact, moved = (
        exact_statistics(*rows, weights_of(data, lot, spared), layout),
        sensitivity(layout),
    )
    scale = np.array([len(lot.firsts), noise.sigma(moved)])
    return save({name: noise.added(own, moved) for name, own in exact.items()} | {"scale": scale})
