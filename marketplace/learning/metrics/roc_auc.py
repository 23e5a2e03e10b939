import numpy as np

from marketplace.learning.metrics._one_vs_rest import OneVsRest, weight_below
from marketplace.schema import Schema

_MISSED = 0.7  # A missed row still ranks above some of the rest, so it costs less than a whole row.


class RocAuc(OneVsRest):
    """The chance that a row of the class ranks above a row of the rest. A tie counts half."""

    title = "ROC AUC"
    by_rank = True

    def for_buyer(self, y: np.ndarray, layout: Schema) -> "RocAuc":
        return self  # It is the same for both of two classes.

    def binary(self, truth: np.ndarray, answers: np.ndarray, weights: np.ndarray) -> float:
        own, rest = weights[truth], weights[~truth]
        below, through = weight_below(answers[truth], answers[~truth], rest)
        return float((below + through) @ own / (2 * own.sum() * rest.sum()))

    def influence(self, truth: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """These are the terms of DeLong's variance."""
        own, rest = answers[truth], answers[~truth]
        above, below = _share_below(own, rest), 1 - _share_below(rest, own)
        influence = np.empty(len(truth))
        influence[truth] = (above - above.mean()) / len(own)
        influence[~truth] = (below - below.mean()) / len(rest)
        return influence

    def doubt(self, truth: np.ndarray) -> float:
        """The smaller side decides, since the score is the same with the sides swapped."""
        return _MISSED * super().doubt(min(truth, ~truth, key=np.sum))

    def chance(self, layout: Schema) -> float:
        return 0.5


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.add(*weight_below(values, others, np.ones(len(others)))) / (2 * len(others))
