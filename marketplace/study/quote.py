"""The quote: what to buy and what to expect, in the parts of result.json."""

from collections.abc import Iterable

import numpy as np

from marketplace.errors import InputError
from marketplace.federation.messages import Statement
from marketplace.learning.metrics import get_metric
from marketplace.notes import Note, note
from marketplace.records import Frozen
from marketplace.sales import payment_for
from marketplace.seeds import generator
from marketplace.selection.ascent import least_distance
from marketplace.selection.optimizer import PurchaseOptimizer
from marketplace.selection.purchase import Purchase, largest_purchase
from marketplace.selection.shapley import Contributions, contributions
from marketplace.study.distances import Distances
from marketplace.study.evidence import (
    comparison,
    forecast_notes,
    offer_of,
    selection,
    size_notes,
    trial_notes,
)
from marketplace.study.plan import Plan
from marketplace.study.regime import regime_of
from marketplace.study.rehearsal import Evidence
from marketplace.study.result import Basket, Interval, Judgement, Result, Selection, SellerResult
from marketplace.study.verdict import Judge, lopsided_note, price_in_gain


class Quote(Frozen):
    result: Result
    samples_per_round: float = 0.0  # of the formal training


def quote_recommendation(plan: Plan, distances: Distances, evidence: Evidence) -> Quote:
    """The purchase that the trials favour, unless it misses the target or is not worth buying."""
    best, selector, judgement = evidence.recommend(), evidence.selector, Judgement()
    offer, reaches = offer_of(plan, distances, best.purchase), best.purchase.reaches
    chosen = selection(plan, distances, selector, best)
    offered = max(own.budget for own in (offer, *(chosen.frontier or chosen.curve or [])))
    notes = _notes(plan, distances, evidence, best.purchase, offered)
    if judge := _judge(plan, evidence):
        judgement = judge.decide(selector.goal, plan.order.sized, offer, reaches)
        if judgement.verdict == "unclear":
            settling = judge.settling(selector.goal, chosen.frontier or chosen.curve or [])
            judgement = judgement.model_copy(update={"settling_offer": settling})
    result = _valuation(plan, distances, notes).with_parts(
        chosen, comparison(plan, distances, best), judgement
    )
    told = evidence.rehearsal.told(offer.budget) if evidence.rehearsal else {}
    sellers = {n: s.model_copy(update={"foretold": told.get(n)}) for n, s in result.sellers.items()}
    result = result.model_copy(update={"sellers": sellers})
    if judge and judgement.declined:
        nothing = Purchase(0 * best.purchase.rows)
        result = _selling(result, plan, distances, nothing, judge.baseline.own)
        result = result.model_copy(update={"reachable": True if plan.order.goal.target else None})
    elif reaches is False:
        no_purchase = Basket()  # which has no distance either
        result = result.with_parts(no_purchase).model_copy(update={"best_reachable": offer})
    else:
        shares = _contributions(plan, evidence, best.optimizer, best.purchase)
        result = _selling(result, plan, distances, best.purchase, offer.predicted, shares)
    samples = plan.samples_per_round(selector.formal_budget(best.purchase))
    return Quote(result=result, samples_per_round=samples)


def quote_offer(
    plan: Plan,
    distances: Distances,
    evidence: Evidence,
    quoted: Quote,
    number: int,
    rows: dict[str, int],
) -> Quote:
    """The quote for one of its own offers, at the cost and with the prediction that it stated.

    In a top-up, the `rows` also hold those that were bought and are not in that offer.
    """
    offer, selector = quoted.result.offers()[number], evidence.selector
    purchase = Purchase(np.array([rows[name] for name in plan.order.sellers]))
    if rows != offer.rows:
        offer = offer_of(plan, distances, evidence.recommend().optimizer.with_prediction(purchase))
    result = _valuation(plan, distances, _notes(plan, distances, evidence, purchase))
    result = result.model_copy(update={"sellers": quoted.result.sellers})
    result = result.with_parts(quoted.result.part(Selection)).model_copy(update={"offer": number})
    if (judge := _judge(plan, evidence)) and offer.gain is not None:
        result = result.with_parts(judge.judge(offer.gain, price_in_gain(selector.goal, offer)))
    shares = _contributions(plan, evidence, evidence.recommend().optimizer, purchase)
    return Quote(
        result=_selling(result, plan, distances, purchase, offer.predicted, shares),
        samples_per_round=plan.samples_per_round(selector.formal_budget(purchase)),
    )


def quote_by_distance(plan: Plan, distances: Distances) -> Quote:
    """A purchase of the buyer's own mixture, or else of the one of least distance.

    `value` sells nothing, and names a purchase only for a budget or a sum of money.
    """
    order, given, sells = plan.order, plan.order.mixture, plan.command != "value"
    if not (sells or order.sized):
        return Quote(result=_valuation(plan, distances))
    market, notes = distances.market, []
    path = least_distance(market.landscape, order.goal.caps(market)) if given is None else [given]
    purchase = largest_purchase(market, order.goal, path[-1])
    if purchase is None or (given is not None and purchase.rows[given == 0].any()):
        raise InputError("not even the smallest order of this mixture can be bought")
    if sells and not plan.agreement.terms.labelled:
        notes.append(note("unscored"))
    if given is not None and np.abs(purchase.rows - given * purchase.budget).max() > 1:
        notes.append(note("mixture_adjusted"))
    chosen = Selection(
        strategy=plan.training.names[0] if sells else None,
        selector="distance" if given is None else None,
        path=list(map(order.by_name, path)) if given is None else None,
    )
    result = _valuation(plan, distances, notes).with_parts(chosen)
    if not sells:
        return Quote(result=result.with_parts(_basket(plan, distances, purchase)))
    result = _selling(result, plan, distances, purchase)
    return Quote(result=result, samples_per_round=plan.samples_per_round(purchase.budget))


def _valuation(plan: Plan, distances: Distances, notes: Iterable[Note] = ()) -> Result:
    """What every study has. Its distances are the buyer's own mixture's, or the even split's."""
    order, landscape = plan.order, distances.landscape
    asked = distances.market.even if order.mixture is None else order.mixture
    sellers = {
        name: SellerResult(
            distance=landscape.singles[n],
            gradient=landscape.at(asked).gradient[n],
            stock=order.stock[n],
            min_rows=order.min_rows[n],
            price=None if order.prices is None else order.prices[n],
        )
        for n, name in enumerate(order.sellers)
    }
    return Result(
        command=plan.command,
        revision=plan.revision,
        metric=plan.agreement.metric if plan.agreement.terms.labelled else None,
        design=plan.design if plan.agreement.terms.labelled else None,
        sellers=sellers,
        excluded=plan.excluded,
        seen=order.by_name(distances.seen),
        owned=dict.fromkeys(order.sellers, 0) | plan.owned,
        worth=order.goal.worth,
        spend=order.goal.spend,
        mixture=None if order.mixture is None else order.by_name(asked),
        distance=landscape.at(asked).value,
        aggwad=landscape.aggregated(asked),
        privacy=regime_of(plan.protection).summary(plan),
    ).noting([*distances.findings, *plan.notes, *notes])


def _basket(
    plan: Plan, distances: Distances, purchase: Purchase, predicted: Interval | None = None
) -> Basket:
    rows, landscape, some = purchase.rows, distances.landscape, purchase.rows.any()
    return Basket(
        mixture=plan.order.by_name(purchase.mixture if some else rows),
        rows=plan.order.by_name(rows),
        cost=distances.market.cost(rows),
        distance=landscape.at(purchase.mixture).value if some else None,
        aggwad=landscape.aggregated(purchase.mixture) if some else None,
        predicted=predicted,
    )


def _selling(
    result: Result,
    plan: Plan,
    distances: Distances,
    purchase: Purchase,
    predicted: Interval | None = None,
    shares: Contributions | None = None,
) -> Result:
    """The result with this purchase, and each seller's statement of it."""
    sellers = {}
    for n, (name, seller) in enumerate(result.sellers.items()):
        statement = Statement(
            rows=purchase.rows[n],
            payment=payment_for(int(purchase.rows[n]), seller.price),
            contribution=shares.values[n] if shares else None,
            contribution_error=(shares.errors[n] or None) if shares else None,
        )
        sellers[name] = seller.model_copy(update={"statement": statement})
    basket = _basket(plan, distances, purchase, predicted)
    return result.with_parts(basket).model_copy(update={"sellers": sellers})


def _notes(
    plan: Plan, distances: Distances, evidence: Evidence, purchase: Purchase, offered: int = 0
) -> list[Note]:
    rehearsal, selector = evidence.rehearsal, evidence.selector
    if rehearsal and rehearsal.forecast:
        notes = list(forecast_notes(plan, rehearsal.forecast, rehearsal.players))
    else:
        notes = list(size_notes(plan, distances, selector, purchase, offered))
    notes += trial_notes(plan, distances, selector, purchase)
    if rehearsal is not None:
        notes += lopsided_note(plan.agreement.metric, rehearsal.assessment.constant)
    return notes


def _judge(plan: Plan, evidence: Evidence) -> Judge | None:
    metric, rehearsal = get_metric(plan.agreement.metric), evidence.rehearsal
    return Judge(metric, rehearsal.assessment) if rehearsal else None


def _contributions(
    plan: Plan, evidence: Evidence, optimizer: PurchaseOptimizer, purchase: Purchase
) -> Contributions:
    """They are counted from the buyer's own model, or else from a guess."""
    floor = get_metric(plan.agreement.metric).chance(plan.agreement.layout)
    if evidence.rehearsal is not None:
        floor = evidence.rehearsal.assessment.own.value
    return contributions(optimizer, purchase, floor, generator(plan.seed, "shapley"))
