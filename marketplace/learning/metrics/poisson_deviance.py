import math

import numpy as np
from scipy.special import xlogy

from marketplace.learning.metrics import Error, Predictions
from marketplace.learning.metrics._losses import RESOLUTION, sampling_error
from marketplace.schema import Schema
from marketplace.tasks.counts import Counts


class PoissonDeviance(Error):
    """The mean of 2 (y log(y / m) - y + m), for the count y and its prediction m."""

    title, task = "Poisson deviance", "counts"
    gain_unit, weighs = "units of deviance", True

    def measure(self, predictions: Predictions) -> float:
        return max(predictions.mean(_deviances(predictions)), RESOLUTION)

    def standard_error(self, predictions: Predictions) -> float:
        each = _deviances(predictions)
        return max(sampling_error(each - each.mean()), self.measure(predictions) / len(each))

    def chance(self, layout: Schema) -> float:
        """What guessing the mean leaves of geometric counts. Only their mean is known here."""
        mean = layout.target_scale
        if mean > 100:  # Those are as good as exponential.
            return 2 * mean * (1 - np.euler_gamma)
        counts = np.arange(math.ceil(30 * (1 + mean)))
        shares = (mean / (1 + mean)) ** counts / (1 + mean)
        return float(2 * shares @ xlogy(counts, counts / mean))


def _deviances(predictions: Predictions) -> np.ndarray:
    means, counts = Counts(predictions.layout).counts(predictions.outputs, predictions.y)
    return 2 * (xlogy(counts, counts / means) - counts + means)
