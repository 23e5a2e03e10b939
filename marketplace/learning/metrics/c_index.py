import math

import numpy as np

from marketplace.learning.metrics import Predictions, Proportion
from marketplace.schema import Schema
from marketplace.split import numbered
from marketplace.wording import number

_FEW = 100  # rows, up to which comparing all pairs is the quicker way


class Concordance(Proportion):
    """Harrell's: of the pairs whose order is known, the share whose higher risk ended first.

    A row that was censored at the time of an event outlived it. Equal risks count half.
    """

    title, task = "concordance", "survival"
    by_rank = weighs = True
    percent, gain_unit = False, "units of concordance"
    needs = "rows that outlived an event; add rows whose event was seen"

    def measure(self, predictions: Predictions) -> float:
        events, times = predictions.y[:, 0] > 0, predictions.y[:, 1]
        risks, weights = predictions.outputs[:, 0], predictions.row_weights
        stages = 2 * numbered(times) + ~events
        counted = weights * events
        pairs = counted @ (weights.sum() - np.bincount(stages, weights).cumsum()[stages])
        if pairs <= 1e-9 * weights.sum() ** 2 / len(weights) ** 2:
            return math.nan
        return float(np.clip(0.5 + counted @ _leads(stages, risks, weights) / (2 * pairs), 0, 1))

    def standard_error(self, predictions: Predictions) -> float:
        """Even a perfect sample leaves the doubt of one more event."""
        events = np.count_nonzero(predictions.y[:, 0])
        return math.hypot(super().standard_error(predictions), 0.35 / (events + 1))

    def chance(self, layout: Schema) -> float:
        return 0.5

    def show(self, score: float) -> str:
        return f"{score:.3f}"

    def show_gain(self, gain: float) -> str:
        return f"{gain:z.3f}" if abs(gain) < 10 else number(gain)


def _leads(stages: np.ndarray, risks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the weight of later stages with a lower risk, less that with a higher one.

    Two ranks first differ in one bit. So for each bit, the rows that agree in all higher bits are
    put in order of stage, and a running sum counts those that have the other value of this one.
    """
    if len(stages) <= _FEW:
        return np.sign(risks[:, None] - risks) * (stages > stages[:, None]) @ weights
    ranks, found = numbered(risks), np.zeros(len(risks))
    order = np.argsort(stages, kind="stable")
    for bit in reversed(range(int(ranks.max()).bit_length())):
        family, high = ranks[order] >> (bit + 1), (ranks[order] >> bit) & 1
        apart = np.append(np.diff(family) != 0, True)
        starts, stops = (
            _run_ends(apart | np.append(np.diff(stages[order]) != 0, True)),
            _run_ends(apart),
        )
        highs, lows = (np.cumsum(weights[order] * side) for side in (high, 1 - high))
        found[order] += np.where(high, lows[stops] - lows[starts], highs[starts] - highs[stops])
        order = np.append(order[high == 0], order[high == 1])
    return found


def _run_ends(last: np.ndarray) -> np.ndarray:
    """For each place, the end of its run. `last` marks the ends."""
    return np.flatnonzero(last)[np.cumsum(last) - last]
