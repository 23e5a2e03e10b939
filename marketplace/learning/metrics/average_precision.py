import numpy as np

from marketplace.learning.metrics._one_vs_rest import OneVsRest, weight_below


class AveragePrecision(OneVsRest):
    """The mean, over the rows of the class, of the precision among all that rank as high."""

    title = "average precision"
    by_rank = True

    def binary(self, truth: np.ndarray, answers: np.ndarray, weights: np.ndarray) -> float:
        own, counted = answers[truth], weights[truth]
        hits = weight_below(-own, -own, counted)[1]
        return float(hits / weight_below(-own, -answers, weights)[1] @ counted / counted.sum())

    def influence(self, truth: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """A row moves the precision at each threshold that it reaches, and may add a threshold."""
        own, ranked = np.sort(answers[truth]), np.sort(answers)
        flagged = _reaching(ranked, own)
        precisions = _reaching(own, own) / flagged
        reached = own.searchsorted(answers, "right")
        raised, lowered = (np.append(0, np.cumsum(v / flagged))[reached] for v in (1, precisions))
        added = precisions[reached - 1] - precisions.mean()
        return (truth * (added + raised) - lowered) / len(own)


def _reaching(ranked: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """How many of the sorted values are at or above each threshold."""
    return len(ranked) - ranked.searchsorted(thresholds)
