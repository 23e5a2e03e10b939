"""Metrics that score one class against the rest, and the choice of the positive class."""

import copy
import math
import re
from abc import abstractmethod

import numpy as np

from marketplace.codes import label_key
from marketplace.learning.metrics import Predictions, Proportion
from marketplace.schema import Schema

_YES = ("yes", "y", "true", "t", "positive", "pos", "present")
_NO = re.compile(r"(no|n|false|f|negative|neg|absent|none)|(no|not|non)[ _-].*")
_NUMBER = re.compile(r"-?\d+")


def named_positive(labels: list[str]) -> int | None:
    """Which of two classes their names make the positive one, if they do."""
    keys = [label_key(label) for label in labels]
    if all(map(_NUMBER.fullmatch, keys)):
        return int(int(keys[1]) > int(keys[0]))
    # Alone, a letter is more likely an initial, as in F and M.
    letters = sorted(keys) in (["n", "y"], ["f", "t"])
    first, second = (
        (key in _YES) - bool(_NO.fullmatch(key)) if letters or len(key) > 1 else 0 for key in keys
    )
    return None if first == second else int(second > first)


def weight_below(
    values: np.ndarray, others: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each value, the weight of the `others` that are below it, and of those not above it."""
    order = np.argsort(others)
    ranked, totals = others[order], np.append(0, weights[order].cumsum())
    return totals[ranked.searchsorted(values)], totals[ranked.searchsorted(values, "right")]


class OneVsRest(Proportion):
    """The score of the positive class of two, or else the mean over the classes in the rows.

    A row whose label the study does not know is one of the rest for every class.
    """

    task, weighs = "classification", True
    needs = (
        "two classes, each with two rows or more; label more rows of the rare class, "
        "or choose metric=log_loss"
    )

    @abstractmethod
    def binary(self, truth: np.ndarray, answers: np.ndarray, weights: np.ndarray) -> float:
        """One class's score. `truth` (n,) marks its rows, which are some but not all."""

    @abstractmethod
    def influence(self, truth: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """The derivative (n,) of `binary` by each row's weight."""

    def answers(self, predictions: Predictions) -> np.ndarray:
        """Numbers (classes, n) that rank the rows as each class's probability does."""
        logits = np.ascontiguousarray(predictions.outputs.T, dtype=np.float64)
        if len(logits) == 2:
            return logits - logits[::-1]
        odds = np.exp(logits - logits.max(axis=0))
        return odds / odds.sum(axis=0)

    def for_buyer(self, y: np.ndarray, layout: Schema) -> "OneVsRest":
        """Where the names do not tell, the positive class is the buyer's rarer one."""
        fixed = copy.copy(self)
        if layout.outputs == 2:
            named = named_positive(layout.labels)
            fixed.positive = int((y == 1).sum() <= (y == 0).sum()) if named is None else named
        return fixed

    def scored_classes(self, predictions: Predictions) -> list[int]:
        y, layout = predictions.y, predictions.layout
        counts = np.bincount(y + 1, minlength=layout.outputs + 1)[1:].tolist()
        wanted = range(layout.outputs) if layout.outputs > 2 else [self._positive(layout)]
        return [number for number in wanted if 0 < counts[number] < len(y)]

    def measure(self, predictions: Predictions) -> float:
        weights = predictions.row_weights
        scores = [self.binary(*problem, weights) for problem in self._problems(predictions)]
        return sum(scores) / len(scores) if scores else math.nan

    def standard_error(self, predictions: Predictions) -> float:
        """The infinitesimal jackknife, plus `doubt` for each class."""
        self.checked(predictions)
        problems = self._problems(predictions)
        influence = np.sum([self.influence(*problem) for problem in problems], axis=0)
        doubts = np.array([self.doubt(truth) for truth, _ in problems])
        return math.sqrt(influence @ influence + doubts @ doubts) / len(problems)

    def doubt(self, truth: np.ndarray) -> float:
        """About what one more missed row would cost, so that a perfect sample leaves doubt."""
        return 0.5 / (truth.sum() + 1)

    def chance(self, layout: Schema) -> float:
        """A guess scores about a class's share of the rows, which may be near 0 for a lone one."""
        return 1 / layout.outputs if layout.outputs > 2 else 0.0

    def _positive(self, layout: Schema) -> int:
        if self.positive is not None:
            return self.positive
        return 0 if named_positive(layout.labels) == 0 else 1

    def _problems(self, predictions: Predictions) -> list[tuple[np.ndarray, np.ndarray]]:
        answers = self.answers(predictions)
        return [(predictions.y == c, answers[c]) for c in self.scored_classes(predictions)]
