"""model.safetensors: a model's weights, with the preprocessing and the labels in its metadata."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, ValidationError
from safetensors import SafetensorError, safe_open

from marketplace.config.settings import ModelSettings, ReadOptions
from marketplace.errors import InputError
from marketplace.files import write_whole
from marketplace.learning.learners import Learner, get_learner
from marketplace.records import Frozen
from marketplace.schema import Schema

MODEL_FILE = "model.safetensors"


class Card(Frozen):
    format: Literal[1, 2] = 1  # Format 2 adds `blended`, and is written only where that is set.
    model: ModelSettings
    layout: Schema
    reading: ReadOptions
    blended: bool = Field(False, exclude_if=lambda blended: not blended)  # is it part of a blend?


def save_model(
    path: Path, learner: Learner, weights: np.ndarray, reading: ReadOptions, blended: bool = False
) -> None:
    card = Card(model=learner.spec, layout=learner.layout, reading=reading)
    if blended:
        card = card.model_copy(update={"format": 2, "blended": True})
    write_whole(path, learner.save(weights, {"fedmarket": card.model_dump_json()}))


def load_model(path: Path) -> tuple[Learner, np.ndarray, Card]:
    try:
        with safe_open(path, "np") as file:
            card = Card.model_validate_json(file.metadata()["fedmarket"])
    except OSError:
        raise InputError(f"{path} cannot be read; did this study train a model?") from None
    except (SafetensorError, KeyError, TypeError, ValidationError):
        raise InputError(f"{path} is not a fedmarket model of format 1 or 2") from None
    learner = get_learner(card.model)(card.model, card.layout)
    return learner, learner.load(path), card
