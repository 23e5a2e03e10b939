import numpy as np

from marketplace.learning.metrics import Predictions, Proportion
from marketplace.schema import Schema


class Accuracy(Proportion):
    """The share of rows whose most likely class is the true one."""

    title, task = "accuracy", "classification"

    def measure(self, predictions: Predictions) -> float:
        hits, counts = self._tally(predictions)
        return float((hits / counts).mean())

    def standard_error(self, predictions: Predictions) -> float:
        """The binomial error. One hit and one miss are added, so a perfect sample leaves doubt."""
        hits, counts = self._tally(predictions)
        smoothed = (hits + 1) / (counts + 2)
        return float(np.sqrt((smoothed * (1 - smoothed) / counts).sum()) / len(counts))

    def chance(self, layout: Schema) -> float:
        return 1 / layout.outputs

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Each row's stratum (n,). The score is the mean of the strata's accuracies."""
        return np.zeros(len(y))

    def _tally(self, predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
        strata = self.strata(predictions.y)
        _, index, counts = np.unique(strata, return_inverse=True, return_counts=True)
        return np.bincount(index, predictions.classes == predictions.y), counts
