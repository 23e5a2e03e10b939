"""The model that a study delivers, and how `predict` uses it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from marketplace.errors import InputError
from marketplace.learning.blend.model import Blend, Estimates
from marketplace.learning.learners import Learner
from marketplace.learning.modelfile import Card
from marketplace.learning.modelfolder import check
from marketplace.schema import Schema, held
from marketplace.tasks import Task, task_of
from marketplace.together import stamp

Model = tuple[Learner, np.ndarray]  # with its weights


@dataclass(frozen=True)
class Delivered:
    card: Card
    models: dict[str, Model]  # by name
    blend: Blend | None

    @property
    def layout(self) -> Schema:
        """The study's schema, with the features that only the buyer's own models read."""
        return self.card.layout.widened(self.blend.columns if self.blend else [])

    @property
    def task(self) -> Task:
        return task_of(self.card.layout)

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """The task's outputs (n, outputs), for rows in the form of `layout`.

        A missing cell is NaN.
        """
        outputs = {
            name: learner.predict(weights, inputs_for(learner, x))
            for name, (learner, weights) in self.models.items()
        }
        if self.blend is None:
            return outputs[self.card.model.name]
        estimates = {name: self.task.estimates_of(own) for name, own in outputs.items()}
        return self.blend.outputs(x, estimates, self.task)

    def details(self, outputs: np.ndarray) -> dict[str, list[float]]:
        """The columns that stand beside the answers in a table, by name."""
        return self.task.details(outputs, self.blend.calibration if self.blend else [])

    def with_offsets(self, outputs: np.ndarray) -> np.ndarray:
        """The outputs that decide an answer, which thus need not be the most likely class."""
        return outputs + self.blend.offsets if self.blend else outputs


def inputs_for(learner: Learner, x: np.ndarray) -> np.ndarray:
    """The rows that a blend reads, as one of its purchased models reads them.

    It saw nothing beyond the schema's limit, where a network's straight line would run wild.
    """
    x = held(x, learner.layout.limit)
    if learner.layout.kind != "table":
        return x
    x = np.ascontiguousarray(x[:, : learner.layout.shape[0]])
    return x if learner.reads_missing else np.where(np.isnan(x), np.float32(0), x)


def estimates_by_purchase(models: list[Model], x: np.ndarray) -> list[Estimates]:
    """Each learner comes with the weights of all purchases. A model that overflows is left out."""
    purchases: list[dict[str, np.ndarray]] = [{} for _ in models[0][1]]
    for learner, stack in models:
        inputs = inputs_for(learner, x)
        for purchase, weights in zip(purchases, stack, strict=True):
            if np.isfinite(outputs := learner.predict(weights, inputs)).all():
                purchase[learner.spec.name] = learner.task.estimates_of(outputs)
    return list(purchases)


def open_delivered(folder: Path) -> Delivered:
    """It is read again if a delivery or a refit replaces it meanwhile."""
    while True:
        before = stamp(folder, ".safetensors")
        try:
            found = _opened(folder)
        except (InputError, OSError):
            if stamp(folder, ".safetensors") == before:
                raise
        else:
            if stamp(folder, ".safetensors") == before:
                return found


def _opened(folder: Path) -> Delivered:
    found = check(folder)
    used = found.blend.purchased if found.blend else {found.card.model.name}
    loaded = {name: found.load(file) for name, file in found.models.items() if name in used}
    models = {name: (own.learner, own.weights) for name, own in loaded.items()}
    return Delivered(found.card, models, found.blend)
