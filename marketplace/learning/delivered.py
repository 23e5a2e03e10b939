"""The model that a study delivers: its files, and how `predict` uses them.

model.safetensors holds the study's first model. Any other is NAME.safetensors, and where the
buyer's side finished the model, blend.safetensors says how they all go together.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from marketplace.config.reading import ReadOptions
from marketplace.errors import InputError
from marketplace.files import write_whole
from marketplace.learning.blend.model import BLEND_FILE, Blend, Estimates
from marketplace.learning.learners import Learner
from marketplace.learning.modelfile import MODEL_FILE, Card, load_model, model_bytes, weights_digest
from marketplace.schema import Schema, held
from marketplace.tasks import Task, task_of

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


def save_models(
    folder: Path, models: Sequence[Model], reading: ReadOptions, blended: bool = False
) -> None:
    for number, (learner, weights) in enumerate(models):
        name = f"{learner.spec.name}.safetensors" if number else MODEL_FILE
        write_whole(folder / name, model_bytes(learner, weights, reading, blended and not number))


def open_delivered(folder: Path) -> Delivered:
    learner, weights, card = load_model(folder / MODEL_FILE)
    models = {card.model.name: (learner, weights)}
    blend = Blend.load(folder / BLEND_FILE) if (folder / BLEND_FILE).exists() else None
    for name, digest in blend.parts.items() if blend else ():
        if (folder / name).exists() and weights_digest((folder / name).read_bytes()) != digest:
            raise InputError(
                f"{folder}: {name} and {BLEND_FILE} are not of one study, or one is damaged; copy "
                "all of the model's files again from the buyer's own folder for this study"
            )
    if not card.blended:
        return Delivered(card, models, None)
    if blend is None:
        logging.getLogger("fedmarket").warning(
            "%s lacks %s, so the purchased model answers alone, and the study's scores do not "
            "hold for it. The finished model is in the buyer's own folder for this study.",
            folder,
            BLEND_FILE,
        )
        return Delivered(card, models, None)
    for name in blend.purchased - models.keys():
        models[name] = load_model(folder / f"{name}.safetensors")[:2]
    return Delivered(card, {name: models[name] for name in blend.purchased}, blend)
