"""The gain at full size, from what the sellers found and what the samples did for the buyer."""

from dataclasses import replace

import numpy as np
import pytest

from marketplace.federation.messages import Kinship
from marketplace.selection.forecast import SIMULATED, Sampled, chance_alike, forecast
from marketplace.selection.forecast import Testimony as Told
from marketplace.selection.link import Logit, NegativeLog

SIZES = np.array([750.0, 3000.0])
LIKE = Kinship(correlation=0.5, error=0.03, rows=1000)
KINSHIP = Kinship(correlation=0.5, error=0.08, rows=100)
BUYER = Sampled(150, 0.7, 0.05, 0.01, 0.03, KINSHIP, 0.01, 0.2)


def told(gain, seed=0, own=0.7, kinship=LIKE, noise=0.004):
    rises = np.array([gain / 2, gain]) + np.random.default_rng(seed).normal(0, noise, (6, 2))
    return Told(own + np.column_stack([np.zeros(6), rises]), kinship)


def gain_of(*testimonies, buyer=BUYER, link=None):
    return forecast(link or Logit(), buyer, SIZES, testimonies).gains[:, -1]


def test_sellers_that_agree_settle_what_the_buyers_rows_cannot():
    gain, low, high = gain_of(*(told(0.06, seed) for seed in range(3)))
    assert 0.02 < low < 0.06 < high < 0.15 and gain == pytest.approx(0.06, abs=0.012)
    assert gain_of()[1] < 0


def test_their_disagreement_widens_the_interval():
    agreed, split = (gain_of(*map(told, own)) for own in ([0.05] * 4, [0.0, 0.02, 0.1, 0.1]))
    assert split[1] < agreed[1] - 0.015


@pytest.mark.parametrize("seed", range(20))
def test_no_seller_can_raise_the_forecast_above_the_next_best(seed):
    rng = np.random.default_rng(seed)
    honest = [told(rng.normal(0, 0.002), seed + n, noise=0.01) for n in range(rng.integers(1, 4))]
    some, wild = (gain_of(*honest, told(claim, noise=0)) for claim in (0.05, 0.29))
    assert np.array_equal(some, wild) and wild[1] <= 0


def test_simulated_plays_count_for_less_than_real_ones():
    sellers = [told(0.1, seed) for seed in range(3)]
    simulated = forecast(Logit(), BUYER, SIZES, sellers, SIMULATED).gains[:, -1]
    assert (gain_of()[:2] < simulated[:2]).all() and (simulated[:2] < gain_of(*sellers)[:2]).all()


def test_without_plays_more_rows_may_add_much_only_where_much_is_unknown():
    few, many = (gain_of(buyer=replace(BUYER, unknowns=own)) for own in (0.01, 5))
    assert np.array_equal(few[:2], many[:2]) and few[2] < 0.8 * many[2]


def test_one_sellers_word_counts_for_nothing():
    assert np.array_equal(gain_of(told(0.2)), gain_of())


@pytest.mark.parametrize(
    "unlike",
    [
        {"correlation": -0.5},
        {"correlation": 0.0},
        {"bias": 4.0},
        {"correlation": 0.0, "share": 0.9},
    ],
)
def test_sellers_that_agree_only_with_each_other_make_no_gain_sure(unlike):
    like = LIKE.model_copy(update=dict.fromkeys(unlike.keys() - {"correlation"}, 0.1))
    buyer = replace(BUYER, gain=0, kinship=BUYER.kinship.model_copy(update=unlike))
    assert gain_of(*(told(0.08, seed, kinship=like) for seed in range(4)), buyer=buyer)[1] < 0


@pytest.mark.parametrize(("correlations", "sure"), [([0.3] * 3, True), ([0.3, 0.02, 0.0], False)])
def test_a_gain_is_sure_only_if_two_sellers_find_that_the_models_have_learned(correlations, sure):
    sellers = [
        replace(told(0.04, seed), full_size=LIKE.model_copy(update={"correlation": own}))
        for seed, own in enumerate(correlations)
    ]
    assert (gain_of(*sellers)[1] > 0) == sure


def test_a_model_of_full_size_shows_a_swap_that_a_lucky_sample_hid():
    weak, strong = (LIKE.model_copy(update={"correlation": own}) for own in (0.15, 0.35))
    sellers = [replace(told(0.06, seed, kinship=weak), full_size=strong) for seed in range(3)]
    lucky = replace(BUYER, kinship=Kinship(correlation=0.2, error=0.14, rows=100))
    same, swapped = (
        gain_of(
            *sellers, buyer=replace(lucky, full_size=Kinship(correlation=c, error=0.14, rows=50))
        )
        for c in (0.35, -0.35)
    )
    assert swapped[1] < 0 < same[1]


def test_a_rare_class_shows_a_swap_that_weak_models_cannot():
    sellers = [Kinship(correlation=0.04, error=0.03, share=0.11, rows=1500)] * 3
    same, swapped = (
        chance_alike(Kinship(correlation=0.0, error=0.1, share=share, rows=100), sellers)
        for share in (0.12, 0.88)
    )
    assert same > 0.9 and swapped < 0.01


def test_an_error_falls_by_the_same_share_in_any_unit():
    def found(unit):
        own = 50 * unit
        buyer = Sampled(150, own, own / 10, 0, own / 30, BUYER.kinship, own / 100, 0.2)
        sellers = [told(-2, seed, own=10, noise=0.1) for seed in range(3)]
        return gain_of(*sellers, buyer=buyer, link=NegativeLog()) / unit

    assert found(1) == pytest.approx(found(1e6)) and found(1)[1] < 10 < found(1)[2]


def test_no_gain_passes_a_perfect_score():
    nearly = replace(BUYER, own=0.99, error=0.01, gain=0, reach=0.01)
    assert gain_of(*(told(0.2, seed) for seed in range(3)), buyer=nearly)[2] <= 0.01 + 1e-9


def test_sizes_in_between_are_interpolated_and_those_beyond_only_less_sure():
    found = forecast(Logit(), BUYER, SIZES, [told(0.06, seed) for seed in range(3)])
    gains, _, highs = found.at(np.array([5, 750, 1500, 3000, 30_000]))
    assert gains[0] == 0 and gains[2] == pytest.approx((gains[1] + gains[3]) / 2)
    assert gains[4] == gains[3] and highs[4] > highs[3]
