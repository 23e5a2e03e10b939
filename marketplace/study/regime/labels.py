"""Labels that may be swapped at some party, as exact releases show them."""

import numpy as np

from marketplace.check.swaps import Labelled, swaps
from marketplace.federation.messages import ReleaseRequest
from marketplace.notes import Note
from marketplace.ot.measure import UNNAMED, Measure, shared_measure
from marketplace.privacy.attacks import undo_with_shared
from marketplace.privacy.releases import Release, get_release


def swap_notes(request: ReleaseRequest, released: dict[str, Measure]) -> list[Note]:
    """The buyer comes first. Without its labels, no release has any."""
    if (
        not request.terms.labelled
        or type(get_release(request.terms.release)).width is not Release.width
    ):
        return []
    found = {party: _labelled(request, measure) for party, measure in released.items()}
    parties = {party: own for party, own in found.items() if len(own.mass)}
    if len(parties) < 2:
        return []
    found_swaps = swaps(parties, next(iter(released)), request.layout.labels)
    task = {} if request.layout.discrete else {"task": request.layout.task}
    return [own.model_copy(update={"values": own.values | task}) for own in found_swaps]


def _labelled(request: ReleaseRequest, measure: Measure) -> Labelled:
    """In a regression, the lower and the upper half of a party's targets are its two classes."""
    settings, width = request.terms.release, request.layout.feature_width
    shared = shared_measure(request.terms.seed, settings.k, measure.points.shape[1], settings.sigma)
    points, mass = undo_with_shared(measure, shared, settings.t), measure.mass
    x, rest = points[:, :width], points[:, width:]
    if not request.layout.discrete:
        high = (rest[:, 0] > np.median(rest[:, 0])).astype(np.int64)
        return Labelled(x, mass, high, np.broadcast_to(x.var(axis=0).clip(1), x.shape))
    classes = np.full(len(mass), UNNAMED) if measure.classes is None else measure.classes
    kept = classes != UNNAMED
    return Labelled(x[kept], mass[kept], classes[kept], rest[kept, width:] ** 2)
