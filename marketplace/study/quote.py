"""The quote: what to buy and what to expect, in the fields of result.json.

It is stored before formal training starts, so the prediction cannot follow the outcome.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from marketplace.config.settings import Settings
from marketplace.errors import InputError
from marketplace.federation.messages import Statement
from marketplace.learning.metrics import get_metric
from marketplace.privacy.releases import get_release
from marketplace.records import Frozen
from marketplace.seeds import generator
from marketplace.selection.ascent import least_distance
from marketplace.selection.purchase import Purchase, largest_purchase
from marketplace.selection.selector import Selector
from marketplace.selection.shapley import Contributions, contributions
from marketplace.study import evidence
from marketplace.study.distances import Distances
from marketplace.study.handshake import Handshake
from marketplace.study.rehearsal import Rehearsal
from marketplace.study.result import Offer, Privacy, Result, SellerResult
from marketplace.study.stage import Federation, remembered
from marketplace.study.store import QUOTE
from marketplace.study.training import samples_per_round, strategy_names
from marketplace.study.verdict import Judge, lopsided_note, price_in_gain

# The fields of a quote that hold whichever of its offers is bought.
_OF_THE_TRIALS = (
    *("strategy", "selector", "target", "estimator", "curve", "frontier", "path"),
    *("aggregators", "history", "trials"),
)


class Quote(Frozen):
    result: Result
    samples_per_round: float = Field(0.0, serialization_alias="effort", validation_alias="effort")


@remembered(QUOTE)
def quote_distances(federation: Federation, market: Handshake, distances: Distances) -> Quote:
    """The distances; with a budget or a sum of money, also the purchase that they favour."""
    if not (market.settings.budget or market.settings.spend):
        return Quote(result=_valuation(market, distances, None))
    return Quote(result=_without_trials(market, distances)[1])


@remembered(QUOTE)
def quote_mixture(federation: Federation, market: Handshake, distances: Distances) -> Quote:
    """A purchase of the buyer's own mixture, or else of the one of least distance."""
    unscored = "The buyer's rows have no labels, so no score can be predicted or measured."
    purchase, result = _without_trials(
        market, distances, [] if market.order.labelled else [unscored]
    )
    sale = {
        "sellers": _with_statements(result, purchase),
        "strategy": strategy_names(market.settings)[0],
    }
    samples = samples_per_round(market.settings, market.order, purchase.budget)
    return Quote(result=result.model_copy(update=sale), samples_per_round=samples)


def quote_recommendation(
    federation: Federation,
    market: Handshake,
    distances: Distances,
    selector: Selector,
    rehearsal: Rehearsal | None,
) -> Quote:
    """The purchase that the trials favour, unless it misses the target or is not worth buying."""
    settings, order, metric = market.settings, market.order, get_metric(market.agreement.metric)
    best = selector.recommend(rehearsal.anchor if rehearsal else None)
    purchase, optimizer = best.purchase, best.optimizer
    federation.progress("Statements", 0, 1)

    def offer(each: Purchase) -> Offer:
        rows, cost = order.by_name(each.rows), distances.market.cost(each.rows)
        predicted, gain = evidence.interval(each.predicted), evidence.gain(each.predicted)
        return Offer(budget=each.budget, cost=cost, rows=rows, predicted=predicted, gain=gain)

    history = evidence.history(order, distances.market, selector, best.held_out)
    frontier = [] if order.prices is None else optimizer.frontier(purchase, best.candidates)
    fields: dict[str, Any] = {
        "strategy": best.strategy,
        "selector": settings.selector.name,
        "target": settings.target,
        "reachable": purchase.reaches,
        "even_split": best.even_split and offer(best.even_split),
        "beats_even_split": best.beats_even_split,
        "estimator": optimizer.surrogate.name,
        "curve": list(map(offer, optimizer.curve(purchase))),
        "frontier": list(map(offer, frontier)) or None,
        "path": list(map(order.by_name, best.path)),
        "aggregators": {
            name: evidence.aggregator(name, history, best) for name in strategy_names(settings)
        },
        "history": history,
        "trials": len(history),
    }
    warnings = list(evidence.warnings(settings, distances.market, selector, purchase, metric))
    floor = metric.chance(market.agreement.layout)
    if rehearsal is not None:
        floor, judge = rehearsal.assessment.own.value, Judge(metric, rehearsal.assessment)
        fields |= judge.decide(selector.goal, offer(purchase), purchase.reaches)
        warnings += lopsided_note(market.agreement.metric, rehearsal.assessment.constant)
    buys = purchase.reaches is not False and "declined" not in fields
    result = _valuation(market, distances, purchase if buys else None, warnings)
    if buys:
        shares = contributions(optimizer, purchase, floor, generator(settings.seed, "shapley"))
        fields["sellers"] = _with_statements(result, purchase, shares)
        fields["predicted"] = evidence.interval(purchase.predicted)
    elif "declined" in fields:
        nothing = Purchase(0 * purchase.rows)
        fields |= dict.fromkeys(["rows", "mixture"], order.by_name(nothing.rows))
        fields["sellers"] = _with_statements(result, nothing)
        fields |= {"cost": distances.market.cost(nothing.rows), "distance": None, "aggwad": None}
    else:
        fields |= {"best_reachable": offer(purchase), "distance": None, "aggwad": None}
    federation.progress("Statements", 1, 1)
    samples = samples_per_round(settings, order, selector.formal_budget(purchase))
    return Quote(result=result.model_copy(update=fields), samples_per_round=samples)


def quote_offer(
    market: Handshake,
    distances: Distances,
    selector: Selector,
    rehearsal: Rehearsal | None,
    quote: Quote,
    number: int,
) -> Quote:
    """The quote for one of its own offers, at the cost and with the prediction that it stated."""
    settings, metric = market.settings, get_metric(market.agreement.metric)
    offer = quote.result.offers()[number]
    purchase = Purchase(np.array([offer.rows[name] for name in market.order.sellers]))
    warnings = list(evidence.warnings(settings, distances.market, selector, purchase, metric))
    result = _valuation(market, distances, purchase, warnings)
    fields = {name: getattr(quote.result, name) for name in _OF_THE_TRIALS}
    fields |= {"offer": number, "predicted": offer.predicted}
    floor = metric.chance(market.agreement.layout)
    if rehearsal is not None and offer.gain is not None:
        floor, judge = rehearsal.assessment.own.value, Judge(metric, rehearsal.assessment)
        fields |= judge.fields(offer.gain, price_in_gain(selector.goal, offer))
    optimizer = selector.recommend(rehearsal.anchor if rehearsal else None).optimizer
    shares = contributions(optimizer, purchase, floor, generator(settings.seed, "shapley"))
    fields["sellers"] = _with_statements(result, purchase, shares)
    samples = samples_per_round(settings, market.order, selector.formal_budget(purchase))
    return Quote(result=result.model_copy(update=fields), samples_per_round=samples)


def _without_trials(
    market: Handshake, distances: Distances, warnings: Sequence[str] = ()
) -> tuple[Purchase, Result]:
    order, own = market.order, market.order.mixture
    caps = order.goal.caps(distances.market)
    path = least_distance(distances.market.landscape, caps) if own is None else [own]
    purchase = largest_purchase(distances.market, order.goal, path[-1])
    if purchase is None or (own is not None and purchase.rows[own == 0].any()):
        raise InputError("not even the smallest order of this mixture can be bought")
    if own is None:
        found = {"selector": "distance", "path": list(map(order.by_name, path))}
        return purchase, _valuation(market, distances, purchase, warnings).model_copy(update=found)
    if np.abs(purchase.rows - own * purchase.budget).max() > 1:
        warnings = [*warnings, "The mixture was adjusted to meet the sellers' smallest orders."]
    return purchase, _valuation(market, distances, purchase, warnings)


def _valuation(
    market: Handshake, distances: Distances, purchase: Purchase | None, warnings: Sequence[str] = ()
) -> Result:
    """The fields that every study has."""
    order, landscape = market.order, distances.landscape
    warning = None if market.settings.guarantee else get_release(market.settings.release).warning
    asked = distances.market.even if order.mixture is None else order.mixture
    mixture = purchase.mixture if purchase else asked
    sellers = {
        name: SellerResult(
            distance=landscape.singles[n],
            gradient=landscape.at(asked).gradient[n],
            stock=order.stock[n],
            price=None if order.prices is None else order.prices[n],
        )
        for n, name in enumerate(order.sellers)
    }
    return Result(
        command=market.request.command,
        revision=market.revision,
        metric=market.agreement.metric if order.labelled else None,
        sellers=sellers,
        excluded=market.request.excluded,
        worth=market.settings.worth,
        spend=market.settings.spend,
        mixture=order.by_name(mixture) if purchase or order.mixture is not None else None,
        rows=purchase and order.by_name(purchase.rows),
        cost=purchase and distances.market.cost(purchase.rows),
        distance=landscape.at(mixture).value,
        aggwad=landscape.aggregated(mixture),
        privacy=_privacy(market.settings),
        warnings=[*order.notes, *market.notes, *filter(None, [warning]), *warnings],
    )


def _privacy(settings: Settings) -> Privacy:
    fields = {"release": settings.release.name, **get_release(settings.release).parameters()}
    if settings.guarantee is not None:
        fields = {"release": "dp", "covers": "everything", **settings.guarantee.model_dump()}
    return Privacy.model_validate(fields | {"secure_sum": settings.privacy.secure_sum})


def _with_statements(
    result: Result, purchase: Purchase, shares: Contributions | None = None
) -> dict[str, SellerResult]:
    sellers = {}
    for n, (name, seller) in enumerate(result.sellers.items()):
        statement = Statement(
            rows=purchase.rows[n],
            payment=None if seller.price is None else round(seller.price * purchase.rows[n], 10),
            contribution=shares.values[n] if shares else None,
            contribution_error=(shares.errors[n] or None) if shares else None,
        )
        sellers[name] = seller.model_copy(update={"statement": statement})
    return sellers
