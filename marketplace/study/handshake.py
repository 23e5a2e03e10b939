"""The first two exchanges: who is there and what they offer, then one schema for all."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from marketplace.config import identity
from marketplace.config.settings import ModelSettings, Settings
from marketplace.errors import InputError, quoted
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import (
    Agreement,
    Header,
    Hello,
    Payload,
    Profile,
    ReleaseRequest,
    Terms,
)
from marketplace.federation.replies import read_body, refuse
from marketplace.learning.learners import get_learner
from marketplace.learning.metrics import DEFAULT_METRICS, get_metric
from marketplace.study import schema
from marketplace.study.frozen import agree_on_frozen
from marketplace.study.models import allowed_models, fitting_models, uses_own_rows
from marketplace.study.notes import data_notes
from marketplace.study.order import Order
from marketplace.study.request import StudyRequest
from marketplace.study.stage import Federation
from marketplace.study.store import INTAKE
from marketplace.study.training import check_training, default_sgd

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

    def record(self) -> dict[str, Any]:
        """The body of the step `INTAKE`."""
        return {
            "agreement": self.agreement.model_dump(mode="json"),
            "release": self.release.model_dump(mode="json"),
            "notes": self.notes,
            "settings": identity.record(self.request.command, self.request.settings),
            "typed": self.settings.typed,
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
    study = identity.study_id(request.command, settings)
    hello = Hello(
        study=stored["agreement"]["terms"]["study"] if stored else study,
        release=settings.release,
        model=model,
        encoder=settings.features.encoder,
    )
    federation.progress(TITLE, 0, 3)
    headers = _greet(federation.dispatcher, hello)
    buyer, *sellers = headers.values()
    order = take_order(settings, sellers, buyer)
    if stored is None:
        return _agree(federation, request, hello, headers, order)
    for what, now in _declared(headers).items():
        then = stored[what]
        if changed := sorted(n for n in then.keys() | now.keys() if then.get(n) != now.get(n)):
            raise InputError(
                f"the {what} of {quoted(changed)} changed since this study began; "
                "restore it, or choose another out="
            )
    agreement = Agreement.model_validate(stored["agreement"])
    release = ReleaseRequest.model_validate(stored["release"])
    return Handshake(request, headers, order, agreement, release, stored["notes"])


def _declared(headers: dict[str, Header]) -> dict[str, dict[str, Any]]:
    """What must not change while a study runs."""
    return {
        "data": {name: header.version for name, header in headers.items()},
        "limits": {name: [header.stock, header.min_rows] for name, header in headers.items()},
    }


def _greet(dispatcher: Dispatcher, hello: Hello) -> dict[str, Header]:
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


def _agree(
    federation: Federation,
    request: StudyRequest,
    hello: Hello,
    headers: dict[str, Header],
    order: Order,
) -> Handshake:
    """Check all that can be checked first, since a profile may cost privacy."""
    settings = request.settings
    terms = Terms(
        study=hello.study,
        seed=settings.seed,
        pilot=order.pilot,
        release=settings.release,
        labelled=order.labelled,
    )
    layout = schema.outline(settings, list(headers.values()))
    metric = settings.metric or DEFAULT_METRICS[layout.task]
    if (settings.target or 0) > (highest := get_metric(metric).bounds[1]):
        raise InputError(
            f"target={settings.target:g} is above {highest:g}; give a score such as 0.85"
        )
    models, skipped = [settings.model], list[str]()
    if hello.model is not None:
        models, skipped = allowed_models(settings, headers, layout, order.labelled)
        two_classes = layout.model_copy(update={"labels": ["0", "1"]})
        check_training(settings.with_model(models[0]), two_classes)
    asked = schema.question(settings.data, layout, terms, max(h.stock for h in headers.values()))
    federation.progress(TITLE, 1, 3)
    replies = federation.dispatcher.ask(dict.fromkeys(headers, Payload.of(asked)))
    profiles = {name: read_body(name, payload, Profile) for name, payload in replies.items()}
    layout = schema.complete(settings.data, layout, asked, profiles)
    sgd = default_sgd(settings, layout, order.goal.budget)
    agreement = Agreement(terms=terms, layout=layout, model=models[0], sgd=sgd, metric=metric)
    release = ReleaseRequest(terms=terms, layout=layout, described=asked)
    notes, exchanges = data_notes(settings, headers, profiles, release), 2
    if hello.model is not None:
        others, unfit = fitting_models(models[1:], layout)
        own_rows, no_baseline = uses_own_rows(settings, next(iter(headers.values())))
        agreement = agreement.model_copy(update={"others": others, "own_rows": own_rows})
        notes += [*skipped, *unfit, *no_baseline, *get_learner(models[0]).notes(settings)]
        if not settings.training.send_frozen:
            agreement, differences = agree_on_frozen(federation.dispatcher, agreement)
            notes += differences
            exchanges += bool(agreement.frozen or differences)
    return Handshake(request, headers, order, agreement, release, notes, exchanges)
