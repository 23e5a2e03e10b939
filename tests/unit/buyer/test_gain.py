"""The estimate of the gain, against gains that are known and scikit-learn's scores."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from tests.unit.buyer.rows import assess, own_rows

SCORES = {
    "accuracy": lambda y, p: metrics.accuracy_score(y, p > 0.5),
    "f1": lambda y, p: metrics.f1_score(y, p > 0.5),
    "roc_auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
    "log_loss": lambda y, p: -metrics.log_loss(y, p),
}


def gain_of(rows, *outputs):
    """The gain, and the ends of its interval."""
    found = assess(rows, *outputs)
    gain = (found.blend.value - found.own.value) * rows.metric.link.direction
    return gain, gain - found.gain_reach[0], gain + found.gain_reach[1]


def as_outputs(probabilities):
    return np.log(np.column_stack([1 - probabilities, probabilities]))


@pytest.mark.parametrize("chosen_by_the_rows", [False, True])
def test_the_gain_is_steadier_than_the_plain_difference_and_its_interval_holds(chosen_by_the_rows):
    """The own model misses a signal whose variance is 0.25, and so that is the gain."""
    rng, found, plain = np.random.default_rng(0), [], []
    for _ in range(30):
        own, missed, noise = rng.normal(size=(3, 200, 1))
        blend = own + 0.5 * missed
        rows = own_rows(own, y := (blend + noise)[:, 0], "mse")
        found.append(gain_of(rows, own, blend, own + 0.4 * missed if chosen_by_the_rows else None))
        plain.append(metrics.mean_squared_error(y, own) - metrics.mean_squared_error(y, blend))
    gains, lows, highs = np.transpose(found)
    assert np.mean(gains) == pytest.approx(0.25, abs=0.05)
    assert np.std(gains) < (0.95 if chosen_by_the_rows else 0.9) * np.std(plain)
    assert ((lows < 0.25) & (highs > 0.25)).mean() >= 0.85
    assert (lows > 0).mean() >= 0.8


@pytest.mark.parametrize("metric", SCORES)
def test_a_blend_that_differs_only_by_noise_is_not_credited_with_a_gain(metric):
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(0, 1.5, (2, 400))
    rows = own_rows(signal[:, None], (rng.random(400) < expit(signal)).astype(int), metric)
    gain, low, _ = gain_of(rows, as_outputs(expit(signal)), as_outputs(expit(signal + noise)))
    assert low < gain < 0


@pytest.mark.parametrize("count", [1_000, 1_200])
@pytest.mark.parametrize("metric", SCORES)
def test_enough_rows_overrule_a_blend_that_is_far_too_sure(metric, count):
    rng = np.random.default_rng(0)
    known, missed = rng.normal(size=(2, 100_000))
    y = (rng.random(len(known)) < expit(known + missed)).astype(int)
    own, blend = expit(known), expit(3 * (known + missed))
    rows = own_rows(known[:count, None], y[:count], metric)
    _, low, high = gain_of(rows, as_outputs(own[:count]), as_outputs(blend[:count]))
    assert low < SCORES[metric](y, blend) - SCORES[metric](y, own) < high


def test_with_thousands_of_rows_both_scores_are_the_plain_ones():
    rng = np.random.default_rng(0)
    own, missed, noise = rng.normal(size=(3, 2_400, 1))
    y = (own + missed + noise)[:, 0]
    found = assess(own_rows(own, y, "mae"), own, own + missed)
    scores = [metrics.mean_absolute_error(y, outputs) for outputs in (own, own + missed)]
    assert [found.own.value, found.blend.value] == pytest.approx(scores, rel=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_no_score_is_worse_than_a_constant_answer_or_better_than_perfect(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(60) % 2
    own, blend = expit(rng.normal(size=(2, 60)) + rng.choice([-1, 0, 9], (2, 1)) * (2 * y - 1))
    found = assess(own_rows(y[:, None], y, "roc_auc"), as_outputs(own), as_outputs(blend))
    assert min(found.own.value, found.blend.value) >= found.constant - 1e-9
    assert max(found.own.value, found.blend.value) <= 1


def test_an_own_model_that_fails_on_new_groups_does_not_raise_the_blends_score():
    y, noise = np.random.default_rng(0).normal(size=(2, 200, 1))
    rows = own_rows(y, y[:, 0], "r2", groups=np.arange(200) // 4)
    y = rows.examples.y[:, None]
    found = assess(rows, y + 1.5, y + 0.7 * noise)
    assert found.own.value == pytest.approx(metrics.r2_score(y, y + 1.5), abs=1e-4)
    assert 0 <= metrics.r2_score(y, y + 0.7 * noise) - found.blend.value < found.blend.error / 4
