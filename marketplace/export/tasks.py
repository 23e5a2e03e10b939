"""Each task's link and answers, as `marketplace.tasks` has them, and so the graph's outputs."""

from abc import ABC, abstractmethod

import numpy as np

from marketplace.export.graph import NotExportableError, Value
from marketplace.learning.delivered import Delivered
from marketplace.prediction.estimator import StudyClassifier
from marketplace.tasks import _rates, classification
from marketplace.tasks.counts import Counts
from marketplace.tasks.survival import Survival

PREDICTION, PROBABILITIES = "prediction", "probabilities"


class Link(ABC):
    def __init__(self, model: Delivered) -> None:
        self.model = model

    def estimates_of(self, outputs: Value) -> Value:
        return outputs

    def outputs_of(self, estimates: Value) -> Value:
        return estimates

    def sharpened(self, fitted: Value, power: float) -> Value:
        return fitted

    def with_offsets(self, outputs: Value) -> Value:
        return outputs + self.model.blend.offsets if self.model.blend else outputs

    @abstractmethod
    def answer(self, outputs: Value, exposures: Value | None) -> None:
        """Give the graph its outputs."""


class _Regression(Link):
    def answer(self, outputs: Value, exposures: Value | None) -> None:
        layout = self.model.layout
        found = self.with_offsets(outputs) * layout.target_scale + layout.target_centre
        outputs.graph.output(PREDICTION, found.take(0))


class _Classes(Link):
    def estimates_of(self, outputs: Value) -> Value:
        return outputs.op("Softmax")

    def outputs_of(self, estimates: Value) -> Value:
        return estimates.op("Max", classification._TINY).op("Log")

    def sharpened(self, fitted: Value, power: float) -> Value:
        raised = fitted.op("Max", classification._LEAST_SHARE) ** power
        return raised / raised.reduce("Sum", 1)

    def answer(self, outputs: Value, exposures: Value | None) -> None:
        estimator = StudyClassifier(self.model)
        order = estimator._order
        best = self.with_offsets(outputs).op("ArgMax", dtype=np.int64, axis=1, keepdims=0)
        outputs.graph.output(PREDICTION, best.look_up(estimator.classes_[order.argsort()]))
        outputs.graph.output(PROBABILITIES, self.estimates_of(outputs).take(order), [len(order)])


class _Rates(Link):
    def estimates_of(self, outputs: Value) -> Value:
        return outputs.op("Clip", _rates._LOWEST, _rates._HIGHEST).op("Exp")

    def outputs_of(self, estimates: Value) -> Value:
        return estimates.op("Max", np.exp(_rates._LOWEST)).op("Log")

    def sharpened(self, fitted: Value, power: float) -> Value:
        raised = (1 + (fitted - 1) / power).op("Max", 0) ** power
        return raised.op("Clip", _rates._LEAST_RATE, np.exp(_rates._HIGHEST))

    def answer(self, outputs: Value, exposures: Value | None) -> None:
        task, blend, graph = self.model.task, self.model.blend, outputs.graph
        found = self.estimates_of(self.with_offsets(outputs))
        if isinstance(task, Counts):
            found = found * task.expected(np.ones(1))
        if exposures is not None:
            wrong = exposures.op("IsNaN") | (exposures < 0)
            found = found * exposures.unless(wrong, "a count needs an exposure of 0 or more")
        graph.output(PREDICTION, found.take(0))
        if isinstance(task, Survival):
            slope = (blend.calibration if blend and blend.calibration else [1.0])[0]
            risks = self.estimates_of(outputs * slope).take(0)
            # A chance is that of a row with an output of 0, to the power of the risk.
            for name, [usual] in self.model.details(np.zeros((1, 1))).items():
                graph.output(name, graph.op("Pow", usual, risks))


_LINKS: dict[str, type[Link]] = {
    "classification": _Classes,
    "regression": _Regression,
    "counts": _Rates,
    "survival": _Rates,
}


def link_of(model: Delivered) -> Link:
    if (name := model.layout.task) not in _LINKS:
        raise NotExportableError(
            f"data.task={name}, which is a task of your own", "run the study with a built-in task"
        )
    return _LINKS[name](model)
