"""The model that a study delivers, as `predict` uses it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from marketplace.learning.learners import Learner
from marketplace.learning.modelfile import MODEL_FILE, Card, load_model


@dataclass(frozen=True)
class Delivered:
    card: Card
    learner: Learner
    weights: np.ndarray

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """Logits (n, classes) or standardised targets (n, 1). In x, a missing cell is NaN."""
        return self.learner.predict(self.weights, x if self.learner.reads_missing else filled(x))

    def classes(self, outputs: np.ndarray) -> np.ndarray:
        """The class number (n,) that the model answers with, which need not be the most likely."""
        return outputs.argmax(axis=1)


def filled(x: np.ndarray) -> np.ndarray:
    """Scaled rows, with each missing cell at its column's centre."""
    return np.where(np.isnan(x), np.float32(0), x)


def open_delivered(folder: Path) -> Delivered:
    learner, weights, card = load_model(folder / MODEL_FILE)
    return Delivered(card, learner, weights)
