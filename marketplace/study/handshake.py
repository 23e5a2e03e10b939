"""The first three exchanges: who is there, one schema, and each party's release."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from marketplace.config.settings import Command, Settings
from marketplace.errors import InputError, quoted
from marketplace.events import Event
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import (
    Agreement,
    Arrays,
    Header,
    Hello,
    Payload,
    Profile,
    Release,
    Terms,
    release_width,
)
from marketplace.federation.replies import read_array, read_body, refuse
from marketplace.ot.distance import Landscape
from marketplace.ot.groups import coarsen
from marketplace.ot.measure import Measure
from marketplace.schema import Schema
from marketplace.selection.market import Market
from marketplace.study import schema
from marketplace.study.notes import remarks
from marketplace.study.order import Brief
from marketplace.study.store import Store, differences

_STAGE = "Releases"
# A selector solves about a thousand transport problems, so it merges releases to this size.
_SELLER_POINTS, _BUYER_POINTS = 1_000, 200


@dataclass(frozen=True)
class Handshake:
    brief: Brief
    agreement: Agreement
    release: Release
    landscape: Landscape  # of the releases as they came
    market: Market  # whose landscape may be coarser
    notes: list[str]


def take_in(
    command: Command, settings: Settings, dispatcher: Dispatcher, store: Store
) -> Handshake:
    """Nothing is stored until all three succeed, so a corrected command can use the same `out`."""
    stored, roster = store.get("intake"), dispatcher.roster
    dispatcher.watch(Event(text=_STAGE, total=3))
    headers = _greet(command, settings, dispatcher)
    versions = {name: header.version for name, header in headers.items()}
    brief = Brief(command, settings, [headers[n] for n in roster.sellers], headers[roster.buyer])
    limits = {name: [header.stock, header.min_rows] for name, header in headers.items()}
    if stored is None:
        stored, arrays = _collect(brief, headers, dispatcher)
        stored |= {"settings": settings.identity(command), "data": versions, "limits": limits}
        store.put("intake", stored, arrays, exchanges=3)
    for what, now in (("data", versions), ("limits", limits)):
        if changed := sorted(differences(stored[what], now)):
            raise InputError(
                f"the {what} of {quoted(changed)} changed since this study began; "
                "restore it, or choose another out="
            )
    dispatcher.watch(Event(text=_STAGE, done=3, total=3))
    arrays, release = store.arrays("intake"), settings.release
    *sellers, buyer = (Measure(arrays[f"points/{n}"], arrays[f"mass/{n}"]) for n in roster.everyone)
    landscape = Landscape(sellers, buyer, release.t, release.power)
    coarse = [coarsen(seller, max(_SELLER_POINTS // len(sellers), 15)) for seller in sellers]
    searched = Landscape(coarse, coarsen(buyer, _BUYER_POINTS), release.t, release.power)
    pilots = np.minimum(brief.pilot, brief.stock)
    return Handshake(
        brief,
        Agreement.model_validate(stored["agreement"]),
        Release.model_validate(stored["release"]),
        landscape,
        Market(
            searched if brief.tries else landscape,
            brief.stock,
            pilots,
            brief.min_rows,
            brief.prices,
        ),
        [*brief.notes, *stored["notes"]],
    )


def _greet(command: Command, settings: Settings, dispatcher: Dispatcher) -> dict[str, Header]:
    hello = Hello(
        study=settings.study_id(command),
        release=settings.release,
        model=None if command == "value" else settings.model,
        encoder=settings.features.encoder,
    )
    roster, headers = dispatcher.roster, {}
    buyer_first = [roster.buyer, *roster.sellers]
    for name, payload in dispatcher.ask(dict.fromkeys(buyer_first, Payload.of(hello))).items():
        headers[name] = header = read_body(name, payload, Header)
        role = roster.members[name].role
        if (header.name, header.role) != (name, role):
            claim = f"it claims to be the {header.role} {header.name!r}"
            raise refuse(name, f"{claim}, but its key belongs to the {role} '{name}'")
        if header.kind == "images" and len(header.shape) != 3:
            raise refuse(name, f"images cannot have the shape {header.shape}")
    return headers


def _collect(
    brief: Brief, headers: dict[str, Header], dispatcher: Dispatcher
) -> tuple[dict[str, Any], Arrays]:
    settings = brief.settings
    terms = Terms(
        study=settings.study_id(brief.command),
        seed=settings.seed,
        pilot=brief.pilot,
        release=settings.release,
        labelled=brief.labelled,
    )
    layout = schema.outline(settings, list(headers.values()))
    if layout.task == "classification" and (settings.target or 0) > 1:
        raise InputError(f"target={settings.target:g} is above 1; give an accuracy such as 0.85")
    _check_model(brief, layout.model_copy(update={"labels": ["0", "1"]}))
    asked = schema.question(settings.data, layout, terms, max(h.stock for h in headers.values()))
    dispatcher.watch(Event(text=_STAGE, done=1, total=3))
    profiles = {
        name: read_body(name, payload, Profile)
        for name, payload in dispatcher.ask(dict.fromkeys(headers, Payload.of(asked))).items()
    }
    layout = schema.complete(settings.data, layout, asked, profiles)
    agreement = Agreement(
        terms=terms,
        layout=layout,
        model=settings.model,
        sgd=brief.sgd(layout),
        metric=settings.metric or ("mse" if layout.task == "regression" else "accuracy"),
    )
    dispatcher.watch(Event(text=_STAGE, done=2, total=3))
    release = Release(terms=terms, layout=layout, described=asked)
    body = {
        "agreement": agreement.model_dump(mode="json"),
        "release": release.model_dump(mode="json"),
        "notes": remarks(settings, headers, profiles, release),
    }
    return body, _releases(release, headers, dispatcher)


def _check_model(brief: Brief, layout: Schema) -> None:
    if brief.command != "value":
        from marketplace.learning.network import Network

        Network(brief.settings.model, layout)


def _releases(release: Release, headers: dict[str, Header], dispatcher: Dispatcher) -> Arrays:
    mode, arrays = release.terms.release.name, {}
    width = release_width(mode, release.layout, release.terms.labelled)
    for name, payload in dispatcher.ask(dict.fromkeys(headers, Payload.of(release))).items():
        points = read_array(name, payload, "points", (None, width))
        mass = read_array(name, payload, "mass", (len(points),))
        most = headers[name].stock if mode != "dp" else max(len(release.layout.labels), 8)
        if not 0 < len(points) <= most or (mass <= 0).any():
            raise refuse(name, "its release has too many points, or points without mass")
        arrays[f"points/{name}"], arrays[f"mass/{name}"] = points, mass
    return arrays
