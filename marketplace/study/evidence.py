"""What the trials showed, in the parts of result.json."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import spearmanr

from marketplace.learning.metrics import get_metric
from marketplace.notes import Note, note
from marketplace.selection.forecast import Forecast
from marketplace.selection.purchase import Purchase
from marketplace.selection.selector import Recommendation, Selector
from marketplace.selection.surrogate import Z_90, Prediction
from marketplace.study.distances import Distances
from marketplace.study.plan import Plan
from marketplace.study.regime import regime_of
from marketplace.study.result import (
    AggregatorResult,
    Comparison,
    Interval,
    Offer,
    Selection,
    TrialResult,
)

_FAR = 4  # times the trials' size, beyond which a prediction is flagged
_FEW_TRIALS = 10
_ALIKE = 0.8  # the chance below which the buyer is told that it may be unlike the sellers
_MIN_PAIRS = 4  # The variance of a rank correlation divides by n - 3.


def selection(
    plan: Plan, distances: Distances, selector: Selector, best: Recommendation
) -> Selection:
    assert plan.search is not None
    order, optimizer, history = (
        plan.order,
        best.optimizer,
        _history(plan, distances, selector, best),
    )
    frontier = [] if order.prices is None else optimizer.frontier(best.purchase, best.candidates)
    return Selection(
        strategy=best.strategy,
        selector=plan.search.selector.name,
        estimator=optimizer.surrogate.name,
        target=order.goal.target,
        curve=[offer_of(plan, distances, each) for each in optimizer.curve(best.purchase)],
        frontier=[offer_of(plan, distances, each) for each in frontier] or None,
        path=list(map(order.by_name, best.path)),
        aggregators={name: _aggregator(name, history, best) for name in plan.training.names},
        history=history,
        trials=len(history),
    )


def comparison(plan: Plan, distances: Distances, best: Recommendation) -> Comparison:
    return Comparison(
        reachable=best.purchase.reaches,
        even_split=best.even_split and offer_of(plan, distances, best.even_split),
        beats_even_split=best.beats_even_split,
    )


def offer_of(plan: Plan, distances: Distances, purchase: Purchase) -> Offer:
    """Only a prediction that rests on a rehearsal has a gain over the buyer's own model."""
    predicted = purchase.predicted
    assert predicted is not None
    return Offer(
        budget=purchase.budget,
        cost=distances.market.cost(purchase.rows),
        rows=plan.order.by_name(purchase.rows),
        predicted=_interval(predicted),
        gain=predicted.gain and _interval(predicted.gain),
    )


def forecast_notes(plan: Plan, forecast: Forecast, players: Sequence[str]) -> Iterator[Note]:
    real = regime_of(plan.protection).real_plays
    if len(players) < 2:
        yield note("unplayed", noisy=not real)
    elif forecast.alike < _ALIKE:
        yield note("unlike_sellers", players)
    else:
        yield note("foretold" if real else "simulated_plays", players)


def size_notes(
    plan: Plan, distances: Distances, selector: Selector, purchase: Purchase, offered: int = 0
) -> Iterator[Note]:
    """`offered` is the size of the largest offer that is still open."""
    trials = [trial for wave in selector.waves for trial in wave]
    tried = distances.market.largest_trial_size(purchase.mixture[None], np.array([purchase.budget]))
    if (times := purchase.budget / min(tried[0], max(trial.size for trial in trials))) > _FAR:
        yield note("from_samples" if plan.order.sampled else "extrapolates", times=float(times))
    elif offered > (far := int(_FAR * max(trial.size for trial in trials))):
        yield note("offers_extrapolate", rows=far)


def trial_notes(
    plan: Plan, distances: Distances, selector: Selector, purchase: Purchase
) -> Iterator[Note]:
    assert plan.search is not None
    trials, goal = [trial for wave in selector.waves for trial in wave], selector.goal
    if goal.asks_too_much(selector.link):
        ceiling = float(selector.link.ceiling(goal.scored_rows or np.inf))
        yield note("target_too_high", target=goal.target, rows=goal.scored_rows, ceiling=ceiling)
    if purchase.dearer:
        offers = [offer_of(plan, distances, each) for each in (purchase.dearer, purchase)]
        scores = [get_metric(plan.agreement.metric).show(own.predicted.score) for own in offers]
        yield note("cheaper_chosen", costs=[own.cost for own in offers], scores=scores)
    if purchase.by_unblended:
        yield note("chosen_unblended")
    if diverged := sum(trial.score is None for trial in trials):
        yield note("diverged", count=diverged, trials=len(trials))
    if plan.search.selector.name == "paper":
        yield note("paper_selector")
    elif len(trials) < _FEW_TRIALS:
        yield note("few_trials", trials=len(trials))


def _interval(prediction: Prediction) -> Interval:
    return Interval(score=prediction.score, low=prediction.low, high=prediction.high)


def _history(
    plan: Plan, distances: Distances, selector: Selector, best: Recommendation
) -> list[TrialResult]:
    numbered = [(wave, trial) for wave, own in enumerate(selector.waves, 1) for trial in own]
    return [
        TrialResult(
            wave=wave,
            strategy=trial.strategy,
            mixture=plan.order.by_name(trial.mixture),
            rows=plan.order.by_name(trial.rows),
            distance=distances.market.landscape.at(trial.mixture).value,
            score=trial.score,
            loss=None if trial.score is None else trial.loss,
            diverged=trial.score is None,
            held_out=None if best.held_out is None else best.held_out[number],
        )
        for number, (wave, trial) in enumerate(numbered)
    ]


def _aggregator(name: str, history: list[TrialResult], best: Recommendation) -> AggregatorResult:
    """Figures come from the first wave if they can, where all tried the same mixtures.

    The correlation of distance and score is the paper's signal that the strategy suits the data
    (section 5.1).
    """
    trials = [trial for trial in history if trial.strategy == name]
    first = [trial for trial in trials if trial.wave == 1 and not trial.diverged]
    ranked = (
        first if len(first) >= _MIN_PAIRS else [trial for trial in trials if not trial.diverged]
    )
    distances, scores = np.array([[t.distance, t.score] for t in ranked]).reshape(-1, 2).T
    correlation, low, high = rank_correlation(distances, scores)
    losses = [trial.loss for trial in first if trial.loss is not None]
    predicted = (best.by_strategy or {}).get(name)
    return AggregatorResult(
        trials=len(trials),
        diverged=sum(trial.diverged for trial in trials),
        correlation=correlation,
        low=low,
        high=high,
        loss=float(np.median(losses)) if losses else None,
        predicted=_interval(predicted) if predicted and first else None,
    )


def rank_correlation(a: np.ndarray, b: np.ndarray) -> tuple[float | None, ...]:
    """Return Spearman's correlation r between two arrays (n,), and the ends of its 90% interval.

    All three are None where r is undefined. The interval is Fisher's, which takes arctanh(r) to be
    normal. Its variance is the one that Bonett and Wright give for ranks, (1 + r^2 / 2) / (n - 3).
    """
    if len(a) < _MIN_PAIRS or np.ptp(a) == 0 or np.ptp(b) == 0:
        return None, None, None
    value = float(spearmanr(a, b).statistic)
    # arctanh(1) is infinite. Swapping two adjacent ranks lowers r by 12 / (n^3 - n), so this limit
    # is half a swap short of perfect agreement.
    limit = 1 - 6 / (len(a) ** 3 - len(a))
    centre = np.arctanh(np.clip(value, -limit, limit))
    margin = Z_90 * np.sqrt((1 + value**2 / 2) / (len(a) - 3))
    low, high = np.tanh([centre - margin, centre + margin]).tolist()
    return value, min(low, value), max(high, value)
