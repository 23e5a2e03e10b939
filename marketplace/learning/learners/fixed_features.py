"""The network on fixed features, as a learner. A study trains it by `NoisyDescent`."""

import numpy as np

from marketplace.config.settings import ModelSettings
from marketplace.learning.learners import Learner, LocalRound
from marketplace.learning.private.features import check_size, fixed_features, fixed_width
from marketplace.learning.private.network import Network
from marketplace.schema import Schema


class FixedLearner(Learner):
    """The last row of its first matrices holds the intercepts."""

    def __init__(self, spec: ModelSettings, layout: Schema) -> None:
        super().__init__(spec, layout)
        self.network = Network(fixed_width(layout), spec.hidden or [], self.task)
        check_size(layout, self.network.size - layout.outputs)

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
        features = fixed_features(x, self.layout)
        return np.column_stack([features, np.ones(len(x), features.dtype)])
