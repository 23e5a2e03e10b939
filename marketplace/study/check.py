"""The stage that ends the data check. The findings about columns come from the handshake."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from marketplace.check.swaps import Labelled, swaps
from marketplace.events import Event
from marketplace.federation.messages import ReleaseRequest
from marketplace.ot.measure import UNNAMED, Measure, shared_measure
from marketplace.privacy.attacks import undo_with_shared
from marketplace.privacy.releases import Release, get_release
from marketplace.study.cheating import CHEATING
from marketplace.study.handshake import Handshake
from marketplace.study.private import class_notes
from marketplace.study.stage import Federation
from marketplace.study.store import INTAKE
from marketplace.wording.check import PREFIX
from marketplace.wording.notes import worded


def check_data(federation: Federation, market: Handshake) -> Handshake:
    """Add what the releases show to the notes, and tell all findings before anything is trained."""
    arrays, layout = federation.store.arrays(INTAKE), market.agreement.layout
    if market.settings.guarantee is not None:
        return replace(market, notes=[*market.notes, *class_notes(arrays, market)])
    released = {n: Measure(arrays[f"points/{n}"], arrays[f"mass/{n}"]) for n in market.headers}
    if get_release(market.settings.release).names_classes(layout, market.order.labelled):
        released = {name: measure.unpacked() for name, measure in released.items()}
    findings = federation.store.get(INTAKE).get("findings", [])
    notes = [*findings, *swap_notes(market.release, released), *market.notes]
    for note in notes if market.request.command != "value" else []:
        if note.startswith((PREFIX, CHEATING)):
            federation.dispatcher.watch(Event(text=note))
    return replace(market, notes=notes)


def swap_notes(request: ReleaseRequest, released: dict[str, Measure]) -> Iterator[str]:
    """The buyer comes first. Without its labels, no release has any."""
    layout, mode = request.layout, get_release(request.terms.release)
    if mode.private or not request.terms.labelled or type(mode).width is not Release.width:
        return
    found = {party: _labelled(request, measure) for party, measure in released.items()}
    parties = {party: own for party, own in found.items() if len(own.mass)}
    if len(parties) > 1:
        yield from worded(swaps(parties, next(iter(released)), layout.labels))


def _labelled(request: ReleaseRequest, measure: Measure) -> Labelled:
    """In a regression, the lower and the upper half of a party's targets are its two classes."""
    settings, width = request.terms.release, request.layout.feature_width
    shared = shared_measure(request.terms.seed, settings.k, measure.points.shape[1], settings.sigma)
    points, mass = undo_with_shared(measure, shared, settings.t), measure.mass
    x, rest = points[:, :width], points[:, width:]
    if request.layout.task == "regression":
        high = (rest[:, 0] > np.median(rest[:, 0])).astype(np.int64)
        return Labelled(x, mass, high, np.broadcast_to(x.var(axis=0).clip(1), x.shape))
    classes = np.full(len(mass), UNNAMED) if measure.classes is None else measure.classes
    kept = classes != UNNAMED
    return Labelled(x[kept], mass[kept], classes[kept], rest[kept, width:] ** 2)
