"""Counts and survival against scikit-survival, scikit-learn and torch."""

import numpy as np
import pytest
import torch
from sklearn.metrics import mean_poisson_deviance
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator

from marketplace.learning.learners import draw_batches
from marketplace.learning.metrics import Predictions, get_metric
from marketplace.schema import Schema
from marketplace.tasks import task_of
from marketplace.tasks.survival import Survival


def cohort(seed, rows, spread=1.0):
    """A task, its y, the true log hazards, and the events and times."""
    rng = np.random.default_rng(seed)
    risks = rng.normal(0, spread, (rows, 1))
    ends, limits = rng.exponential(100 * np.exp(-risks[:, 0])), rng.uniform(20, 300, rows)
    events, times = 1.0 * (ends < limits), np.minimum(ends, limits).round()
    task = task_of(layout("survival", Survival.baseline_of(events, times, 10), events.mean()))
    return task, task.encoded(events, times), risks, events, times


def layout(task, baseline, mean):
    return Schema(kind="array", shape=(1,), task=task, baseline=baseline, target_scale=mean)


@pytest.mark.parametrize("digits", [0, 5], ids=["ties", "no ties"])
@pytest.mark.parametrize("rows", [40, 101, 700])
def test_the_concordance_is_scikit_survivals(rows, digits):
    task, y, risks, events, times = cohort(rows, rows)
    risks, metric = risks.round(digits), get_metric("c_index")
    expected = concordance_index_censored(events > 0, times, risks[:, 0])[0]
    assert metric.measure(Predictions(risks, y, task.layout)) == pytest.approx(expected)
    copies = np.arange(rows) % 3 + 1
    each = np.repeat(np.arange(rows), copies)
    expected = concordance_index_censored(events[each] > 0, times[each], risks[each, 0])[0]
    assert metric.measure(Predictions(risks, y, task.layout, copies / 2)) == pytest.approx(expected)


def test_rows_without_an_event_give_no_concordance():
    task, y, risks, events, _ = cohort(0, 60)
    assert np.isnan(get_metric("c_index").measure(Predictions(risks, y, task.layout)[events == 0]))


def test_the_baseline_and_the_observed_survival_follow_kaplan_and_meier():
    task, y, _, events, times = cohort(0, 2_000)
    steps, shares = kaplan_meier_estimator(events > 0, times)
    expected = shares[steps.searchsorted(task.horizons, "right") - 1]
    observed, followed = task.observed(y, np.ones(len(y)))
    assert observed == pytest.approx(expected) and len(expected) >= 3
    assert followed.tolist() == [(times >= horizon).sum() for horizon in task.horizons]
    assert task.chances(np.zeros((1, 1)), [])[0] == pytest.approx(expected, abs=0.02)


def test_calibration_gives_each_row_its_own_chance_though_its_risk_was_understated():
    task, y, risks, *_ = cohort(0, 2_000, spread=1.5)
    outputs, truth = 0.6 * risks, np.exp(-task.horizons / 100 * np.exp(risks))
    found = task.chances(outputs, task.calibration(outputs, y, np.ones(len(y))))
    assert (
        np.abs(found - truth).mean()
        < 0.02
        < 0.06
        < np.abs(task.chances(outputs, []) - truth).mean()
    )


def claims():
    rng = np.random.default_rng(0)
    exposures, outputs = rng.uniform(0.1, 1, 200), rng.normal(0, 0.3, (200, 1))
    task, counts = task_of(layout("counts", [(1, 2.5)], 1.4)), rng.poisson(2.5 * exposures)
    return (
        task,
        task.encoded(counts, exposures),
        outputs,
        counts,
        2.5 * exposures * np.exp(outputs[:, 0]),
    )


def test_the_deviance_is_scikit_learns():
    (task, y, outputs, counts, means), weights = claims(), np.arange(200) % 3 + 0.5
    found = get_metric("poisson_deviance").measure(Predictions(outputs, y, task.layout, weights))
    assert found == pytest.approx(mean_poisson_deviance(counts, means, sample_weight=weights))


def test_networks_and_trees_follow_torchs_poisson_loss():
    task, y, outputs, *_ = claims()
    ours, theirs = (torch.tensor(outputs, requires_grad=True) for _ in range(2))
    labels = torch.tensor(y, dtype=torch.float64)
    task.loss(ours, labels).backward()
    torch.nn.functional.poisson_nll_loss(theirs[:, 0] + labels[:, 1].log(), labels[:, 0]).backward()
    assert ours.grad.numpy() == pytest.approx(theirs.grad.numpy())
    _, slopes, curvature = task.margin_loss(outputs.T, task.margin_targets(y))
    assert pytest.approx(theirs.grad.numpy()) == slopes.T / 200
    assert curvature == pytest.approx(slopes[0] + y[:, 0])


def test_no_output_makes_a_rate_negative_or_a_step_vast():
    task, y, *_ = claims()
    wild = np.resize([-1e9, 1e9], (200, 1))
    assert 0 < min(task.answers(wild)) < max(task.answers(wild)) < 400
    assert task.sharpened(wild, 5).min() > 0
    losses, slopes = task.stacked_loss(wild.T[None], y[None])
    assert np.isfinite(losses).all() and np.abs(slopes).max() < 10


def test_rows_come_up_in_batches_in_proportion_to_their_weights():
    weights = np.array([1, 2, 0.5, 6.5])
    batches = draw_batches(np.arange(10, 14), 25, 8, seed=0, weights=weights)
    assert np.bincount(batches.ravel())[10:] == pytest.approx(20 * weights, abs=1)
