"""A recommendation whose level is set by one honest score."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from marketplace.selection.anchor import Anchor
from marketplace.selection.guarded import GuardedSelector
from marketplace.selection.link import Logit, NegativeLog
from marketplace.selection.market import Goal
from marketplace.selection.purchase import Purchase
from marketplace.selection.shapley import contributions
from marketplace.selection.trial import pilot_trial
from tests.unit.selection.toy import run, toy_market, true_accuracy

MARKET = toy_market(prices=np.ones(3))

REACH = 0.013, 0.025


def rehearsed(goal, link=None, strategies=("fedavg",)):
    """Return a selector whose trials scored too low, its answer, and a rehearsal of that."""
    link, rng = link or Logit(), np.random.default_rng(0)
    selector = GuardedSelector(MARKET, goal, link, strategies, 16, rng)

    def score(trial):
        utility = logit(true_accuracy(MARKET, trial.mixture, trial.size))
        accuracy = expit(utility - rng.normal(0.4, 0.01))
        accuracy -= 0.03 * strategies.index(trial.strategy)
        return accuracy if link.greater_is_better else 1 - accuracy

    found = run(selector, score, error=0.006)
    trial = pilot_trial(MARKET, found.purchase.mixture, found.purchase.budget, found.strategy)
    return selector, found, trial


@pytest.mark.parametrize(
    ("link", "score", "own", "gain"),
    [
        (Logit(), 0.88, 0.84, 0.04),
        (Logit(), 0.8, 0.83, -0.03),
        (Logit(), 1.0, 0.97, 0.03),
        (NegativeLog(), 0.12, 0.16, 0.04),
    ],
)
def test_at_the_anchor_the_gain_is_the_one_measured(link, score, own, gain):
    selector, first, trial = rehearsed(Goal(900), link)
    found = selector.recommend(Anchor(trial, score, 0.02, own, REACH))
    predicted = found.purchase.predicted
    assert found.purchase.rows.tolist() == first.purchase.rows.tolist()
    assert predicted.score == pytest.approx(min(score, 0.998))
    assert predicted.gain.score == pytest.approx(gain, abs=1e-9)
    assert REACH[0] < gain - predicted.gain.low < 1.08 * REACH[0]
    assert REACH[1] < predicted.gain.high - gain < 1.08 * REACH[1]
    assert first.purchase.predicted.gain is None


def test_the_anchor_corrects_every_prediction_and_leaves_no_trace():
    selector, first, trial = rehearsed(Goal(6000), strategies=("fedavg", "fedprox"))
    state = selector.rng.bit_generator.state
    honest = true_accuracy(MARKET, trial.mixture, trial.size)
    found = selector.recommend(Anchor(trial, honest, 0.005, 0.7, (0.004, 0.007)))
    for before, after in ((first.purchase, found.purchase), (first.even_split, found.even_split)):
        truth = true_accuracy(MARKET, after.mixture, after.budget)
        assert before.predicted.score < truth - 0.02
        assert after.predicted.low < truth < after.predicted.high
        assert after.predicted.gain.low < truth - 0.7 < after.predicted.gain.high
    best, other = found.by_strategy.values()
    assert best == found.purchase.predicted
    assert best.score - other.score == pytest.approx(0.025, abs=0.01)
    assert other.gain.high - other.gain.low > best.gain.high - best.gain.low
    assert selector.recommend().purchase.predicted == first.purchase.predicted
    assert selector.rng.bit_generator.state == state


@pytest.mark.parametrize("own", [0.87, 0.9])
def test_no_smaller_purchase_is_predicted_below_both_the_own_model_and_the_anchor(own):
    selector, _, trial = rehearsed(Goal(900))
    found = selector.recommend(Anchor(trial, 0.88, 0.02, own, REACH))
    offers = found.optimizer.curve(found.purchase)
    offers += found.optimizer.frontier(found.purchase, found.candidates)
    assert min(offer.predicted.score for offer in offers) == pytest.approx(min(own, 0.88))
    assert all(o.predicted.gain.score == pytest.approx(o.predicted.score - own) for o in offers)


@pytest.mark.parametrize(("link", "own"), [(Logit(), 0.8), (NegativeLog(), 0.2)])
def test_a_few_useless_rows_can_neither_ruin_the_own_model_nor_beat_many(link, own):
    selector, _, trial = rehearsed(Goal(900), link)
    found = selector.recommend(Anchor(trial, own, 0.02, own, REACH))
    few = found.optimizer.with_prediction(Purchase(np.array([10, 0, 0]))).predicted
    many = found.purchase.predicted
    assert (few.low, few.high) == pytest.approx((many.low, many.high), abs=0.002)
    assert (few.gain.low, few.gain.high) == pytest.approx((-REACH[0], REACH[1]), abs=0.002)


def test_a_sole_sellers_contribution_is_as_uncertain_as_the_gain():
    selector, _, trial = rehearsed(Goal(900))
    trial = pilot_trial(MARKET, np.array([1.0, 0, 0]), 900, trial.strategy)
    found = selector.recommend(Anchor(trial, 0.88, 0.02, 0.84, (0.033, 0.033)))
    shares = contributions(found.optimizer, Purchase(trial.rows), 0.84, np.random.default_rng(0))
    assert shares.errors == pytest.approx([0.02, 0, 0], abs=0.001)


def test_contributions_share_out_the_gain_over_the_own_model():
    selector, _, trial = rehearsed(Goal(900))
    found = selector.recommend(Anchor(trial, 0.88, 0.02, 0.84, REACH))
    shares = contributions(found.optimizer, found.purchase, 0.84, np.random.default_rng(0))
    assert shares.values.sum() == pytest.approx(0.04, abs=1e-4)


def test_an_anchor_can_bring_a_target_within_reach():
    selector, first, trial = rehearsed(Goal(15_000, target=0.885, exact=False))
    anchor = Anchor(
        trial, true_accuracy(MARKET, trial.mixture, trial.size), 0.005, 0.7, (0.004, 0.007)
    )
    purchase = selector.recommend(anchor).purchase
    assert first.purchase.reaches is False and purchase.reaches
    assert true_accuracy(MARKET, purchase.mixture, purchase.budget) >= 0.885
    assert selector.recommend(replace(anchor, error=0.1)).purchase.reaches is False
