"""The sensitivities and the sum behind privacy.epsilon, against independent computations."""

from typing import get_args

import dp_accounting
import numpy as np
import pytest
import torch
from dp_accounting.pld import PLDAccountant
from marketplace.learning.private.gradients import Rows, design
from opacus import GradSampleModule
from scipy.stats import kstest

from marketplace.audit.canaries import lower_bound
from marketplace.config.settings import Guarantee
from marketplace.federation.requests import Request
from marketplace.learning.private.descent import CLIP
from marketplace.learning.private.features import fixed_features, fixed_width
from marketplace.learning.private.statistics import (
    exact_statistics,
    finite_targets,
    sensitivity,
)
from marketplace.privacy.coverage import COVERAGE
from marketplace.privacy.guarantee import STATISTICS_SHARE, noise_for, quote_epsilon, round_share
from marketplace.privacy.mechanisms import perturb
from marketplace.schema import Schema
from marketplace.tasks import task_of
from marketplace.tasks.regression import KNOTS

CLASSES = {"task": "classification", "labels": ["a", "b", "c"]}
LAYOUTS = [
    Schema(kind="array", shape=(3,), **CLASSES),
    Schema(kind="array", shape=(200,), **CLASSES),
    Schema(kind="array", shape=(2,), task="regression"),
    Schema(kind="images", shape=(3, 5, 9), limit=1e300, **CLASSES),
]


def test_every_kind_of_request_is_accounted_for_or_switched_off():
    kinds = {own.model_fields["kind"].default for own in get_args(get_args(Request)[0])}
    assert kinds == set(COVERAGE)


@pytest.mark.parametrize(("epsilon", "rounds"), [(0.001, 3), (1, 100), (8, 7)])
def test_an_accountant_finds_the_claimed_epsilon(epsilon, rounds):
    claim = Guarantee(epsilon=epsilon, delta=1e-6)
    accountant = PLDAccountant(value_discretization_interval=epsilon / 3000)
    accountant.compose(dp_accounting.GaussianDpEvent(noise_for(claim, STATISTICS_SHARE, 1)))
    assert accountant.get_epsilon(1e-6) == pytest.approx(quote_epsilon(claim), rel=0.01)
    each = dp_accounting.GaussianDpEvent(noise_for(claim, round_share(rounds), 1))
    assert accountant.compose(each, rounds).get_epsilon(1e-6) == pytest.approx(epsilon, rel=0.01)


def test_the_noise_is_normal():
    assert kstest(perturb(np.zeros(50_000), 300.0) / 300, "norm").pvalue > 1e-7


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_replaced_row_moves_an_answer_beyond_its_sensitivity(layout):
    rng, width, worst = np.random.default_rng(0), fixed_width(layout), np.zeros(2)
    for _ in range(150):
        x = rng.normal(size=(7, *layout.shape)) * 10.0 ** rng.integers(-2, 12)
        x[rng.random(x.shape) < 0.03] = rng.choice([np.nan, np.inf, 1e38])
        y = rng.integers(-1, 3, 7) if layout.labels else rng.normal(size=7) * rng.choice([2, 1e30])
        centre = rng.normal(size=width) * 10.0 ** rng.integers(-3, 8)
        weights = rng.normal(size=(width + 1, layout.outputs)) * 10.0 ** rng.integers(-9, 8)
        answers = []
        for rows in (slice(0, 6), slice(1, 7)):
            z = fixed_features(x[rows].astype(np.float32), layout)
            own = Rows(design(z, centre), finite_targets(y[rows], layout), task_of(layout))
            parts = exact_statistics(z, y[rows], layout).values()
            answers.append([np.concatenate([*parts], axis=None), own.clipped_sum(weights)])
        worst = np.maximum(worst, [np.linalg.norm(a - b) for a, b in zip(*answers, strict=True)])
    assert ((share := worst / [sensitivity(layout), 2 * CLIP]) < 1 + 1e-6).all()
    assert (share > 0.8).all()  # The bounds waste little.


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("layout", [LAYOUTS[0], LAYOUTS[2]])
def test_the_clipped_sum_is_that_of_opacus(layout):
    rng, width = np.random.default_rng(1), layout.shape[0] + 1
    rows = (rng.normal(size=(40, width)) * rng.random((40, 1))).astype(np.float32)
    y = finite_targets(rng.integers(0, 3, 40) if layout.labels else rng.normal(size=40), layout)
    layer = torch.nn.Linear(width, layout.outputs, bias=False)
    outputs, y_ = GradSampleModule(layer, loss_reduction="sum")(torch.tensor(rows)), torch.tensor(y)
    if layout.labels:
        torch.nn.functional.cross_entropy(outputs, y_, reduction="sum").backward()
    else:
        ((outputs - y_).square().sum() / 2).backward()
    each = layer.weight.grad_sample.numpy()
    lengths = np.linalg.norm(each, axis=(1, 2), keepdims=True)
    assert lengths.min() < CLIP < lengths.max()
    found = Rows(rows, y, task_of(layout)).clipped_sum(layer.weight.detach().numpy().T)
    np.testing.assert_allclose(found.T, (each * np.minimum(1, CLIP / lengths)).sum(0), atol=0.01)


def test_the_knots_keep_the_products_of_features_and_target():
    rng = np.random.default_rng(2)
    z, y = rng.uniform(-0.5, 0.5, (50, 2)), rng.uniform(-3, 3, 50)
    totals = exact_statistics(z, y, LAYOUTS[2])["totals"]
    np.testing.assert_allclose(KNOTS @ totals, [*y @ z, y.sum()], atol=1e-5)


def test_the_audits_bound_stays_below_a_gaussian_mechanisms_epsilon():
    rng, claim = np.random.default_rng(3), Guarantee(epsilon=4, delta=1e-6)
    gap = np.array([[1 / noise_for(claim, 1, 1)], [0]])
    bounds = [lower_bound(rng.normal(size=(2, 600)) + gap, claim) for _ in range(5)]
    assert 0.2 < min(bounds) < max(bounds) < 4
