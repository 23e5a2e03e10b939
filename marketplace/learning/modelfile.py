"""model.safetensors: a model's weights, with the preprocessing and the labels in its metadata."""

import json
from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors import SafetensorError, safe_open

from marketplace.config.reading import ReadOptions, Remembered
from marketplace.config.settings import ModelSettings
from marketplace.errors import InputError
from marketplace.formats import upgraded
from marketplace.formats.model import MODEL
from marketplace.learning.learners import Learner, get_learner
from marketplace.records import Frozen
from marketplace.schema import Schema

MODEL_FILE = "model.safetensors"
CURE = (
    "`fedmarket accept STUDY_DIR` repairs the study's folder and charges nothing, and a copy needs "
    "all of its *.safetensors files"
)


class Card(Frozen):
    format: Literal[5] = 5
    model: ModelSettings
    layout: Schema
    reading: Remembered
    blended: bool = False  # is it part of a blend?


def model_bytes(
    learner: Learner, weights: np.ndarray, reading: ReadOptions, blended: bool = False
) -> bytes:
    """The file before it is sealed."""
    remembered = Remembered.of(reading, reading.before)
    card = Card(model=learner.spec, layout=learner.layout, reading=remembered, blended=blended)
    return learner.save(weights, {"fedmarket": card.model_dump_json()})


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or no fedmarket model of format 1 to 5; {CURE}")


def card_of(stored: Any, path: Path) -> Card:
    try:
        return Card.model_validate(upgraded(stored, MODEL))
    except ValueError:
        raise damaged(path) from None


def read_card(path: Path) -> Card:
    """From the file's header alone, whose seal is not checked."""
    try:
        with safe_open(path, "np") as file:
            return card_of(json.loads(file.metadata()["fedmarket"]), path)
    except OSError:
        raise InputError(f"{path} cannot be read; did this study train a model?") from None
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise damaged(path) from None


def load_model(path: Path, card: Card | None = None) -> tuple[Learner, np.ndarray, Card]:
    """One file by itself. `modelfolder.check` says whether it is whole, and gives its `card`."""
    card = card or read_card(path)
    learner = get_learner(card.model)(card.model, card.layout)
    try:
        return learner, learner.load(path), card
    except SafetensorError:
        raise damaged(path) from None
