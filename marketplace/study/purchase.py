"""Formal training of an accepted purchase, and its delivery."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from marketplace.card import Subject
from marketplace.errors import MarketError
from marketplace.federation.messages import (
    Arrays,
    Assess,
    Finish,
    Finished,
    Payload,
    Sample,
    Score,
    Settle,
    weights_name,
)
from marketplace.federation.replies import read_body, refuse
from marketplace.files import write_whole
from marketplace.learning.learners import agreed_learner
from marketplace.learning.metrics import Metric, get_metric
from marketplace.learning.modelfolder import Bought, model_files, write_files
from marketplace.notes import Note, note
from marketplace.records import now
from marketplace.sales import Sale
from marketplace.seeds import derive
from marketplace.selection.trial import Trial
from marketplace.study.federation import Federation
from marketplace.study.plan import Plan
from marketplace.study.regime import regime_of
from marketplace.study.regime.base import with_owned
from marketplace.study.request import StudyRequest
from marketplace.study.result import Achieved, Delivery, Result
from marketplace.study.sale import Acceptance
from marketplace.study.store import DELIVERY, FORMAL, JUDGED, PLACE, PLAN, RESULT, Store
from marketplace.study.verdict import Judge, lopsided_note

_NEWS = "status", "revision", "rows"


def train_purchase(plan: Plan, federation: Federation, accepted: Acceptance) -> Arrays:
    """Formal training, which is one more trial. It gives no models if nothing is bought.

    With dated rows a second model follows, of the same rows less those of the days that judge.
    Where rows bear only one training, a top-up trains the added ones, and earlier models follow.
    """
    regime, found = regime_of(plan.protection), []
    for top_up in range(accepted.top_ups, -1 if regime.trains_once else accepted.top_ups - 1, -1):
        if (formal := _formal(plan, accepted, top_up)) is None:
            continue
        trainings = [
            (FORMAL, "Formal training", formal),
            (JUDGED, "Training on earlier rows", replace(formal, judged=True)),
        ]
        for step, title, trial in trainings[: plan.agreement.terms.trainings]:
            models = regime.train(plan, federation, accepted.key(step, top_up), title, [trial])
            if models.diverged[0]:
                raise MarketError(
                    "formal training diverged; try a lower training.lr and another out="
                )
            found.append(models.all())
    return {name: np.concatenate([own[name] for own in found]) for own in found[:1] for name in own}


def _formal(plan: Plan, accepted: Acceptance, top_up: int) -> Trial | None:
    quote, once = accepted.quote, regime_of(plan.protection).trains_once
    assert quote.result.strategy is not None
    if not (
        rows := np.array([*(accepted.added(top_up) if once else accepted.rows).values()])
    ).any():
        return None
    effort = quote.result.strategy, quote.samples_per_round
    seed, source = derive(plan.seed, "formal"), plan.order.source
    return Trial(rows / rows.sum(), rows, *effort, seed, source, judged=False, top_up=top_up)


def delivery_of(found: Finished, models: list[str]) -> Delivery:
    score = found.achieved
    return Delivery(
        models=models,
        blend=found.weights or None,
        errors=found.errors or None,
        calibration=found.calibration or None,
        achieved=score
        and Achieved(
            score=score.value,
            error=score.error,
            rows=score.rows,
            groups=score.groups,
            own=found.own,
        ),
    )


def deliver(
    plan: Plan,
    federation: Federation,
    accepted: Acceptance,
    models: Arrays,
    sales: list[Sale],
    request: StudyRequest,
) -> Result:
    """Hand the purchased models over, and complete the result.

    The blend never reaches the platform. The buyer's worker keeps the finished model, and a runtime
    that is on the buyer's machine then copies it to the study's folder, by `refit.take_models`.
    """
    agreement, metric, quote = plan.agreement, get_metric(plan.agreement.metric), accepted.quote
    parts, store, key = agreement.parts if models else [], federation.store, accepted.key(DELIVERY)
    if parts and request.settings.runtime.name == "remote":
        _keep(plan, models, request.out)
    before = store.read(key, Finished)
    if before is None or request.repair:
        store.put(key, _hand_over(plan, federation, accepted, models, sales), exchanges=1)
    found = store.require(key, Finished)
    delivery = delivery_of(found, [part.model.name for part in parts])
    result = quote.result.with_parts(delivery).model_copy(update={"status": "bought"})
    notes = [
        *_score_notes(plan, quote.result, found),
        *(_shortfall(metric, result) if models else []),
    ]
    if before and not _alike(before.achieved, found.achieved):
        notes.append(note("finished_anew"))
    sold = [sale.seller for sale in sales if sale.sale == accepted.sale]
    if plan.protection.secure_sum and len(sold) == 1:
        notes.append(note("bought_alone", sold))
    if agreement.blended and request.buyer_elsewhere:
        notes.append(note("model_at_buyer", study=agreement.terms.study))
    if accepted.top_ups and any(accepted.earlier[-1].values()):
        added = accepted.added(accepted.top_ups)
        notes.append(note("topped_up", rows=sum(added.values()), cost=result.cost_of(added)))
        notes += [note("top_up_under_noise")] * regime_of(plan.protection).trains_once
    if found.assessment is not None:
        judge = Judge(metric, found.assessment)
        measured = judge.judge(judge.measured_gain)
        if quote.result.baseline is None:
            result = result.with_parts(measured)
        else:
            result = result.model_copy(update={"measured_gain": measured.gain})
    return result.noting(notes)


def _keep(plan: Plan, models: Arrays, out: Path) -> None:
    """The platform's own copy, which is not the whole model if the buyer's side makes a blend."""
    kept = {}
    for number, part in enumerate(plan.agreement.parts):
        weights = models[weights_name(number)][0]
        kept[part.model.name] = Bought(agreed_learner(part), weights, weights)
    write_files(out, model_files(kept, plan.reading, None, plan.agreement.blended))


def _hand_over(
    plan: Plan, federation: Federation, accepted: Acceptance, models: Arrays, sales: list[Sale]
) -> Finished:
    """The models go to the buyer, whose side finishes them, and a statement to each seller."""
    agreement, requests, quoted = plan.agreement, {}, accepted.quote.result
    formal = _formal(plan, accepted, accepted.top_ups)
    rows = plan.order.by_name(with_owned(plan, formal).rows) if formal else {}
    for name, seller in quoted.sellers.items():
        if seller.statement is not None and name in federation.dispatcher.nodes:
            its, sample = [sale for sale in sales if sale.seller == name], None
            if formal and rows[name]:
                seed = derive(formal.seed, name)
                sample = Sample(rows=rows[name], sample_seed=seed, source=formal.source)
            terms, statement = agreement.terms, seller.statement
            requests[name] = Payload.of(
                Settle(terms=terms, sample=sample, statement=statement, sales=its)
            )
    even = quoted.even_split is not None and quoted.even_split.rows == quoted.rows
    assess = Assess(agreement=agreement, helped=plan.order.mixture is None and not even)
    open_question = quoted.baseline is None or (quoted.verdict == "unclear" and bool(models))
    wanted = agreement.own_rows and open_question
    finish = Finish(agreement=agreement, assess=assess if wanted else None, sales=sales)
    with federation.step("Delivery"):
        replies = federation.dispatcher.ask(requests | {plan.buyer: Payload.of(finish, **models)})
    found, (low, high) = (
        read_body(plan.buyer, replies[plan.buyer], Finished),
        get_metric(agreement.metric).bounds,
    )
    if found.achieved and not low <= found.achieved.value <= high:
        raise refuse(plan.buyer, f"it reports a score outside {low:g} to {high:g}")
    return found


def _alike(one: Score | None, other: Score | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.rows == other.rows and math.isclose(one.value, other.value, rel_tol=1e-6)


def _score_notes(plan: Plan, quoted: Result, found: Finished) -> Iterator[Note]:
    if (context := found.context) is None:
        return
    if quoted.baseline is None:
        yield from lopsided_note(plan.agreement.metric, context.constant)
    if context.positive is not None:
        label = plan.agreement.layout.labels[context.positive]
        yield note("positive_class", metric=get_metric(plan.agreement.metric).title, label=label)


def _shortfall(metric: Metric, result: Result) -> Iterator[Note]:
    if (predicted := result.predicted) is None or (achieved := result.achieved) is None:
        return
    sign = metric.link.direction
    worst = predicted.low if sign > 0 else predicted.high
    if worst is not None and (gap := sign * (worst - achieved.score)) > 0:
        shown = {"achieved": metric.show(achieved.score), "end": metric.show(worst)}
        code = "shortfall" if gap > achieved.error else "unlucky"
        yield note(code, (), (), metric=metric.title, **shown)


def headed(result: Result, store: Store, request: StudyRequest) -> Result:
    """With what it is about. Its time stays as long as it is the same quote or purchase."""
    plan, last = store.read(PLAN, Plan), store.read(RESULT, Result)
    same = last and all(getattr(last, own) == getattr(result, own) for own in _NEWS)
    heading: dict[str, object] = {
        "time": last.time if last and same else now(),
        "currency": request.settings.currency,
    }
    if plan is not None:
        reading = None if request.settings.runtime.name == "remote" else plan.reading
        heading |= {"buyer": plan.buyer, "subject": Subject.of(plan.agreement.layout, reading)}
    return result.model_copy(update=heading).noting([])


def publish(result: Result, store: Store, request: StudyRequest) -> None:
    """Write result.json, and keep its content in the store for the report."""
    with store.transaction():
        store.put(RESULT, result)
        store.put(PLACE, request.place)
    store.compact()
    write_whole(request.out / "result.json", result.model_dump_json(indent=2) + "\n")
