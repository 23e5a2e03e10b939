"""What the guarded selector does with prices, a ceiling, a worth and an impossible target."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from marketplace.selection.anchor import Anchor
from marketplace.selection.design import cheaper
from marketplace.selection.guarded import GuardedSelector
from marketplace.selection.link import Logit, NegativeLog
from marketplace.selection.market import Goal
from marketplace.selection.trial import pilot_trial
from marketplace.study import evidence
from tests.unit.selection.toy import run, toy_market

OPEN = Goal(10_000, exact=False)
PLAN = SimpleNamespace(
    search=SimpleNamespace(selector=SimpleNamespace(name="guarded")),
    agreement=SimpleNamespace(metric="accuracy"),
    order=SimpleNamespace(by_name=lambda rows: dict(zip("ab", rows.tolist(), strict=True))),
)


def accuracy(mixture, size, harm=0.0, steepness=3.0):
    """Two sellers are alike, except that the second lowers the logit by `harm` times its share."""
    return expit(2 - harm * mixture[1] - steepness * (size**-0.3 - 1600**-0.3))


def select(prices, goal, truth=accuracy, seed=0, link=None, noise=0.006):
    """Return the selector after 12 trials, and its recommendation."""
    market = toy_market(2, prices and np.array(prices, dtype=float))
    rng = np.random.default_rng(seed)
    selector = GuardedSelector(market, goal, link or Logit(), ["fedavg"], 12, rng)
    return selector, run(selector, lambda t: truth(t.mixture, t.size) + rng.normal(0, noise))


def notes(selector, found):
    said = evidence.trial_notes(
        PLAN, SimpleNamespace(market=selector.market), selector, found.purchase
    )
    return {note.code: note.values for note in said}


@pytest.mark.parametrize("seed", range(3))
def test_of_two_equal_sellers_the_cheap_one_fills_the_budget(seed):
    selector, found = select([10, 1], Goal(1600), seed=seed)
    purchase, dearer = found.purchase, found.purchase.dearer
    assert purchase.budget == 1600 and selector.market.cost(purchase.rows) < 2000
    assert found.even_split.rows.tolist() == [800, 800] and found.beats_even_split is False
    costs = [selector.market.cost(own.rows) for own in (dearer, purchase)]
    assert notes(selector, found)["cheaper_chosen"]["costs"] == costs


@pytest.mark.parametrize("seed", range(3))
def test_a_cheap_seller_with_poor_rows_is_tried_and_left(seed):
    selector, found = select([10, 1], Goal(1600), lambda p, n: accuracy(p, n, harm=1), seed)
    assert any(trial.mixture[1] == 1 for trial in selector.waves[0])
    assert found.purchase.mixture[1] < 0.1 and found.beats_even_split


def test_equal_prices_change_nothing_about_an_exact_budget():
    (free, unpriced), (paid, priced) = select(None, Goal(1600)), select([3, 3], Goal(1600))
    assert [t.score for w in free.waves for t in w] == [t.score for w in paid.waves for t in w]
    assert priced.purchase.predicted == unpriced.purchase.predicted
    assert priced.purchase.dearer is None


def test_the_next_in_price_fills_what_cheaper_sellers_cannot():
    market = toy_market(3, np.array([5.0, 1.0, 2.0]))
    assert cheaper(market, Goal(8000), market.even)[0] * 8000 == pytest.approx([0, 5000, 3000])


@pytest.mark.parametrize(("steepness", "least", "most"), [(0, 1, 1200), (15, 3000, 3600)])
@pytest.mark.parametrize("seed", range(2))
def test_a_ceiling_is_spent_only_where_more_rows_help(steepness, least, most, seed):
    goal = replace(OPEN, spend=3600.0)
    selector, found = select([1, 1], goal, lambda p, n: accuracy(p, n, 0, steepness), seed)
    assert least <= found.purchase.budget <= most
    assert found.even_split.budget == pytest.approx(found.purchase.budget, abs=1)
    assert ("cheaper_chosen" in notes(selector, found)) == (found.purchase.budget < 3600)


@pytest.mark.parametrize("link", [Logit(), NegativeLog()])
@pytest.mark.parametrize("worth", [30, 300])
def test_a_worth_buys_nearly_the_greatest_net_gain(link, worth):
    def truth(mixture, size):
        right = accuracy(mixture, size, steepness=10)
        return right if link.greater_is_better else 1 - right

    def net_gain(rows):
        gain = accuracy(rows / rows.sum(), rows.sum(), steepness=10) - 0.6
        return worth * gain / 0.01 - rows @ [10, 1]

    goal = replace(OPEN, worth=worth, step=0.01)
    purchase = select([10, 1], goal, truth, link=link, noise=0.003)[1].purchase
    best = max(net_gain(np.array([0, size])) for size in range(10, 5001, 10))
    assert net_gain(purchase.rows) > 0.9 * best


def test_a_worth_buys_the_least_where_the_anchor_shows_no_gain():
    selector, first = select(
        [1, 1], replace(OPEN, worth=30, step=0.01), lambda p, n: accuracy(p, n, 0, 10)
    )
    trial = pilot_trial(selector.market, first.purchase.mixture, first.purchase.budget, "fedavg")
    purchase = selector.recommend(Anchor(trial, 0.9, 0.02, 0.9, (0.013, 0.025))).purchase
    assert first.purchase.budget > 200 and purchase.budget <= 20
    assert purchase.predicted.gain.score == pytest.approx(0)


def test_a_worth_keeps_to_the_ceiling_and_always_names_a_purchase():
    _, rich = select([1, 1], replace(OPEN, spend=700.0, worth=1e9))
    _, poor = select([1, 1], replace(OPEN, worth=1e-9))
    assert (rich.purchase.budget, poor.purchase.budget) == (700, 10)


@pytest.mark.parametrize(
    ("target", "rows", "reaches"),
    [(1.0, np.inf, False), (0.99, 60, False), (0.99, 600, True)],
)
def test_perfect_trials_support_no_target_beyond_what_the_rows_can_show(target, rows, reaches):
    goal = replace(OPEN, target=target, confidence=0.5, scored_rows=rows)
    selector, found = select(None, goal, lambda p, n: 1.0, noise=0)
    assert found.purchase.reaches is reaches
    assert ("target_too_high" in notes(selector, found)) is not reaches


@pytest.mark.parametrize(
    ("budget", "expected"), [(3_000, [0.65, 0.35, 0, 0]), (12_000, [5 / 12, 5 / 12, 1 / 6, 0])]
)
def test_a_sliver_is_left_out_if_the_others_can_fill_the_order(budget, expected):
    market = replace(toy_market(4), least_share=0.2)
    found = Goal(budget).nearest_allowed(market, np.array([0.585, 0.315, 0.07, 0.03]))
    assert found == pytest.approx(expected)
