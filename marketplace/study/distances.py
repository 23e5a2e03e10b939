"""The third exchange: each party's release, and the distances that follow from them."""

from dataclasses import dataclass

import numpy as np

from marketplace.federation.messages import Arrays, Payload
from marketplace.federation.replies import read_array, refuse
from marketplace.ot.demand import demand
from marketplace.ot.distance import Landscape
from marketplace.ot.groups import coarsen
from marketplace.ot.measure import UNNAMED, Measure
from marketplace.ot.names import spread
from marketplace.privacy.releases import get_release
from marketplace.selection.market import Market
from marketplace.study.cheating import cheating_notes, checks_for
from marketplace.study.handshake import TITLE, Handshake
from marketplace.study.private import ask_statistics, landscape_of
from marketplace.study.stage import Federation
from marketplace.study.store import INTAKE

# A selector solves about a thousand transport problems, so it merges releases to this size.
_SELLER_POINTS, _BUYER_POINTS = 1_000, 200
_FEWEST_POINTS = 15  # of one seller, however many sellers share the points


@dataclass(frozen=True)
class Distances:
    landscape: Landscape  # of the releases as they came
    market: Market  # what a selector sees; before trials, its landscape is a coarser one
    demand: np.ndarray | None = None  # for a lone seller's points, if its best rows are bought

    def appraisals(self) -> list[Arrays]:
        """What each seller is told about its own points. Gradients are taken at the even split."""
        wanted = {} if self.demand is None else {"demand": self.demand}
        gradients = self.landscape.point_gradients(self.market.even)
        return [{"gradients": own, **wanted} for own in gradients]


def collect_releases(federation: Federation, market: Handshake) -> Distances:
    store, order, release = federation.store, market.order, market.settings.release
    if market.fresh:
        federation.progress(TITLE, 2, 3)
        if market.settings.guarantee is None:
            arrays, findings = _ask(federation, market)
        else:
            arrays, findings = ask_statistics(federation, market), []
        with store.transaction():
            if store.get(INTAKE) is not None:  # It counted on a seller that has been lost.
                store.clear()
            store.put(
                INTAKE, market.record() | {"findings": findings}, arrays, market.exchanges + 1
            )
    federation.progress(TITLE, 3, 3)
    arrays, everyone = store.arrays(INTAKE), federation.dispatcher.roster.everyone
    if market.settings.guarantee is not None:
        landscape = landscape_of(arrays, market)  # A simulated trial may be of any size.
        offers = Market(landscape, order.stock, order.stock, order.min_rows, order.prices)
        return Distances(landscape, offers)
    *sellers, buyer = (Measure(arrays[f"points/{n}"], arrays[f"mass/{n}"]) for n in everyone)
    mode, naming = get_release(release), 0.0
    if mode.names_classes(market.agreement.layout, order.labelled):
        *sellers, buyer = (measure.unpacked() for measure in (*sellers, buyer))
        naming = spread(buyer) + (1 - release.t) ** 2 * mode.hidden_spread
    costs = release.t, release.power, naming
    searched = landscape = Landscape(sellers, buyer, *costs)
    if order.tries:
        coarse = [coarsen(s, max(_SELLER_POINTS // len(sellers), _FEWEST_POINTS)) for s in sellers]
        searched = Landscape(coarse, coarsen(buyer, _BUYER_POINTS), *costs)
    offers = Market(searched, order.stock, order.pilots, order.min_rows, order.prices)
    return Distances(
        landscape, offers, demand(sellers[0], buyer) if order.source == "best" else None
    )


def _ask(federation: Federation, market: Handshake) -> tuple[Arrays, list[str]]:
    """The releases, and the findings of the checks against cheating, which travel with them."""
    release, layout, arrays = get_release(market.settings.release), market.agreement.layout, {}
    named = release.names_classes(layout, market.order.labelled)
    width = release.width(layout, market.order.labelled) + named
    checks = checks_for(market.headers, buys=market.request.command != "value")
    asked = {n: market.release.model_copy(update={"checks": checks.get(n)}) for n in market.headers}
    replies = federation.dispatcher.ask({name: Payload.of(own) for name, own in asked.items()})
    for name, payload in replies.items():
        points = read_array(name, payload, "points", (None, width))
        mass = read_array(name, payload, "mass", (len(points),))
        most = release.most_points(layout, market.headers[name].stock)
        if not 0 < len(points) <= most or (mass <= 0).any():
            raise refuse(name, "its release has too many points, or points without mass")
        if named and not np.isin(points[:, -1], np.arange(UNNAMED, len(layout.labels))).all():
            raise refuse(name, "its release names a class that the study does not have")
        arrays[f"points/{name}"], arrays[f"mass/{name}"] = points, mass
    return arrays, list(cheating_notes(market.headers, replies))
