import numpy as np

from marketplace.learning.metrics import Error, Predictions
from marketplace.learning.metrics._losses import losses
from marketplace.schema import Schema


class MeanSquaredError(Error):
    title, task = "mean squared error", "regression"
    step, weighs = 1.0, True

    def measure(self, predictions: Predictions) -> float:
        return predictions.mean(losses(predictions, 2))

    def standard_error(self, predictions: Predictions) -> float:
        return float((predictions.residuals**2).std() / np.sqrt(len(predictions.y)))

    def chance(self, layout: Schema) -> float:
        """Guessing the mean leaves the target's variance."""
        return layout.target_scale**2

    def remark(self, score: float) -> str:
        return f"Its root is {self.show(score**0.5)}."
