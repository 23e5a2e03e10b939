"""The models that the buyer has paid for. Each study's folder holds all that its blend may use."""

import hashlib
import itertools
import shutil
from pathlib import Path

import numpy as np

from marketplace.config.reading import ReadOptions
from marketplace.federation.messages import Earlier
from marketplace.learning.blend.model import BLEND_FILE, Estimates
from marketplace.learning.delivered import inputs_for
from marketplace.learning.modelfile import MODEL_FILE, read_card
from marketplace.learning.modelfolder import Bought, Checked, Files, write_files
from marketplace.party import study_folder
from marketplace.sales import read_sales
from marketplace.schema import fold
from marketplace.together import located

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
    sold = {sale.study: sale.time for sale in read_sales(state) if sale.study != study}
    found = {own: located(study_folder(state, own)).get(MODEL_FILE) for own in sold}
    dated = [(sold[own], path.stat().st_mtime_ns, own, path) for own, path in found.items() if path]
    for *_, own, path in sorted(dated, reverse=True):
        card = read_card(path)
        if fold(card.reading.label or "label") == fold(reading.label or "label"):
            return Earlier(study=own, layout=card.layout)
    return None


def shelf_of(found: Checked) -> Shelf:
    """Where a study bought nothing, the first is a model of the buyer's own rows."""
    return {name: found.load(file) for name, file in found.models.items()}


def keep(folder: Path, files: Files) -> None:
    """The platform chooses a study's id, and the folder may have another model's only copy."""
    if (path := located(folder).get(BLEND_FILE)) and (old := path.read_bytes()) != files.get(
        BLEND_FILE
    ):
        earlier = folder.with_name(f"{folder.name}-{hashlib.sha256(old).hexdigest()[:8]}")
        shutil.copytree(folder, earlier, dirs_exist_ok=True)
    write_files(folder, files)
