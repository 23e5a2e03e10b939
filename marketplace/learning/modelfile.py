"""model.safetensors: a model's weights, with the preprocessing and the labels in its metadata."""

import hashlib
import json
from pathlib import Path
from typing import Literal

import numpy as np
from safetensors import SafetensorError, safe_open

from marketplace.config.reading import ReadOptions, Remembered
from marketplace.config.settings import ModelSettings
from marketplace.errors import InputError
from marketplace.formats import upgraded
from marketplace.formats.records import MODEL
from marketplace.learning.learners import Learner, get_learner
from marketplace.records import Frozen
from marketplace.schema import Schema

MODEL_FILE = "model.safetensors"


class Card(Frozen):
    format: Literal[4] = 4
    model: ModelSettings
    layout: Schema
    reading: Remembered
    blended: bool = False  # is it part of a blend?


def model_bytes(
    learner: Learner, weights: np.ndarray, reading: ReadOptions, blended: bool = False
) -> bytes:
    remembered = Remembered.of(reading, reading.before)
    card = Card(model=learner.spec, layout=learner.layout, reading=remembered, blended=blended)
    return learner.save(weights, {"fedmarket": card.model_dump_json()})


def weights_digest(content: bytes) -> str:
    """Of a model file without its header, whose first 8 bytes give its length."""
    return hashlib.sha256(content[8 + int.from_bytes(content[:8], "little") :]).hexdigest()


def read_card(path: Path) -> Card:
    try:
        with safe_open(path, "np") as file:
            return Card.model_validate(upgraded(json.loads(file.metadata()["fedmarket"]), MODEL))
    except OSError:
        raise InputError(f"{path} cannot be read; did this study train a model?") from None
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a fedmarket model of format 1 to 4") from None


def load_model(path: Path) -> tuple[Learner, np.ndarray, Card]:
    card = read_card(path)
    learner = get_learner(card.model)(card.model, card.layout)
    return learner, learner.load(path), card
