"""The models that the buyer has paid for. Each study's folder holds all that its blend may use."""

import hashlib
import itertools
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from marketplace.config.reading import ReadOptions
from marketplace.federation.messages import Earlier
from marketplace.files import write_whole
from marketplace.learning.blend.model import BLEND_FILE, Blend, Estimates
from marketplace.learning.delivered import Model, inputs_for
from marketplace.learning.learners import Learner
from marketplace.learning.modelfile import (
    MODEL_FILE,
    load_model,
    model_bytes,
    read_card,
    weights_digest,
)
from marketplace.party import study_folder
from marketplace.sales import read_sales
from marketplace.schema import fold

_JUDGED = "judged-"  # before a file's name


@dataclass(frozen=True)
class Bought:
    """With dated rows, the weights that are `judged` have not seen the days that judge."""

    learner: Learner
    weights: np.ndarray
    judged: np.ndarray


Shelf = dict[str, Bought]  # by the name that a blend has for each


def estimates(shelf: Shelf, x: np.ndarray) -> tuple[Estimates, Estimates]:
    """Those of the delivered models, and of the ones that are judged."""
    delivered, judged = {}, {}
    for name, own in shelf.items():
        learner, inputs = own.learner, inputs_for(own.learner, x)
        delivered[name] = learner.task.estimates_of(learner.predict(own.weights, inputs))
        judged[name] = delivered[name]
        if not np.array_equal(own.judged, own.weights, equal_nan=True):
            judged[name] = learner.task.estimates_of(learner.predict(own.judged, inputs))
    return delivered, judged


def numbered(shelf: Shelf, beside: Shelf) -> Shelf:
    """Under names such as mlp-1, which neither a new model nor one `beside` them has."""
    found: Shelf = {}
    for own in shelf.values():
        names = (f"{own.learner.spec.name}-{number}" for number in itertools.count(1))
        found[next(name for name in names if name not in found | beside)] = own
    return found


def last_purchase(state: Path, study: str, reading: ReadOptions) -> Earlier | None:
    """The latest other study that bought models of the same label."""
    sold = {sale.study for sale in read_sales(state)} - {study}
    paths = [path for own in sold if (path := study_folder(state, own) / MODEL_FILE).exists()]
    for path in sorted(paths, key=lambda own: own.stat().st_mtime_ns, reverse=True):
        card = read_card(path)
        if fold(card.reading.label or "label") == fold(reading.label or "label"):
            return Earlier(study=path.parent.name, layout=card.layout)
    return None


def open_shelf(folder: Path, first: bool = True) -> Shelf:
    """Where a study bought nothing, its `first` model is of the buyer's own rows."""
    found = {}
    for path in sorted(folder.glob("*.safetensors"), key=lambda own: own.name != MODEL_FILE):
        if path.name.startswith((_JUDGED, ".", BLEND_FILE, *[MODEL_FILE] * (not first))):
            continue
        learner, weights, _ = load_model(path)
        other = path.with_name(_JUDGED + path.name)
        name = learner.spec.name if path.name == MODEL_FILE else path.stem
        found[name] = Bought(learner, weights, learner.load(other) if other.exists() else weights)
    return found


def keep(
    folder: Path, shelf: Shelf, own: Model | None, blend: Blend | None, reading: ReadOptions
) -> None:
    """`own` becomes the study's first model, if that has bought none."""
    files = {MODEL_FILE: model_bytes(*own, reading, blend is not None)} if own else {}
    judged = {}
    for name, bought in shelf.items():
        file, learner = f"{name}.safetensors" if files else MODEL_FILE, bought.learner
        files[file] = model_bytes(learner, bought.weights, reading, bool(blend) and not files)
        if not np.array_equal(bought.judged, bought.weights, equal_nan=True):
            judged[_JUDGED + file] = model_bytes(learner, bought.judged, reading)
    if blend is not None:
        parts = {file: weights_digest(content) for file, content in files.items()}
        files[BLEND_FILE] = replace(blend, parts=parts).to_bytes()
        _set_aside(folder, files[BLEND_FILE])
    for file, content in (judged | files).items():
        write_whole(folder / file, content)


def _set_aside(folder: Path, blend: bytes) -> None:
    """The platform chooses a study's id, and this may be another model's only copy."""
    if (path := folder / BLEND_FILE).exists() and (old := path.read_bytes()) != blend:
        earlier = folder.with_name(f"{folder.name}-{hashlib.sha256(old).hexdigest()[:8]}")
        shutil.copytree(folder, earlier, dirs_exist_ok=True)
