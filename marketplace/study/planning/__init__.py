"""Makes a study's plan, from the settings and from what the parties say of their data."""

import secrets

from marketplace.check.renamed import renamed_notes
from marketplace.config.settings import Protection, Settings
from marketplace.errors import InputError, some
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import Agreement, Header, ReleaseRequest
from marketplace.federation.profile import Terms
from marketplace.learning.metrics import get_metric
from marketplace.notes import note
from marketplace.schema import Schema
from marketplace.study.layout.columns import unlike
from marketplace.study.layout.profiles import continued
from marketplace.study.plan import Declared, Plan
from marketplace.study.planning.models import allowed_models, check_early, with_models
from marketplace.study.planning.notes import data_notes
from marketplace.study.planning.order import plan_search, take_order
from marketplace.study.planning.training import check_round, default_sgd, plan_training, sparing
from marketplace.study.regime import regime_of
from marketplace.study.request import StudyRequest
from marketplace.tasks import task_of
from marketplace.wording.notes import sentence


def make_plan(
    request: StudyRequest,
    dispatcher: Dispatcher,
    headers: dict[str, Header],
    protection: Protection,
    study: str,
    revision: int,
) -> Plan:
    """The buyer's header comes first. Checks go before the profiles, which may cost privacy.

    So the search and the steps of SGD are planned twice: from the outline for those checks, and
    for good once the layout and the models are known.
    """
    regime, trains = regime_of(protection), request.command != "value"
    settings = request.settings.model_copy(update={"exclude": list(request.excluded)})
    buyer = next(iter(headers.values()))
    regime.check(settings)
    regime.check_parties(headers)
    if request.command == "run":
        _check_names(settings, headers)

    order, pilot, notes = take_order(
        request.command, settings, headers, regime.usual_pilot, regime.picks_rows
    )
    regime.check_order(request.command, order)
    outline = regime.outline(settings, list(headers.values()))
    regime.check_outline(outline)
    metric = _metric(settings, outline)
    models = settings.model.candidates[:1]  # `value` trains none
    if trains:
        models, skipped = allowed_models(settings.model, regime, headers, outline)
        notes += skipped
    training = plan_training(settings, regime, models[0], outline, len(order.sellers))
    search = plan_search(request.command, settings, order, buyer, len(models))
    if trains:
        sgd = default_sgd(settings.training, models[0], outline, order.goal.budget)
        check_round(models[0], training, sgd, order, search)
        check_early(models[0], training, outline)

    terms = Terms(
        study=study,
        seed=settings.seed,
        pilot=pilot,
        release=settings.release,
        labelled=buyer.labels != "none",
        # It is drawn only now, when each seller has committed itself to its data.
        draw=secrets.randbits(62) if settings.fresh_pilot else None,
        guarantee=protection.guarantee,
        period=buyer.period if trains else None,
    )
    asked, profiles, findings = regime.describe(settings.data, outline, terms, headers, dispatcher)
    layout = regime.profiles.complete(settings.data, outline, asked, profiles)
    earlier = buyer.earlier if trains and settings.own_rows and terms.labelled else None
    if earlier and (kept := continued(layout, earlier.layout)):
        layout = kept
    else:
        earlier = None
    release = ReleaseRequest(terms=terms, layout=layout, described=asked)
    notes += data_notes(settings, regime, headers, findings, release)

    sgd = default_sgd(settings.training, models[0], layout, order.goal.budget)
    agreement = Agreement(terms=terms, layout=layout, model=models[0], sgd=sgd, metric=metric)
    if trains:  # This may ask the parties whether they load the same frozen weights.
        agreement, found = with_models(agreement, models[1:], settings, buyer, dispatcher)
        agreement, notes = regime.agreed(agreement, order, headers), notes + found
        training = sparing(training, settings.training, agreement)
        if earlier and agreement.own_rows:
            agreement = agreement.model_copy(update={"earlier": earlier.study})
            notes.append(note("starts_from", study=earlier.study))
    return Plan(
        command=request.command,
        revision=revision,
        parties={name: declared(header) for name, header in headers.items()},
        excluded=request.excluded,
        order=order,
        design=buyer.design,
        protection=protection,
        release=release,
        agreement=agreement,
        search=plan_search(request.command, settings, order, buyer, len(agreement.parts)),
        training=training,
        reading=request.reading,
        notes=[*notes, *regime.privacy_notes(headers, agreement)],
    )


def _check_names(settings: Settings, headers: dict[str, Header]) -> None:
    """Nobody is bought from whose rows would lose much of their worth to other names."""
    cure = "`fedmarket match` proposes rules, and columns that really are others go under 'ignore'"
    found = {own.parties[0]: sentence(own) for own in renamed_notes(headers) if own.values["many"]}
    if not found:
        return
    message = f"the columns of {some(list(found))} do not line up; {cure}. {found[min(found)]}"
    reasons = {n: f"its columns do not line up; {cure}. {own}" for n, own in found.items()}
    raise unlike(settings, message, reasons)


def declared(header: Header) -> Declared:
    return Declared(**header.model_dump(include=set(Declared.model_fields)))


def _metric(settings: Settings, layout: Schema) -> str:
    metric = settings.metric or task_of(layout).default_metric
    if (settings.target or 0) > (highest := get_metric(metric).bounds[1]):
        raise InputError(
            f"target={settings.target:g} is above {highest:g}; give a score such as 0.85"
        )
    if layout.weighted and not get_metric(metric).weighs:
        raise InputError(f"metric={metric} does not heed data.weight; choose another metric")
    return metric
