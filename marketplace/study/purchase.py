"""The stages after the quote: its acceptance, formal training, the sale and the delivery."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from marketplace.errors import InputError, MarketError
from marketplace.federation.messages import (
    Arrays,
    Assess,
    Finish,
    Finished,
    Payload,
    Settle,
    weights_name,
)
from marketplace.federation.replies import read_body, refuse
from marketplace.files import write_whole
from marketplace.learning.delivered import save_models
from marketplace.learning.learners import agreed_learner
from marketplace.learning.metrics import Metric, get_metric
from marketplace.notes import Note, note
from marketplace.records import Frozen, now
from marketplace.sales import Sale, record_sales
from marketplace.seeds import derive
from marketplace.selection.trial import Trial
from marketplace.study.federation import Federation, remembered
from marketplace.study.plan import Plan
from marketplace.study.quote import Quote
from marketplace.study.regime import regime_of
from marketplace.study.request import Instruction, StudyRequest
from marketplace.study.result import Achieved, Delivery, Result
from marketplace.study.store import FORMAL, JUDGED, PLACE, RESULT, SOLD, Store
from marketplace.study.verdict import Judge, lopsided_note


class Acceptance(Frozen):
    """Which purchase the buyer has accepted. It is stored once, so nothing is bought twice."""

    sale: str
    quote: Quote

    @classmethod
    def of(cls, quote: Quote) -> "Acceptance":
        return cls(sale=secrets.token_hex(8), quote=quote)


def wanted_rows(quoted: Result, asked: Instruction) -> dict[str, int] | None:
    """The rows of the offer that is asked for, or else of the quote's own purchase."""
    if asked.offer is None:
        return quoted.rows
    if asked.offer >= len(offers := quoted.offers()):
        known = f"choose from 0 to {len(offers) - 1}" if offers else "it has only its own purchase"
        raise InputError(f"offer={asked.offer} is not in the quote; {known}")
    return offers[asked.offer].rows


def other_offer(quoted: Result, asked: Instruction) -> int | None:
    """The number of the offer that is asked for, unless it is the quote's own purchase."""
    return None if wanted_rows(quoted, asked) == quoted.rows else asked.offer


def is_wanted(plan: Plan, quoted: Quote, asked: Instruction) -> bool:
    """Whether the study goes on from its quote. `Judge.decide` has chosen the quote's rows.

    The quote holds                 `run` and `train`     `accept`
    no purchase (rows is None)      stop                  stop, unless an offer is named
    no rows (the own model)         go on                 go on
    rows, and the order is sized    go on                 go on
    rows, otherwise                 go on only on `buy`   go on

    A quote that took the place of the one that the buyer knows needs a new decision.
    """
    if asked.step == "quote" or asked.revision != plan.revision:
        return False
    if (rows := wanted_rows(quoted.result, asked)) is None:
        return False
    ordered = asked.step == "accept" or plan.order.sized
    return ordered or quoted.result.verdict == "buy" or not any(rows.values())


def check_may_go_on(accepted: Result, sold: bool, asked: Instruction) -> None:
    """An accepted quote goes on to its own purchase, and only on a command that buys."""
    if asked.step == "quote" and not sold:
        raise InputError(
            "this quote was already accepted, and nothing is bought yet; to finish the purchase, "
            "repeat the command that began it"
        )
    if wanted_rows(accepted, asked) != accepted.rows:
        which = "its own purchase" if accepted.offer is None else f"offer={accepted.offer}"
        raise InputError(
            f"this quote was already accepted, with {which}; a further purchase needs a new quote"
        )


def train_purchase(plan: Plan, federation: Federation, quote: Quote) -> Arrays:
    """Formal training, which is one more trial. It gives no models if nothing is bought.

    With dated rows a second model follows, of the same rows less those of the days that judge.
    """
    assert quote.result.rows is not None and quote.result.strategy is not None
    if not (rows := np.array(list(quote.result.rows.values()))).any():
        return {}
    seed, source = derive(plan.seed, "formal"), plan.order.source
    effort = quote.result.strategy, quote.samples_per_round
    formal = Trial(rows / rows.sum(), rows, *effort, seed, source, judged=False)
    trainings = [
        (FORMAL, "Formal training", formal),
        (JUDGED, "Training on earlier rows", replace(formal, judged=True)),
    ]
    found = []
    for key, title, trial in trainings[: plan.agreement.terms.trainings]:
        models = regime_of(plan.protection).train(plan, federation, key, title, [trial])
        if models.diverged[0]:
            raise MarketError("formal training diverged; try a lower training.lr and another out=")
        found.append(models.all())
    return {name: np.concatenate([own[name] for own in found]) for name in found[0]}


def sell(
    plan: Plan, federation: Federation, accepted: Acceptance, books: Sequence[Path]
) -> list[Sale]:
    sales = _sales(plan, federation, accepted)
    for folder in books:
        record_sales(folder, sales)
    return sales


@remembered(SOLD)
def _sales(plan: Plan, federation: Federation, accepted: Acceptance) -> list[Sale]:
    time = now()
    return [
        Sale(
            sale=accepted.sale,
            time=time,
            study=plan.agreement.terms.study,
            buyer=plan.buyer,
            seller=name,
            rows=seller.statement.rows,
            price=seller.price,
            payment=seller.statement.payment,
        )
        for name, seller in accepted.quote.result.sellers.items()
        if seller.statement is not None and seller.statement.rows
    ]


def deliver(
    plan: Plan,
    federation: Federation,
    quote: Quote,
    models: Arrays,
    sales: list[Sale],
    request: StudyRequest,
) -> Result:
    """Save the purchased models in the study's folder, hand them over, and complete the result.

    The blend never reaches the platform. `Buyer._keep` saves it, and a runtime that is on the
    buyer's machine then copies it here (`collect_finished`, or `queue.asking`).
    """
    agreement, metric = plan.agreement, get_metric(plan.agreement.metric)
    parts = agreement.parts if models else []
    trained = [(agreed_learner(part), models[weights_name(n)][0]) for n, part in enumerate(parts)]
    save_models(request.out, trained, plan.reading, agreement.blended)
    found = _hand_over(plan, federation, quote, models, sales)
    score = found.achieved
    delivery = Delivery(
        models=[part.model.name for part in parts],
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
    result = quote.result.with_parts(delivery).model_copy(update={"status": "bought"})
    notes = [
        *_score_notes(plan, quote.result, found),
        *(_shortfall(metric, result) if models else []),
    ]
    if plan.protection.secure_sum and len(sales) == 1:
        notes.append(note("bought_alone", [sales[0].seller]))
    if agreement.blended and request.buyer_elsewhere:
        notes.append(note("model_at_buyer", study=agreement.terms.study))
    if found.assessment is not None:
        judge = Judge(metric, found.assessment)
        result = result.with_parts(judge.judge(judge.measured_gain))
    return result.noting(notes)


@remembered("delivery", exchanges=1)
def _hand_over(
    plan: Plan, federation: Federation, quote: Quote, models: Arrays, sales: list[Sale]
) -> Finished:
    """The models go to the buyer, whose side finishes them, and a statement to each seller."""
    agreement, requests = plan.agreement, {}
    for name, seller in quote.result.sellers.items():
        if seller.statement is not None and name in federation.dispatcher.nodes:
            its = [sale for sale in sales if sale.seller == name]
            settle = Settle(terms=agreement.terms, statement=seller.statement, sales=its)
            requests[name] = Payload.of(settle)
    assess = Assess(agreement=agreement, helped=plan.order.mixture is None)
    unjudged = agreement.own_rows and quote.result.baseline is None
    finish = Finish(agreement=agreement, assess=assess if unjudged else None, sales=sales)
    with federation.step("Delivery"):
        replies = federation.dispatcher.ask(requests | {plan.buyer: Payload.of(finish, **models)})
    found, (low, high) = (
        read_body(plan.buyer, replies[plan.buyer], Finished),
        get_metric(agreement.metric).bounds,
    )
    if found.achieved and not low <= found.achieved.value <= high:
        raise refuse(plan.buyer, f"it reports a score outside {low:g} to {high:g}")
    return found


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


def publish(result: Result, store: Store, request: StudyRequest) -> None:
    """Write result.json, and keep its content in the store for the report."""
    with store.transaction():
        store.put(RESULT, result)
        if result.status == "quoted" or request.step == "accept":
            store.put(PLACE, request.place)
    store.compact()
    write_whole(request.out / "result.json", result.model_dump_json(indent=2) + "\n")
