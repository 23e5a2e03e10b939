"""The stages after the quote: formal training, and what each party receives."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from marketplace.errors import MarketError
from marketplace.federation.messages import (
    Appraise,
    Assess,
    Context,
    Deliver,
    Finish,
    Finished,
    Payload,
    Score,
    Scores,
    Settle,
    model_arrays,
)
from marketplace.federation.replies import read_body
from marketplace.files import write_whole
from marketplace.learning.delivered import save_models
from marketplace.learning.learners import agreed_learner
from marketplace.learning.metrics import Metric, get_metric
from marketplace.records import Frozen, now
from marketplace.sales import Sale, record_sales
from marketplace.seeds import derive
from marketplace.selection.trial import Trial
from marketplace.study.acceptance import Acceptance
from marketplace.study.distances import Distances
from marketplace.study.handshake import Handshake
from marketplace.study.private import train_privately
from marketplace.study.quote import Quote
from marketplace.study.request import StudyRequest
from marketplace.study.result import Achieved, Interval, Result
from marketplace.study.stage import Federation, remembered
from marketplace.study.store import PLACE, RESULT, SOLD, Store
from marketplace.study.training import train_models
from marketplace.study.verdict import Judge, lopsided_note
from strategies.base import read_scores


class Receipt(Frozen):
    achieved: Achieved | None
    context: Context | None = None
    finished: Finished | None = None


@remembered("appraisal", exchanges=1)
def send_row_scores(federation: Federation, market: Handshake, distances: Distances) -> bool:
    """Send each seller the gradients of its own points, at the even split."""
    request = Appraise(release=market.release)
    payloads = [Payload.of(request, **own) for own in distances.appraisals()]
    federation.dispatcher.ask(dict(zip(market.order.sellers, payloads, strict=True)))
    return True


def purchase(federation: Federation, market: Handshake, accepted: Acceptance) -> Result:
    models = train_purchase(federation, market, accepted.quote)
    sales = sell(federation, market, accepted)
    for folder in filter(None, [market.request.out, market.request.book]):
        record_sales(folder, sales)
    return deliver(federation, market, accepted.quote, models, sales)


@remembered(SOLD)
def sell(federation: Federation, market: Handshake, accepted: Acceptance) -> list[Sale]:
    """The sale is final once the model is trained. A seller lost before that is owed nothing."""
    if federation.store.is_sold():  # by a version that recorded no sales
        return []
    same = {"sale": accepted.sale, "time": now(), "study": market.agreement.terms.study}
    return [
        Sale(
            **same,
            buyer=federation.dispatcher.roster.buyer,
            seller=name,
            rows=seller.statement.rows,
            price=seller.price,
            payment=seller.statement.payment,
        )
        for name, seller in accepted.quote.result.sellers.items()
        if seller.statement is not None and seller.statement.rows
    ]


def train_purchase(federation: Federation, market: Handshake, quote: Quote) -> list[np.ndarray]:
    """Formal training, which is one more trial. Returns each model's weights (1, size), if any."""
    assert quote.result.rows is not None and quote.result.strategy is not None
    rows, settings = np.array(list(quote.result.rows.values())), market.settings
    if not rows.any():
        return []
    if settings.guarantee is not None:
        return [train_privately(federation, market, rows)[None]]
    seed, source = derive(settings.seed, "formal"), market.order.source
    formal = Trial(
        rows / rows.sum(), rows, quote.result.strategy, quote.samples_per_round, seed, source
    )
    [formal], models = train_models(federation, market, "formal", "Formal training", [formal])
    if formal.loss is None:
        raise MarketError("formal training diverged; try a lower training.lr and another out=")
    return models


def deliver(
    federation: Federation,
    market: Handshake,
    quote: Quote,
    models: list[np.ndarray],
    sales: list[Sale],
) -> Result:
    """Save the purchased models in the study's folder, hand them over, and complete the result."""
    agreement, result = market.agreement, quote.result
    parts = agreement.parts[: len(models)]
    trained = [(agreed_learner(part), own[0]) for part, own in zip(parts, models, strict=True)]
    save_models(market.request.out, trained, market.settings.data.reading(), agreement.blended)
    receipt = _hand_over(federation, market, quote, models, sales)
    fields: dict[str, Any] = {"status": "bought", "achieved": receipt.achieved}
    fields["models"] = [part.model.name for part in parts]
    if (finished := receipt.finished) is not None:
        fields |= {"blend": finished.weights, "errors": finished.errors or None}
        if finished.assessment is not None:
            judge = Judge(get_metric(agreement.metric), finished.assessment)
            fields |= judge.fields(judge.measured_gain)
    fields["warnings"] = [*result.warnings, *_notes(market, result, receipt.context)]
    if models and receipt.achieved is not None and result.predicted is not None:
        fields["warnings"] += _shortfall(
            get_metric(agreement.metric), result.predicted, receipt.achieved
        )
    return result.model_copy(update=fields)


def _shortfall(metric: Metric, predicted: Interval, achieved: Achieved) -> list[str]:
    sign = metric.link.direction
    worst = predicted.low if sign > 0 else predicted.high
    if worst is None or (gap := sign * (worst - achieved.score)) <= 0:
        return []
    cause = "That may be the luck of the few rows that judged it."
    if gap > achieved.error:
        cause = "The sellers' stocks may be worse than the pilots that they lent."
    return [
        f"The achieved {metric.title} of {metric.show(achieved.score)} is worse than the predicted "
        f"interval, which ends at {metric.show(worst)}. {cause}"
    ]


def _notes(market: Handshake, quoted: Result, context: Context | None) -> Iterator[str]:
    agreement = market.agreement
    if context is not None and quoted.baseline is None:
        yield from lopsided_note(agreement.metric, context.constant)
    if context is not None and context.positive is not None:
        label = agreement.layout.labels[context.positive]
        yield f"The {get_metric(agreement.metric).title} takes '{label}' as the positive class."
    if agreement.blended and market.settings.runtime.name == "remote" and not market.request.ticket:
        yield (
            "The finished model stays with the buyer, in its state folder under "
            f"studies/{agreement.terms.study}. Give that folder to `fedmarket predict`."
        )


@remembered("delivery", exchanges=1)
def _hand_over(
    federation: Federation,
    market: Handshake,
    quote: Quote,
    models: list[np.ndarray],
    sales: list[Sale],
) -> Receipt:
    """The models go to the buyer, and a statement to each seller."""
    agreement, buyer = market.agreement, federation.dispatcher.roster.buyer
    requests = {
        name: Payload.of(
            Settle(
                terms=agreement.terms,
                statement=seller.statement,
                sales=[sale for sale in sales if sale.seller == name],
            )
        )
        for name, seller in quote.result.sellers.items()
        if seller.statement is not None and name in federation.dispatcher.nodes
    }
    request: Deliver | Finish = Deliver(agreement=agreement, sales=sales)
    if agreement.blended:
        assess = Assess(agreement=agreement, helped=market.order.mixture is None)
        unjudged = agreement.own_rows and quote.result.baseline is None
        request = Finish(agreement=agreement, assess=assess if unjudged else None, sales=sales)
    requests[buyer] = Payload.of(request, **model_arrays(models))
    federation.progress("Delivery", 0, 1)
    reply = federation.dispatcher.ask(requests)[buyer]
    federation.progress("Delivery", 1, 1)
    if agreement.blended:
        found = read_body(buyer, reply, Finished)
        achieved = _achieved(found.achieved, found.own)
        return Receipt(achieved=achieved, context=found.context, finished=found)
    [score] = read_scores(buyer, reply, 1, agreement)
    if score is None and market.order.labelled:
        raise MarketError("the trained model's outputs overflow; try a lower training.lr")
    context = read_body(buyer, reply, Scores).context
    return Receipt(achieved=score and _achieved(score), context=context)


def _achieved(score: Score, own: float | None = None) -> Achieved:
    return Achieved(score=score.value, error=score.error, rows=score.rows, own=own)


def publish(store: Store, request: StudyRequest, result: Result) -> None:
    """Write result.json, and keep its content in the store for the report."""
    result = result.model_copy(update={"format": 2, "exchanges": store.exchanges()})
    with store.transaction():
        store.put(RESULT, result.model_dump(mode="json"))
        if result.status == "quoted" or request.step == "accept":
            store.put(PLACE, request.place)
    store.compact()
    write_whole(request.out / "result.json", result.model_dump_json(indent=2) + "\n")
