"""The models on fixed features, as a learner. A study trains them by `NoisyDescent`."""

import numpy as np

from marketplace.config.settings import ADDITIVE, ModelSettings
from marketplace.errors import InputError
from marketplace.learning.learners import Learner, LocalRound
from marketplace.learning.private.curves import Curves
from marketplace.learning.private.features import check_size, fixed_features, fixed_width
from marketplace.learning.private.network import Network
from marketplace.schema import Schema


class FixedLearner(Learner):
    """The last row of its first matrices holds the intercepts."""

    def __init__(self, spec: ModelSettings, layout: Schema) -> None:
        super().__init__(spec, layout)
        if (additive := spec.name == ADDITIVE.name) and not layout.columns:
            raise InputError("the additive model needs a table")
        self._curves = Curves(layout) if additive else None
        self.width = self._curves.width if self._curves else fixed_width(layout)
        self.network = Network(self.width, spec.hidden or [], self.task, additive)
        check_size(layout, self.network.size - layout.outputs)
        # Images and words move an output far more than a table's prior allows.
        self.decays = additive or (self.network.deep and layout.kind == "table")

    def inputs(self, features: np.ndarray) -> np.ndarray:
        """What its network reads (n, width) of the fixed features."""
        return self._curves(features) if self._curves else features

    def centre(self, mean: np.ndarray) -> np.ndarray:
        """Of its `inputs`, for rows whose fixed features have this mean."""
        return self._curves.centre(mean) if self._curves else mean

    @property
    def size(self) -> int:
        return self.network.size

    def start(self, seed: int) -> np.ndarray:
        return self.network.start(seed).astype(np.float32)

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self.network.outputs(weights, self._rows(x))

    def local_step(self, x: np.ndarray, y: np.ndarray, job: LocalRound) -> tuple[np.ndarray, float]:
        """Plain SGD, for a buyer that buys nothing and trains on its own rows."""
        rows, weights = self._rows(x), job.weights
        for batch in job.batches:
            gradient = self.network.clipped_sum(weights, rows[batch], y[batch])
            weights = weights - job.sgd.lr / len(batch) * gradient
        return weights, 0.0

    def _rows(self, x: np.ndarray) -> np.ndarray:
        features = self.inputs(fixed_features(x, self.layout))
        return np.column_stack([features, np.ones(len(x), features.dtype)])
