import numpy as np

from marketplace.learning.metrics import Predictions
from marketplace.learning.metrics.accuracy import Accuracy


class BalancedAccuracy(Accuracy):
    """The mean of the accuracies within each of the buyer's classes."""

    title = "balanced accuracy"

    def tally(self, predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
        strata = predictions.y + 1  # An unknown label is a class too.
        counts = np.bincount(strata, predictions.weights)
        hits = np.bincount(strata, (predictions.classes == predictions.y) * predictions.row_weights)
        return hits[counts > 0], counts[counts > 0]

    def offsets(self, predictions: Predictions) -> np.ndarray:
        """Divide each probability by its class's share. A class without rows gets no help."""
        counts = np.bincount(
            predictions.y + 1, predictions.weights, predictions.layout.outputs + 1
        )[1:]
        commonest = counts.max() or 1
        return np.log(commonest / np.where(counts > 0, counts, commonest))
