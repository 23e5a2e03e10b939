"""A study's first exchanges: who is there, one plan for all, and the parties' releases."""

import math
import secrets
from collections.abc import Sequence

from marketplace.check import FINDINGS
from marketplace.config.identity import Origin
from marketplace.config.settings import Protection
from marketplace.dictionary import Dictionary
from marketplace.errors import DeclinedError, OtherStudyError, quoted
from marketplace.events import Event
from marketplace.federation.messages import Header, Hello, Payload, Purpose
from marketplace.federation.replies import read_body, refuse
from marketplace.notes import Note
from marketplace.seeds import key_of
from marketplace.study.distances import Distances
from marketplace.study.federation import Federation
from marketplace.study.plan import Plan
from marketplace.study.planning import declared, make_plan
from marketplace.study.planning.order import listed_price
from marketplace.study.protection import agree_protection, ask_terms
from marketplace.study.regime import regime_of
from marketplace.study.regime.cheating import CHEATING
from marketplace.study.request import StudyRequest
from marketplace.study.store import ACCEPTANCE, ORIGIN, OWNED, PLAN, QUOTE, RELEASES, RESULT, Store
from marketplace.wording.notes import worded

_TITLE = "Releases"
_SALT = "salt"
_FIXED = {  # what a party may not change, as a user would call it
    "version": "data",
    "owned": "rows that you own",
    "stock": "limits",
    "price": "price",
    "max_pilot": "max_pilot",
}


def handshake(request: StudyRequest, federation: Federation) -> Plan:
    """The stored plan, or a new one if there is none or it counted on a seller that is lost."""
    store, origin = federation.store, Origin.of(request.command, request.settings)
    stored = store.read(PLAN, Plan)
    study = stored.agreement.terms.study if stored else request.ticket or _new_id(origin, store)
    federation.progress(_TITLE, 0, 3)
    if stored and stored.parties.keys().isdisjoint(request.excluded):
        headers = _greet(request, federation, stored.protection, study)
        _check_unchanged(stored, federation.dispatcher.roster.everyone, headers)
        _check_for_sale(request.buying, headers)
        if store.has(QUOTE) or not _lends_less(stored, headers):
            return _with_study_keys(stored, headers)

    before, (offers, wanted) = federation.dispatcher.exchanges, ask_terms(request, federation)
    protection = agree_protection(request, store, offers)
    regime_of(protection).check(request.settings)  # before any owner is asked
    headers = _greet(request, federation, protection, study, dictionary=wanted)
    # Whoever has seen or accepted a quote must be asked about the one that takes its place.
    revision = stored.revision + (store.has(RESULT) or store.has(ACCEPTANCE)) if stored else 1
    federation.progress(_TITLE, 1, 3)
    plan = make_plan(request, federation.dispatcher, headers, protection, study, revision)
    plan = plan.model_copy(update={"owned": store.get(OWNED)})
    federation.progress(_TITLE, 2, 3)
    arrays, findings = regime_of(plan.protection).collect_releases(plan, federation, headers)
    with store.transaction():
        if stored:
            store.clear()
        store.put(ORIGIN, origin)
        store.put(PLAN, plan)
        store.put(RELEASES, findings, arrays, federation.dispatcher.exchanges - before)
    return plan


def announce(plan: Plan, federation: Federation, request: StudyRequest) -> None:
    """Tell the sellers of a purchase that was not settled when they were greeted.

    Rows without a price may then wait for their owner's approval.
    """
    prices = plan.order.by_name(plan.order.prices) if plan.order.prices is not None else {}
    free = [name for name, rows in request.buying.items() if rows and not prices.get(name)]
    if free:
        _greet(request, federation, plan.protection, plan.agreement.terms.study, free)


def measure_distances(plan: Plan, federation: Federation) -> Distances:
    """From the stored releases. What the checks found is told before anything is trained."""
    store, regime = federation.store, regime_of(plan.protection)
    federation.progress(_TITLE, 3, 3)
    distances = regime.distances(plan, store.arrays(RELEASES), store.require(RELEASES, list[Note]))
    faults = [n for n in (*distances.findings, *plan.notes) if n.code in FINDINGS | CHEATING]
    for text in worded(faults) if plan.command != "value" else []:
        federation.dispatcher.watch(Event(text=text))
    return distances


def _new_id(origin: Origin, store: Store) -> str:
    """Sellers keep one account and one approval for an id, so no two studies may share one."""
    if not store.has(_SALT):
        store.put(_SALT, secrets.token_hex(16))
    return key_of(origin.values, store.get(_SALT))[:16]


def _greet(
    request: StudyRequest,
    federation: Federation,
    protection: Protection,
    study: str,
    only: Sequence[str] = (),
    dictionary: Dictionary | None = None,
) -> dict[str, Header]:
    """The headers of those who are there. The buyer's comes first."""
    dispatcher, settings = federation.dispatcher, request.settings
    roster, regime = dispatcher.roster, regime_of(protection)

    def hello(name: str) -> Hello:
        purpose = Purpose(
            buyer=roster.buyer,
            command=request.command,
            pilot=settings.pilot or regime.usual_pilot,
            # An accepted offer that is above the budget makes a new request of the seller.
            budget=settings.budget and max(settings.budget, request.buying.get(name, 0)),
            price=listed_price(settings, name),
            buying=request.buying.get(name, 0),
        )
        return Hello(
            study=study,
            model=request.model,
            encoder=settings.features.encoder,
            text_encoder=settings.features.text_encoder,
            purpose=purpose,
            dictionary=None if name == roster.buyer else dictionary,
            **dict(protection),
        )

    present = [name for name in only or (roster.buyer, *roster.sellers) if name in dispatcher.nodes]
    replies = dispatcher.ask({n: Payload.of(hello(n)) for n in present}, request.wait or math.inf)
    headers = {name: read_body(name, replies[name], Header) for name in present}
    for name, header in headers.items():
        role = roster.members[name].role
        if (header.name, header.role) != (name, role):
            claim = f"it claims to be the {header.role} {header.name!r}"
            raise refuse(name, f"{claim}, but its key belongs to the {role} '{name}'")
        if header.kind == "images" and len(header.shape) != 3:
            raise refuse(name, f"images cannot have the shape {header.shape}")
    return headers


def _check_unchanged(plan: Plan, everyone: list[str], headers: dict[str, Header]) -> None:
    """A seller that has no part in the purchase may be away, and then has no header."""

    def differs(name: str, field: str) -> bool:
        if name not in plan.parties or name not in everyone:
            return True
        if name not in headers or (field == "stock" and regime_of(plan.protection).trains_once):
            return False
        then = getattr(plan.parties[name], field)
        return then != getattr(declared(headers[name]), field) and then not in headers[name].aliases

    for field, what in _FIXED.items():
        if changed := [name for name in sorted({*plan.parties, *everyone}) if differs(name, field)]:
            raise OtherStudyError(f"the {what} of {quoted(changed)} changed since this study began")


def _lends_less(plan: Plan, headers: dict[str, Header]) -> bool:
    """Whether a seller has cut its free sample since the trials were planned."""
    pilots = plan.order.by_name(plan.order.pilots) if plan.search else {}
    return any((headers[name].free_rows or rows) < rows for name, rows in pilots.items())


def _check_for_sale(buying: dict[str, int], headers: dict[str, Header]) -> None:
    """Under a guarantee, other studies use up a seller's rows while a quote is open."""
    short = {
        name: f"it has only {headers[name].stock:,} rows left under this guarantee"
        for name, rows in buying.items()
        if name in headers and rows > headers[name].stock
    }
    if short:
        raise DeclinedError("; ".join(f"'{name}': {why}" for name, why in short.items()), short)


def _with_study_keys(plan: Plan, headers: dict[str, Header]) -> Plan:
    parties = {
        name: own.model_copy(update={"study_key": headers[name].study_key})
        if name in headers
        else own
        for name, own in plan.parties.items()
    }
    return plan.model_copy(update={"parties": parties})
