"""What the trials showed, in the fields of result.json."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import spearmanr

from marketplace.config.settings import Settings
from marketplace.learning.metrics import Metric
from marketplace.selection.market import Market
from marketplace.selection.purchase import Purchase
from marketplace.selection.selector import Recommendation, Selector
from marketplace.selection.surrogate import Z_90, Prediction
from marketplace.study.order import Order
from marketplace.study.result import AggregatorResult, Interval, TrialResult
from marketplace.wording import money

_FAR = 4  # times the trials' size, beyond which a prediction is flagged
_FEW_TRIALS = 10
_MIN_PAIRS = 4  # The variance of a rank correlation divides by n - 3.


def interval(prediction: Prediction | None) -> Interval:
    assert prediction is not None
    return Interval(score=prediction.score, low=prediction.low, high=prediction.high)


def gain(prediction: Prediction | None) -> Interval | None:
    """The gain over the buyer's own model, which only an anchored prediction has."""
    return interval(prediction.gain) if prediction and prediction.gain else None


def history(
    order: Order, market: Market, selector: Selector, held_out: np.ndarray | None
) -> list[TrialResult]:
    numbered = [(wave, trial) for wave, own in enumerate(selector.waves, 1) for trial in own]
    return [
        TrialResult(
            wave=wave,
            strategy=trial.strategy,
            mixture=order.by_name(trial.mixture),
            rows=order.by_name(trial.rows),
            distance=market.landscape.at(trial.mixture).value,
            score=trial.score,
            loss=None if trial.score is None else trial.loss,
            diverged=trial.score is None,
            held_out=None if held_out is None else held_out[number],
        )
        for number, (wave, trial) in enumerate(numbered)
    ]


def warnings(
    settings: Settings, market: Market, selector: Selector, purchase: Purchase, metric: Metric
) -> Iterator[str]:
    trials = [trial for wave in selector.waves for trial in wave]
    tried = market.largest_trial_size(purchase.mixture[None], np.array([purchase.budget]))[0]
    tried = min(tried, max(trial.size for trial in trials))
    if purchase.budget > _FAR * tried:
        yield (
            f"The prediction extrapolates far: the purchase is {purchase.budget / tried:.0f} times "
            "as large as the trials. A larger pilot would make it firmer."
        )
    yield from _money_notes(market, selector, purchase, metric)
    if purchase.by_unblended:
        yield (
            "With your own rows, no mixture did clearly better than an even split. So the budget "
            "went to the mixture whose purchased model is best on its own."
        )
    if diverged := sum(trial.score is None for trial in trials):
        yield f"{diverged} of {len(trials)} trials diverged. A lower training.lr may help."
    if settings.selector.name == "paper":
        yield "selector=paper gives no interval, and can do worse than an even split."
    elif len(trials) < _FEW_TRIALS:
        yield f"With trials={len(trials)} the recommendation rests on little evidence."


def _money_notes(
    market: Market, selector: Selector, purchase: Purchase, metric: Metric
) -> Iterator[str]:
    goal, link = selector.goal, selector.link
    if goal.asks_too_much(link):
        yield (
            f"A target of {goal.target:g} cannot be called reachable, since a score on "
            f"{goal.scored_rows:,.0f} of the buyer's rows is no evidence for more than "
            f"{link.ceiling(goal.scored_rows):.4g}. Lower the target."
        )
    if dearer := purchase.dearer:
        scores = [metric.show(interval(each.predicted).score) for each in (dearer, purchase)]
        costs = [money(market.cost(each.rows)) for each in (dearer, purchase)]
        yield (
            f"A purchase for {costs[0]} was not clearly better, with an expected score of "
            f"{scores[0]} against {scores[1]}, so the cheaper one for {costs[1]} was chosen."
        )


def aggregator(name: str, history: list[TrialResult], best: Recommendation) -> AggregatorResult:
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
        predicted=interval(predicted) if predicted and first else None,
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
