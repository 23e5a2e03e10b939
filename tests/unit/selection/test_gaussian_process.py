"""The guarded selector's surrogate: its learning curve and its 90% interval.

Scores are drawn around a known truth. Most tests use the identity link, under which the true
standard deviations can be read off the interval directly.
"""

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import norm

from marketplace.selection.gaussian_process import GaussianProcess
from marketplace.selection.link import Identity, Logit
from marketplace.selection.optimizer import PurchaseOptimizer
from marketplace.selection.purchase import Purchase
from marketplace.selection.surrogate import Points
from marketplace.selection.trial import Trial
from tests.unit.selection.toy import toy_market, true_accuracy

MARKET = toy_market()
GOOD = np.array([0.5, 0.0, 0.5])
Z_90 = norm.ppf(0.95)


def fitted(mixtures, sizes, scores, error, link=None):
    trials = [
        Trial(mixture, mixture * size, "fedavg", score=score, error=error)
        for mixture, size, score in zip(mixtures, sizes, scores, strict=True)
    ]
    return GaussianProcess(MARKET, trials, link or Identity(), "W")


def at(mixture, *sizes):
    mixtures = np.tile(mixture, (len(sizes), 1))
    return Points(mixtures, MARKET.landscape.values(mixtures), np.array(sizes, dtype=float))


def interval_std(process, mixture, size):
    """The standard deviation of a normal variable whose 90% interval is the one predicted."""
    [predicted] = process.predict(at(mixture, size))
    return (predicted.high - predicted.low) / (2 * Z_90)


def noise(count, std):
    """A normal sample without luck: its quantiles, in a fixed random order."""
    return np.random.default_rng(0).permutation(norm.ppf((np.arange(count) + 0.5) / count)) * std


@pytest.mark.parametrize("harm", [0.0, 0.005, 0.015])
def test_the_curve_is_level_or_rises_a_little_where_the_trials_are_level_or_fall(harm):
    sizes = np.resize([200, 600, 1800], 12)
    scores = 0.8 - harm * np.log(sizes / 600) + noise(12, 0.02)
    process = fitted([GOOD] * 12, sizes, scores, 0.02, Logit())
    curve = PurchaseOptimizer(MARKET, process).curve(Purchase(np.array([450, 0, 450])))
    predicted = [purchase.predicted.score for purchase in curve]
    assert predicted == sorted(predicted) and predicted[-1] - predicted[0] < 0.03


@pytest.mark.parametrize("steepness", [1, 3, 6])
def test_a_real_learning_curve_is_recovered_beyond_the_trials(steepness):
    sizes, wanted = np.resize([100, 300, 1000], 30), np.array([100, 1000, 10_000])
    scores = 2 - steepness * sizes**-0.3 + noise(30, 0.01)
    process, truth = fitted([GOOD] * 30, sizes, scores, 0.01), 2 - steepness * wanted**-0.3
    assert np.diff(process.mean(at(GOOD, *wanted))) == pytest.approx(np.diff(truth), rel=0.2)


def test_the_interval_covers_about_nine_times_in_ten_and_is_no_wider_than_it_must_be():
    """Trials share the error of one half of the buyer's rows, and the purchase has the other's."""
    rng, noise_std, sampling_std = np.random.default_rng(0), 0.07, 0.07
    mixtures = np.vstack([rng.dirichlet([4, 1, 4], 12), [GOOD] * 4])
    truths = logit([true_accuracy(MARKET, mixture, 900) for mixture in mixtures])
    measured = norm(truths[-1], np.hypot(noise_std, sampling_std))
    coverages, widths = [], []
    for shared in noise(60, sampling_std):
        scores = truths + shared + rng.normal(0, noise_std, 16)
        process = fitted(mixtures, [900] * 16, scores, sampling_std)
        [predicted] = process.predict(at(GOOD, 900))
        coverages.append(measured.cdf(predicted.high) - measured.cdf(predicted.low))
        widths.append(predicted.high - predicted.low)
    assert 0.85 < np.mean(coverages) < 0.95
    ideal = 2 * Z_90 * np.sqrt(noise_std**2 + 2 * sampling_std**2)
    assert np.mean(widths) == pytest.approx(ideal, rel=0.12)


@pytest.mark.parametrize(("noise_std", "sampling_std"), [(0.05, 0.01), (0.005, 0.03)])
def test_after_many_repeats_the_interval_is_the_training_noise_and_both_samples(
    noise_std, sampling_std
):
    process = fitted([GOOD] * 40, [900] * 40, 0.8 + noise(40, noise_std), sampling_std)
    truth = np.sqrt(noise_std**2 + 2 * sampling_std**2)
    assert interval_std(process, GOOD, 900) == pytest.approx(truth, rel=0.08)


def test_the_interval_widens_to_cover_a_mixture_unlike_any_trial():
    rng, unseen = np.random.default_rng(0), np.array([0.1, 0.8, 0.1])
    mixtures = rng.dirichlet([20, 1, 20], 16)
    scores = [true_accuracy(MARKET, mixture, 900) for mixture in mixtures] + noise(16, 0.003)
    process = fitted(mixtures, [900] * 16, scores, 0.003, Logit())
    [predicted] = process.predict(at(unseen, 900))
    assert predicted.low < true_accuracy(MARKET, unseen, 900) < predicted.high
    assert interval_std(process, unseen, 900) > 2 * interval_std(process, GOOD, 900)


def test_an_accuracys_standard_error_is_carried_through_the_link():
    process = fitted([GOOD] * 40, [900] * 40, 0.9 + noise(40, 0.002), 0.01, Logit())
    assert interval_std(process, GOOD, 900) == pytest.approx(np.sqrt(2) * 0.01, rel=0.08)


def test_far_beyond_the_trials_the_interval_allows_for_half_of_the_gain():
    """The trials cannot show whether the curve goes on rising, as they suggest, or stalls."""
    sizes = np.resize([500, 1000, 2000], 30)
    process = fitted([GOOD] * 30, sizes, 2 - 3 * sizes**-0.3 + noise(30, 0.002), 0.002)
    gain = 3 * (2000**-0.3 - 10_000**-0.3)
    [far] = process.predict(at(GOOD, 10_000))
    assert (far.score - far.low) / 1.645 == pytest.approx(gain / 2, rel=0.2)
    assert interval_std(process, GOOD, 2000) < gain / 10


def test_flat_trials_do_not_rule_out_that_many_more_rows_would_help():
    process = fitted([GOOD] * 30, np.resize([100, 200, 400], 30), 0.5 + noise(30, 0.002), 0.002)
    near, far = (process.predict(at(GOOD, size))[0] for size in (400, 3_000))
    assert near.high < 0.52 and far.high > 0.85 and far.low > 0.48
