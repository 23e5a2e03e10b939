"""The linear model on fixed features, as a learner. A study trains it by `Descent`."""

import numpy as np

from marketplace.config.settings import ModelSettings
from marketplace.learning.learners import Learner, LocalRound
from marketplace.learning.private.features import check_size, fixed_features, fixed_width
from marketplace.learning.private.statistics import finite_targets
from marketplace.schema import Schema
from marketplace.tasks import private_task


class FixedLearner(Learner):
    """Its vector is a matrix (width + 1, outputs), whose last row holds the intercepts."""

    def __init__(self, spec: ModelSettings, layout: Schema) -> None:
        super().__init__(spec, layout)
        self.shape = fixed_width(layout) + 1, layout.outputs
        check_size(layout)

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        matrix = weights.reshape(self.shape)
        return fixed_features(x, self.layout) @ matrix[:-1] + matrix[-1]

    def local_step(self, x: np.ndarray, y: np.ndarray, job: LocalRound) -> tuple[np.ndarray, float]:
        """Plain SGD, for a buyer that buys nothing and trains on its own rows."""
        rows = np.column_stack([fixed_features(x, self.layout), np.ones(len(x))])
        matrix, targets = job.weights.reshape(self.shape).copy(), finite_targets(y, self.layout)
        for batch in job.batches:
            errors = private_task(self.layout).slopes(rows[batch] @ matrix, targets[batch])
            matrix -= job.sgd.lr * rows[batch].T @ errors / len(batch)
        return matrix.ravel(), float(np.square(errors).mean())
