import numpy as np
import pytest

from marketplace.federation.messages import Statement
from marketplace.report.facts import Facts
from marketplace.report.reasons import basis, no_trend, reasons, trend
from marketplace.study.result import SellerResult
from tests.unit.report.results import KINDS, STORED, WORTH_IT

NAMES = ["a", "b", "c"]


def tried(seed, score, sizes=lambda shares: 300, **fields):
    """A study of three sellers whose 30 trials score `score(shares, size)`, with some noise."""
    rng, history = np.random.default_rng(seed), []
    for shares in rng.dirichlet([2] * 3, 30):
        size = sizes(shares) * rng.uniform(0.7, 1.3)
        trial = {
            "mixture": dict(zip(NAMES, shares, strict=True)),
            "rows": dict(zip(NAMES, (shares * size).round().astype(int), strict=True)),
            "score": score(shares, size) + rng.normal(0, 0.01),
        }
        history.append(STORED.history[0].model_copy(update=trial))
    sellers = dict.fromkeys(NAMES, STORED.sellers["a"])
    return Facts(STORED.model_copy(update={"history": history, "sellers": sellers} | fields))


@pytest.mark.parametrize(("metric", "sign"), [("accuracy", 1), ("mse", -1)])
def test_a_planted_trend_is_found_with_the_metric_s_direction(metric, sign):
    facts = tried(0, lambda shares, size: 0.6 + 0.2 * (shares[0] - shares[2]), metric=metric)
    assert (trend(facts, "a"), trend(facts, "c")) == (sign, -sign)
    assert f"from it scored {'better' if sign > 0 else 'worse'}." in reasons(facts)["a"]


def test_noise_is_seldom_called_a_trend():
    studies = [tried(seed, lambda shares, size: 0.7) for seed in range(100)]
    assert sum(any(trend(facts, name) for name in NAMES) for facts in studies) <= 15
    assert "any one seller" in no_trend(Facts(STORED)) and no_trend(Facts(KINDS["trained"])) is None


def test_a_cheap_seller_is_not_credited_with_the_size_of_its_trials():
    def study(seed):
        return tried(seed, lambda shares, size: size / 1000, lambda shares: 200 + 400 * shares[0])

    assert sum(trend(study(seed), "a") == 1 for seed in range(20)) <= 3


def test_other_strategies_trials_are_not_evidence():
    assert trend(tried(0, lambda shares, size: shares[0], strategy="fednova"), "a") is None


def test_each_sentence_follows_from_the_seller_s_figures():
    def seller(distance, price, rows, *contribution):
        part = dict(zip(["contribution", "contribution_error"], contribution, strict=False))
        statement = Statement(rows=rows, **part)
        return SellerResult(
            distance=distance, gradient=0, stock=40, price=price, statement=statement
        )

    sellers = {"a": seller(3, 1, 20, 0.01, 0.02), "b": seller(2, 2, 40, 0.07, 0.02)}
    sellers["c"] = seller(1, 9, 0, 0.0)
    update = {"sellers": sellers, "rows": {"a": 20, "b": 40, "c": 0}, "history": []}
    assert list(reasons(Facts(WORTH_IT.model_copy(update=update))).values()) == [
        "It has no more than 40 rows to sell. Its part of the gain over your own model is "
        "7.0 ± 2.0 percentage points. It asks 2.00 a row. Of the 3 sellers, its data is the "
        "2nd nearest to yours.",
        "Its part of the gain over your own model is 1.0 ± 2.0 percentage points, which may be "
        "noise. It asks 1.00 a row, the lowest price. Of the 3 sellers, its data is the "
        "farthest from yours.",
        "It asks 9.00 a row, the highest price. Of the 3 sellers, its data is the "
        "nearest to yours.",
    ]


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        ({}, "the purchase is that split"),
        ({"rows": {"a": 60, "b": 0}, "beats_even_split": True}, "shares beat an even split"),
        ({"rows": {"a": 60, "b": 0}, "cost": 60}, "more than noise, but they cost less."),
        ({"rows": {"a": 0, "b": 60}, "cost": 120}, "do not beat an even split by more than noise."),
        ({"worth": 5}, "greatest net gain"),
        ({"rows": {"a": 60, "b": 0}, "reachable": True}, "to reach the target"),
        ({"selector": "distance"}, "No trial tested them"),
        ({"selector": None}, "You set the mixture"),
        ({"rows": KINDS["too dear"].rows}, "Nothing is bought"),
    ],
)
def test_the_basis_of_the_shares_is_the_one_that_the_result_records(fields, phrase):
    assert phrase in basis(Facts(STORED.model_copy(update=fields)))
