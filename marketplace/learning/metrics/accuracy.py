import numpy as np

from marketplace.learning.metrics import Predictions, Proportion
from marketplace.schema import Schema


class Accuracy(Proportion):
    """The share of rows whose most likely class is the true one."""

    title, task = "accuracy", "classification"
    weighs = True

    def measure(self, predictions: Predictions) -> float:
        hits, counts = self.tally(predictions)
        return float((hits / counts).mean())

    def standard_error(self, predictions: Predictions) -> float:
        """The binomial error. One hit and one miss are added, so a perfect sample leaves doubt."""
        hits, counts = self.tally(predictions)
        smoothed = (hits + 1) / (counts + 2)
        return float(np.sqrt((smoothed * (1 - smoothed) / counts).sum()) / len(counts))

    def chance(self, layout: Schema) -> float:
        return 1 / layout.outputs

    def tally(self, predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
        """The hits and the rows of each stratum. The score is the mean of their ratios."""
        hits = predictions.classes == predictions.y
        return np.array([hits @ predictions.row_weights]), np.array([predictions.row_weights.sum()])
