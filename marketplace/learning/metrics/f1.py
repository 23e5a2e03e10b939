import numpy as np
from scipy.special import logit

from marketplace.learning.metrics import Predictions
from marketplace.learning.metrics._one_vs_rest import OneVsRest

_LEAST_THRESHOLD = 1e-3  # It keeps the offset finite for a class that the model rules out.


class F1(OneVsRest):
    """The harmonic mean of precision and recall, when the answer is the top class."""

    title = "F1 score"

    def answers(self, predictions: Predictions) -> np.ndarray:
        return np.arange(predictions.layout.outputs)[:, None] == predictions.classes

    def binary(self, truth: np.ndarray, answers: np.ndarray, weights: np.ndarray) -> float:
        return float(2 * weights @ (truth & answers) / (weights @ truth + weights @ answers))

    def influence(self, truth: np.ndarray, answers: np.ndarray) -> np.ndarray:
        counted = truth.astype(float) + answers
        score = self.binary(truth, answers, np.ones(len(truth)))
        return (2 * (truth & answers) - score * counted) / counted.sum()

    def offsets(self, predictions: Predictions) -> np.ndarray:
        """Lower each scored class's threshold from 1/2 to half of the best F1 that it can reach.

        That is the best threshold for calibrated probabilities. The F1 is the one that those
        probabilities expect, so the threshold cannot fit the luck of a few labels.
        """
        order = np.argsort(-(chances := predictions.probabilities), axis=0)
        weights = predictions.row_weights[order]
        hits = (np.take_along_axis(chances, order, 0) * weights).cumsum(axis=0)
        flagged = weights.cumsum(axis=0)
        thresholds = (hits / (flagged + hits[-1])).max(axis=0)
        offsets, scored = np.zeros(len(thresholds)), self.scored_classes(predictions)
        offsets[scored] = -logit(np.maximum(thresholds[scored], _LEAST_THRESHOLD))
        return offsets
