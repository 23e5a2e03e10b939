"""A seller's rows as it trains on them, so that its wild cells and labels steer no model."""

import numpy as np

from marketplace.check.strays import tame_targets
from marketplace.data.dataset import Dataset, Labels
from marketplace.data.encoder import model_inputs
from marketplace.schema import Schema, held

_BLANK = 2.0  # A cell beyond so many times the schema's limit counts as missing.
# A column that lies beyond the first share of the limit as a whole, as one in other units does, is
# held within the second. Gradient descent on squared error would diverge on it.
_ASTRAY, _REINED = 0.4, 0.3
_SAMPLE = 200  # rows that tell whether it does


def training_inputs(
    data: Dataset, rows: np.ndarray, stock: np.ndarray, layout: Schema, missing: bool
) -> np.ndarray:
    """As `model_inputs`, within the schema's limit. `stock` is the seller's order of rows."""
    x = model_inputs(data, rows, layout, missing)
    if (limit := layout.limit) is None:
        return x
    sample = held(model_inputs(data, stock[:_SAMPLE], layout), limit)
    astray = np.sqrt(np.square(sample).mean(axis=0)) > _ASTRAY * limit
    x[np.abs(x) > _BLANK * limit] = np.nan if missing else 0
    limits = np.where(astray, _REINED * limit, limit).astype(np.float32)
    return x.clip(-limits, limits, out=x)


def training_targets(labels: Labels, layout: Schema) -> np.ndarray:
    """As `Labels.under`, without the strays."""
    return tame_targets(labels.under(layout), layout)
