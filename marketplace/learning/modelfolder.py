"""The files of a delivered model: their names, and how they are written and checked.

model.safetensors holds the study's first model. Any other is NAME.safetensors, and where the
buyer's side finished the model, blend.safetensors says how they all go together. One seal ties them
together, and the model card beside them names it.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from marketplace.card import CARD_FILE, CARD_PAGE, load_card
from marketplace.config.reading import ReadOptions
from marketplace.errors import InputError
from marketplace.formats import model as older
from marketplace.learning.blend.model import BLEND_FILE, Blend
from marketplace.learning.learners import Learner
from marketplace.learning.modelfile import (
    CURE,
    MODEL_FILE,
    Card,
    card_of,
    damaged,
    load_model,
    model_bytes,
)
from marketplace.learning.seal import Unsealed, model_id, sealed, unsealed
from marketplace.together import located, write_together

REFIT_FILE = "refit.json"
_BESIDE = CARD_FILE, CARD_PAGE, REFIT_FILE  # They tell of one model, and come and go with it.
_JUDGED, _ENDING = "judged-", ".safetensors"  # before and after a file's name
Files = dict[str, bytes]  # by name


@dataclass(frozen=True)
class Bought:
    """With dated rows, the weights that are `judged` have not seen the days that judge."""

    learner: Learner
    weights: np.ndarray
    judged: np.ndarray


@dataclass(frozen=True)
class Checked:
    """A folder whose files are whole, and of one model."""

    id: str | None  # that of its seal
    paths: dict[str, Path]
    files: Files
    cards: dict[str, Card]  # by file
    blend: Blend | None

    @property
    def card(self) -> Card:
        return self.cards[MODEL_FILE]

    @property
    def models(self) -> dict[str, str]:
        """The file of each model, by the name that a blend has for it. The first comes first."""
        others = [name for name in self.cards if not name.startswith((MODEL_FILE, _JUDGED))]
        return {self.card.model.name: MODEL_FILE} | {n.removesuffix(_ENDING): n for n in others}

    def load(self, file: str) -> Bought:
        learner, weights, _ = load_model(self.paths[file], self.cards[file])
        judged = self.paths[_JUDGED + file] if _JUDGED + file in self.cards else None
        return Bought(learner, weights, learner.load(judged) if judged else weights)


def model_files(
    models: Mapping[str, Bought], reading: ReadOptions, blend: Blend | None, blended: bool = False
) -> Files:
    """Sealed. Models that are `blended` elsewhere are marked as unfit to answer without it."""
    files = {BLEND_FILE: blend.to_bytes()} if blend else {}
    for number, (name, own) in enumerate(models.items()):
        file, first = name + _ENDING if number else MODEL_FILE, not number
        files[file] = model_bytes(
            own.learner, own.weights, reading, first and bool(blend or blended)
        )
        if not np.array_equal(own.judged, own.weights, equal_nan=True):
            files[_JUDGED + file] = model_bytes(own.learner, own.judged, reading)
    return sealed(files)


def id_of(files: Files) -> str:
    found = unsealed(files[MODEL_FILE])
    assert found and found.seal
    return model_id(found.seal)


def write_files(folder: Path, files: Files) -> None:
    """In place of the folder's model: whole, or not at all."""
    present = {name: folder / name for name in (*files, BLEND_FILE, *_BESIDE)}
    present = {name: path for name, path in present.items() if path.exists()}
    same = present.keys() == files.keys() and present.items() <= located(folder).items()
    if not (same and all(path.read_bytes() == files[name] for name, path in present.items())):
        write_together(folder, files, delete=(BLEND_FILE, *_BESIDE))


def whole_files(folder: Path) -> Files | None:
    """A finished model with what stands beside it, or None if any of that is amiss."""
    with suppress(InputError):
        found = check(folder, to_predict=False)
        beside = {name: found.paths[name].read_bytes() for name in _BESIDE if name in found.paths}
        if found.id is None or (CARD_PAGE in beside and load_card(folder)):
            return found.files | beside
    return None


def check(folder: Path, to_predict: bool = True) -> Checked:
    """Raise `InputError` for a missing, damaged or foreign file. To predict, some are not read."""
    paths, files, read = located(folder), Files(), dict[str, Unsealed]()

    def part(name: str) -> Unsealed:
        if name not in read:
            files[name] = _content(folder, name, paths)
            own = unsealed(files[name])
            if own is None or not (own.seal or older.needs_no_seal(own.card)):
                raise damaged(folder / name)
            read[name] = own
        return read[name]

    first = part(MODEL_FILE)
    card, seal = card_of(first.card, folder / MODEL_FILE), first.seal
    names = {name for name in seal or () if not (to_predict and name.startswith(_JUDGED))}
    for name in sorted(names | (paths.keys() & {BLEND_FILE})):
        if (part(name).seal, part(name).digest) != (seal, seal and seal.get(name)):
            raise _foreign(folder, name)
    if card.blended and BLEND_FILE not in read:
        raise InputError(
            f"{folder} lacks {BLEND_FILE}, without which the purchased models give other answers "
            "than the study scored. A platform's folder never has it: use the buyer's, under "
            f"studies/ in its state folder. Elsewhere {CURE}"
        )
    blend = None
    if BLEND_FILE in read:
        blend = Blend.from_bytes(read[BLEND_FILE].card, files[BLEND_FILE], folder / BLEND_FILE)
    if seal is None:
        stored = read[BLEND_FILE].card if blend else {}
        names = older.named_files(first.card, stored) if blend else set()
        names |= {name for name in paths if name.endswith(_ENDING) and not to_predict}
        for name in sorted({MODEL_FILE, *names} - {BLEND_FILE}):
            card_of((own := part(name)).card, folder / name)
            if own.seal or not older.belongs(name, own.card, own.arrays, first.card, stored):
                raise _foreign(folder, name)
    if _card_id(paths) not in (None, id := seal and model_id(seal)):
        raise _foreign(folder, CARD_FILE)
    others = {n: own for n, own in read.items() if n not in (MODEL_FILE, BLEND_FILE)}
    cards = {MODEL_FILE: card} | {n: card_of(own.card, folder / n) for n, own in others.items()}
    return Checked(id or None, paths, files, cards, blend if card.blended else None)


def _content(folder: Path, name: str, paths: dict[str, Path]) -> bytes:
    if name not in paths:
        doubt = "did this study train a model? If so, " * (name == MODEL_FILE)
        raise InputError(f"{folder / name} is missing; {doubt}{CURE}")
    try:
        return paths[name].read_bytes()
    except OSError as error:
        raise InputError(f"{folder / name} cannot be read: {error.strerror}") from None


def _foreign(folder: Path, name: str) -> InputError:
    other = BLEND_FILE if name == MODEL_FILE else MODEL_FILE
    return InputError(f"{folder}: {name} and {other} are not of one study's model; {CURE}")


def _card_id(paths: dict[str, Path]) -> str | None:
    """A model of a single file has no other witness."""
    with suppress(LookupError, OSError, TypeError, ValueError):
        return str(json.loads(paths[CARD_FILE].read_bytes())["model"])
    return None
