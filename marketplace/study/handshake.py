"""The first two exchanges: who is there and what they offer, then one schema for all."""

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from marketplace.config import identity
from marketplace.config.privacy import PRIVATE_MODEL, check_privacy
from marketplace.config.settings import ModelSettings, Settings
from marketplace.errors import InputError, OtherStudyError, quoted
from marketplace.federation.messages import (
    Agreement,
    Header,
    Hello,
    Payload,
    Purpose,
    ReleaseRequest,
)
from marketplace.federation.profile import Profile, Terms
from marketplace.federation.replies import read_body, refuse
from marketplace.learning.learners import get_learner
from marketplace.learning.metrics import get_metric
from marketplace.plugins import load_class
from marketplace.seeds import key_of
from marketplace.study.frozen import agree_on_frozen
from marketplace.study.limits import check_buyer, check_round
from marketplace.study.models import allowed_models, fitting_models, uses_own_rows
from marketplace.study.notes import data_notes
from marketplace.study.order import Order, listed_price
from marketplace.study.profiles import complete, question
from marketplace.study.request import StudyRequest
from marketplace.study.schema import outline
from marketplace.study.stage import Federation
from marketplace.study.store import ACCEPTANCE, INTAKE, RESULT
from marketplace.study.training import check_training, default_sgd
from marketplace.tasks import task_of
from marketplace.wording.notes import worded

TITLE = "Releases"


@dataclass(frozen=True)
class Handshake:
    """All that the parties have agreed on."""

    request: StudyRequest
    headers: dict[str, Header]  # the buyer's comes first
    order: Order
    agreement: Agreement
    release: ReleaseRequest
    notes: list[str]  # about the parties' data
    exchanges: int = 2  # that it took
    revision: int = 1
    fresh: bool = True  # whether it is yet to be stored

    @cached_property
    def settings(self) -> Settings:
        """The request's, with the first model that `model=auto` came to, and this market's rounds.

        On a table, more rounds for more sellers would be nearly all waiting.
        """
        settings = self.request.settings.with_model(self.agreement.model)
        if self.agreement.layout.kind == "table":
            return settings
        training = settings.training.among(len(self.order.sellers))
        return settings.model_copy(update={"training": training})

    @property
    def sum_keys(self) -> dict[str, str]:
        """Each seller's public key for a secure sum."""
        keys = {name: self.headers[name].sum_key for name in self.order.sellers}
        if lacking := [name for name, key in keys.items() if key is None]:
            raise refuse(lacking[0], "it has no key for a secure sum")
        return {name: key for name, key in keys.items() if key}

    def record(self) -> dict[str, Any]:
        """The body of the step `INTAKE`."""
        return {
            "agreement": self.agreement.model_dump(mode="json"),
            "release": self.release.model_dump(mode="json"),
            "notes": self.notes,
            "settings": identity.record(self.request.command, self.request.settings),
            "typed": self.settings.typed,
            "revision": self.revision,
            "excluded": self.request.excluded,
            "headers": {name: own.model_dump(mode="json") for name, own in self.headers.items()},
            **_declared(self.headers),
        }


def handshake(
    federation: Federation,
    request: StudyRequest,
    take_order: Callable[[Settings, list[Header], Header], Order],
    model: ModelSettings | None,
) -> Handshake:
    """`model` is what the parties are asked to allow, or None if nothing will be trained."""
    stored, settings = federation.store.get(INTAKE), request.settings
    check_privacy(settings)
    study = request.ticket or identity.study_id(request.command, settings, request.out)
    if settings.guarantee is not None:
        study, model = request.ticket or _salted(federation, study), model and PRIVATE_MODEL
    hello = Hello(
        study=stored["agreement"]["terms"]["study"] if stored else study,
        release=settings.release,
        model=model,
        encoder=settings.features.encoder,
        text_encoder=settings.features.text_encoder,
        guarantee=settings.guarantee,
        secure_sum=settings.privacy.secure_sum,
    )
    federation.progress(TITLE, 0, 3)
    headers = _greet(federation, request, hello)
    buyer, *sellers = headers.values()
    remaining = settings.model_copy(update={"exclude": list(request.excluded)})
    if stored is None or stored["data"].keys() & request.excluded.keys():
        check_buyer(settings, buyer)
        agreed = _agree(federation, request, hello, headers, take_order(remaining, sellers, buyer))
        # Whoever has seen or accepted a quote must be asked about the one that takes its place.
        seen = any(federation.store.get(step) for step in (RESULT, ACCEPTANCE))
        return replace(agreed, revision=(stored or {}).get("revision", 1) + seen)
    _check_unchanged(stored, headers)
    order, revision = take_order(remaining, sellers, buyer), stored.get("revision", 1)
    agreement = Agreement.model_validate(stored["agreement"])
    release = ReleaseRequest.model_validate(stored["release"])
    market = Handshake(request, headers, order, agreement, release, stored["notes"])
    return replace(market, revision=revision, fresh=False)


def _salted(federation: Federation, study: str) -> str:
    """Sellers keep one account for an id, so no other folder's study may have the same one."""
    if federation.store.get("salt") is None:
        federation.store.put("salt", secrets.token_hex(16))
    return key_of(study, federation.store.get("salt"))[:16]


def _declared(headers: dict[str, Header]) -> dict[str, dict[str, Any]]:
    """What must not change while a study runs."""
    return {
        "data": {name: header.version for name, header in headers.items()},
        "limits": {name: [header.stock, header.min_rows] for name, header in headers.items()},
        "price": {name: own.price for name, own in headers.items() if own.price is not None},
        "max_pilot": {name: own.max_pilot for name, own in headers.items() if own.max_pilot},
    }


def _check_unchanged(stored: dict[str, Any], headers: dict[str, Header]) -> None:
    declared = _declared(headers)
    for name, header in headers.items():
        if header.former_version and header.former_version == stored["data"].get(name):
            declared["data"][name] = header.former_version
    for what, now in declared.items():
        then = stored.get(what, {})
        if changed := sorted(n for n in then.keys() | now.keys() if then.get(n) != now.get(n)):
            raise OtherStudyError(
                f"the {what} of {quoted(changed)} changed since this study began; "
                "restore it, or choose another out="
            )


def _greet(federation: Federation, request: StudyRequest, hello: Hello) -> dict[str, Header]:
    """A seller that is away, and has no part in the purchase, keeps the header that it had."""
    dispatcher, settings = federation.dispatcher, request.settings
    roster, headers = dispatcher.roster, {}
    wish = {"buyer": roster.buyer, "command": request.command}

    def greeting(name: str) -> Payload:
        """An accepted offer that is above the budget makes a new request of the seller."""
        budget = settings.budget and max(settings.budget, request.buying.get(name, 0))
        own = {
            "pilot": settings.pilot_rows,
            "price": listed_price(settings, name),
            "budget": budget,
        }
        return Payload.of(hello.model_copy(update={"purpose": Purpose.model_validate(wish | own)}))

    buyer_first = [roster.buyer, *roster.sellers]
    greetings = {name: greeting(name) for name in buyer_first if name in dispatcher.nodes}
    replies = dispatcher.ask(greetings, request.wait or math.inf)
    for name in buyer_first:
        if name not in replies:
            headers[name] = Header.model_validate(federation.store.get(INTAKE)["headers"][name])
            continue
        headers[name] = header = read_body(name, replies[name], Header)
        role = roster.members[name].role
        if (header.name, header.role) != (name, role):
            claim = f"it claims to be the {header.role} {header.name!r}"
            raise refuse(name, f"{claim}, but its key belongs to the {role} '{name}'")
        if header.kind == "images" and len(header.shape) != 3:
            raise refuse(name, f"images cannot have the shape {header.shape}")
    return headers


def _agree(
    federation: Federation,
    request: StudyRequest,
    hello: Hello,
    headers: dict[str, Header],
    order: Order,
) -> Handshake:
    """Check all that can be checked first, since a profile may cost privacy."""
    settings, buyer = request.settings, next(iter(headers))
    described = list(headers)
    if settings.guarantee is not None:  # The schema then costs the sellers nothing.
        settings, described = settings.with_model(PRIVATE_MODEL), [buyer]
    terms = Terms(
        study=hello.study,
        seed=settings.seed,
        pilot=order.pilot,
        release=settings.release,
        labelled=order.labelled,
        # It is drawn only now, when each seller has committed itself to its data.
        draw=secrets.randbits(62) if settings.fresh_pilot else None,
        guarantee=settings.guarantee,
    )
    layout = outline(settings, list(headers.values()))
    metric = settings.metric or task_of(layout).default_metric
    if (settings.target or 0) > (highest := get_metric(metric).bounds[1]):
        raise InputError(
            f"target={settings.target:g} is above {highest:g}; give a score such as 0.85"
        )
    models, skipped = [settings.model], list[str]()
    if hello.model is not None:
        models, skipped = allowed_models(settings, headers, layout, order.labelled)
        check_round(settings.with_model(models[0]), order, layout)
        if models[0].target is None:
            two_classes = layout.model_copy(update={"labels": ["0", "1"]})
            check_training(settings.with_model(models[0]), two_classes)
        else:  # A user's class may fit only the true numbers of features and classes.
            load_class(object, "model._target_", models[0].target)
    asked = question(settings.data, layout, terms, max(headers[n].stock for n in described))
    federation.progress(TITLE, 1, 3)
    replies = federation.dispatcher.ask(dict.fromkeys(described, Payload.of(asked)))
    profiles = {name: read_body(name, payload, Profile) for name, payload in replies.items()}
    layout = complete(settings.data, layout, asked, profiles)
    sgd = default_sgd(settings, layout, order.goal.budget)
    agreement = Agreement(terms=terms, layout=layout, model=models[0], sgd=sgd, metric=metric)
    release = ReleaseRequest(terms=terms, layout=layout, described=asked)
    notes, exchanges = data_notes(settings, headers, profiles, release), 2
    if hello.model is not None:
        check_training(settings.with_model(models[0]), layout)
        notes += worded(get_learner(models[0]).check(agreement, settings.data.scaling != "auto"))
        others, unfit = fitting_models(models[1:], layout)
        own_rows, no_baseline = uses_own_rows(settings, headers[buyer])
        agreement = agreement.model_copy(update={"others": others, "own_rows": own_rows})
        notes += [*skipped, *unfit, *no_baseline]
        if not settings.training.send_frozen:
            agreement, differences = agree_on_frozen(federation.dispatcher, agreement)
            notes += differences
            exchanges += bool(agreement.frozen or differences)
    return Handshake(request, headers, order, agreement, release, notes, exchanges)
