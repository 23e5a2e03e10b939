"""model.safetensors: a state dict, with the preprocessing and the labels in its metadata."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from marketplace.config.settings import ModelSettings, ReadOptions
from marketplace.errors import InputError
from marketplace.files import write_whole
from marketplace.learning.network import Network
from marketplace.records import Frozen
from marketplace.schema import Schema

MODEL_FILE = "model.safetensors"


class Card(Frozen):
    format: Literal[1] = 1
    model: ModelSettings
    layout: Schema
    reading: ReadOptions


def save_model(path: Path, network: Network, reading: ReadOptions) -> None:
    card = Card(model=network.spec, layout=network.layout, reading=reading)
    state = {k: v.cpu().contiguous().clone() for k, v in network.module.state_dict().items()}
    write_whole(path, save(state, {"fedmarket": card.model_dump_json()}))


def load_model(path: Path) -> tuple[Network, Card]:
    try:
        with safe_open(path, "pt") as file:
            card = Card.model_validate_json(file.metadata()["fedmarket"])
            names = file.keys()
            state = {name: file.get_tensor(name) for name in names}
    except OSError:
        raise InputError(f"{path} cannot be read; did this study train a model?") from None
    except (SafetensorError, KeyError, TypeError, ValidationError):
        raise InputError(f"{path} is not a fedmarket model of format 1") from None
    network = Network(card.model, card.layout)
    try:
        network.module.load_state_dict(state)
    except RuntimeError:
        raise InputError(f"{path} no longer fits the class {card.model.target}") from None
    return network, card
