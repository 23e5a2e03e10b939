import pytest

from marketplace.federation.messages import Assessment, Score
from marketplace.learning.metrics import get_metric
from marketplace.selection.market import Goal
from marketplace.study.result import Interval, Offer
from marketplace.study.verdict import Judge

OPEN = {"exact": False, "step": 0.01}


def judge(own=0.8, blend=0.85, metric="accuracy", rows=400, error=0.02):
    scores = {
        k: Score(value=v, error=error, rows=rows) for k, v in [("own", own), ("blend", blend)]
    }
    reach = 1.3 * error, 2.5 * error
    return Judge(get_metric(metric), Assessment(constant=0.5, gain_reach=reach, **scores))


def gain(low, high):
    return Interval(score=(low + high) / 2, low=low, high=high)


@pytest.mark.parametrize(
    ("goal", "ends", "reaches", "verdict", "buys"),
    [
        ({}, (0.01, 0.05), None, "buy", True),
        ({}, (-0.01, 0.05), None, "unclear", False),
        ({}, (-0.02, 0.005), None, "do_not_buy", False),
        ({}, (-0.01, 0.025), None, "do_not_buy", False),
        ({}, (-0.001, 0.025), None, "unclear", False),
        ({}, (-0.04, 0.04), None, "unclear", False),
        ({"budget": 1000}, (-0.01, 0.05), None, "unclear", True),
        ({"budget": 1000}, (-0.02, 0.005), None, "do_not_buy", True),
        ({"spend": 500, **OPEN}, (-0.01, 0.05), None, "unclear", False),
        ({"worth": 100, **OPEN}, (0.02, 0.06), None, "buy", True),
        ({"worth": 100, **OPEN}, (0.01, 0.04), None, "unclear", False),
        ({"worth": 100, **OPEN}, (0.01, 0.02), None, "do_not_buy", False),
        ({"worth": 1e9, **OPEN}, (-0.001, 0.05), None, "unclear", False),
        ({"target": 0.75, **OPEN}, (0.01, 0.05), True, "do_not_buy", False),
        ({"target": 0.79, **OPEN}, (-0.01, 0.05), True, "unclear", True),
    ],
)
def test_what_is_bought_for_300(goal, ends, reaches, verdict, buys):
    offer = Offer(budget=9, cost=300, rows={"a": 9}, predicted=Interval(score=1), gain=gain(*ends))
    found = judge().decide(Goal(**{"budget": 1000} | goal), bool(goal), offer, reaches)
    assert (found.verdict, found.declined is None) == (verdict, buys)
    assert found.gain == (offer.gain if buys else gain(0, 0))


def test_a_fall_in_an_error_is_a_gain_and_is_weighed_by_the_errors_size():
    dollars = judge(own=50_000, blend=49_900, metric="rmse", error=200)
    assert dollars.measured_gain.score == 100
    assert dollars.verdict(dollars.measured_gain) == "do_not_buy"
    assert dollars.baseline.own.low < 50_000 < dollars.baseline.own.high


def test_the_rows_that_are_asked_for_would_settle_it():
    more = judge().judge(gain(-0.01, 0.05)).rows_to_settle
    margin = 0.03 * (400 / (400 + more)) ** 0.5
    assert 0.5 * 0.02 < margin < 0.75 * 0.02
    assert judge().judge(gain(-0.5, 0.51)).rows_to_settle is None
    assert judge().judge(gain(0.01, 0.05)).rows_to_settle is None


def test_a_perfect_score_has_the_binomial_interval_with_the_folds_correction():
    own = judge(own=1.0, blend=1.0, rows=24, error=0.05).baseline.own
    assert (own.low, own.high) == pytest.approx((1 - 1.45 * (1 - 0.05 ** (1 / 24)), 1), abs=0.03)
