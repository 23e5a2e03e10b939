"""Labels and categories that may mean other things at other parties. Only exact answers show it."""

from collections.abc import Iterator

import numpy as np

from marketplace.check.swaps import Labelled, swaps
from marketplace.federation.messages import ReleaseRequest
from marketplace.federation.profile import Profile
from marketplace.notes import Note, note
from marketplace.ot.measure import UNNAMED, Measure, shared_measure
from marketplace.privacy.attacks import undo_with_shared
from marketplace.privacy.releases import Release, get_release
from marketplace.schema import label_key


def vocabulary_notes(profiles: dict[str, Profile]) -> Iterator[Note]:
    """Words that a seller and the buyer, who comes first, do not share may be two spellings."""
    (_, buyer), *sellers = profiles.items()
    wanted = {label_key(label): label for label in buyer.labels}
    sold = {name: set(map(label_key, own.labels)) for name, own in sellers}
    on_sale = set().union(*sold.values())
    if unsold := [label for key, label in wanted.items() if key not in on_sale]:
        yield note("unsold_labels", labels=unsold)
    if wanted and (apart := [name for name, own in sold.items() if own.isdisjoint(wanted)]):
        yield note("foreign_labels", apart)
    for column, known in buyer.categories.items():
        named = {name: set(own.categories.get(column, [])) for name, own in sellers}
        if known and (apart := [n for n, own in named.items() if own and own.isdisjoint(known)]):
            yield note("foreign_categories", apart, [column])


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
    return list(swaps(parties, next(iter(released)), request.layout.labels))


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
