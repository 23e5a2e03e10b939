import numpy as np

from marketplace.learning.metrics.accuracy import Accuracy


class BalancedAccuracy(Accuracy):
    """The mean of the accuracies within each of the buyer's classes."""

    title = "balanced accuracy"

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y
