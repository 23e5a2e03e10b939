"""The kinds of model that a study can train. The file NAME.py here defines `model=NAME`.

A model is one flat vector of float32, its weights, so that a wave of models can travel as one
array. A learner says how such a vector starts, improves at a seller, predicts, and is saved.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from marketplace.config.settings import ModelSettings
from marketplace.errors import RefusalError
from marketplace.federation.messages import Agreement, Sgd
from marketplace.notes import Note
from marketplace.plugins import load_plugin
from marketplace.schema import Schema
from marketplace.seeds import derive
from marketplace.tasks import task_of


@dataclass(frozen=True)
class LocalRound:
    """One model's round at one seller. Rows are given as positions in the seller's x and y."""

    weights: np.ndarray  # (size,): the global model
    rows: np.ndarray  # (n,): all rows that the model may learn from
    batches: np.ndarray  # (steps, batch size): those rows in the order of SGD
    sgd: Sgd
    mu: float  # FedProx's proximal weight, or 0
    correction: np.ndarray | None  # (trainable,): SCAFFOLD's c - c_i
    seed: int
    fixed: bool = False  # whether running statistics are used as they are, and not updated

    def pull(self, trainable: int) -> np.ndarray | None:
        """correction - mu * weights: the part of each step's direction that the round fixes."""
        if not self.mu:
            return self.correction
        anchor = -np.float32(self.mu) * self.weights[:trainable]
        return anchor if self.correction is None else anchor + self.correction


class Learner(ABC):
    # The `MarketStrategy` that combines the sellers' results. With None, `strategy=` says which.
    strategy: type[Any] | None = None
    # Whether a missing cell reaches it as NaN. Otherwise the cell holds the column's mean.
    reads_missing = False

    def __init__(self, spec: ModelSettings, layout: Schema) -> None:
        self.spec, self.layout, self.task = spec, layout, task_of(layout)

    @classmethod
    def check(cls, agreement: Agreement, scaling_chosen: bool) -> list[Note]:
        """Raise `InputError` if the agreed model could not be trained. Return any notes.

        `scaling_chosen` says that the user chose how features are scaled, and not the study.
        """
        return []

    @property
    @abstractmethod
    def size(self) -> int:
        """The length of a model's vector."""

    @property
    def trainable(self) -> int:
        """How many leading entries follow the strategy's rule. The others are averaged."""
        return self.size

    def start(self, seed: int) -> np.ndarray:
        """The weights (size,) before any training."""
        return np.zeros(self.size, dtype=np.float32)

    def hold_frozen(self, seed: int) -> str | None:
        """Take what training never changes out of the vector, and keep it as `start` makes it.

        Return its digest, or None if the model has no such part.
        """
        return None

    @abstractmethod
    def local_step(self, x: np.ndarray, y: np.ndarray, job: LocalRound) -> tuple[np.ndarray, float]:
        """A seller's new weights (size,), and its training loss."""

    def local_steps(
        self, x: np.ndarray, y: np.ndarray, jobs: Sequence[LocalRound]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights (jobs, size) and losses (jobs,) of a wave, for a learner that can batch."""
        weights, losses = zip(*(self.local_step(x, y, job) for job in jobs), strict=True)
        return np.array(weights, dtype=np.float32), np.array(losses)

    @abstractmethod
    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The task's outputs (n, outputs), such as logits, for scaled rows x."""

    def save(self, weights: np.ndarray, metadata: dict[str, str]) -> bytes:
        """The content of model.safetensors."""
        return safetensors.numpy.save({"weights": weights}, metadata)

    def load(self, path: Path) -> np.ndarray:
        """The weights that `save` wrote."""
        return safetensors.numpy.load_file(path)["weights"]


def get_learner(spec: ModelSettings) -> type[Learner]:
    name = "dense" if spec.dense else spec.learner
    if spec.on_fixed_features:
        name = "corrected" if name == "trees" else "fixed_features"
    return load_plugin(Learner, "model", name)


class FrozenMismatchError(RefusalError):
    """This machine builds the model with another frozen part than the study agreed on."""


def start_seed(agreement: Agreement) -> int:
    return derive(agreement.terms.seed, "start")


def agreed_learner(agreement: Agreement) -> Learner:
    """The learner whose vectors are the ones that travel under this agreement."""
    learner = get_learner(agreement.model)(agreement.model, agreement.layout)
    if agreement.frozen and learner.hold_frozen(start_seed(agreement)) != agreement.frozen:
        raise FrozenMismatchError(
            f"the frozen weights of {agreement.model.target} changed since this study began; "
            "restore them, or choose another out="
        )
    return learner


def draw_batches(
    rows: np.ndarray, steps: int, size: int, seed: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Shuffled passes over `rows`, cut into (steps, size).

    A pass runs on into the next, so every batch is full and none has a single row. With `weights`
    (rows,), a row comes up in proportion to its own, so that no learner need know of them.
    """
    if weights is not None:
        rng, ends = np.random.default_rng(seed), weights.cumsum()
        marks = (np.arange(steps * size) + rng.random()) * ends[-1] / (steps * size)
        return rng.permutation(rows[ends[:-1].searchsorted(marks)]).reshape(steps, size)
    passes = np.tile(rows, (-(-steps * size // len(rows)), 1))
    shuffled = np.random.default_rng(seed).permuted(passes, axis=1)
    return shuffled.ravel()[: steps * size].reshape(steps, size)
