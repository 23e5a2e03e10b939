"""The sensitivities and the sum behind a guarantee, against independent computations."""

from typing import get_args

import dp_accounting
import numpy as np
import pytest
import torch
from dp_accounting.pld import PLDAccountant
from opacus import GradSampleModule
from scipy.stats import kstest

from marketplace.audit.canaries import lower_bound
from marketplace.check.noisy import MARKS_SENSITIVITY, bounded_marks
from marketplace.config.settings import Guarantee
from marketplace.federation.requests import Request
from marketplace.learning.learners.trees.columns import Columns
from marketplace.learning.learners.trees.options import Options
from marketplace.learning.private.curves import Curves
from marketplace.learning.private.features import fixed_features, fixed_width
from marketplace.learning.private.network import Network, design
from marketplace.learning.private.statistics import exact_statistics, sensitivity
from marketplace.learning.private.trees import LEAF_SENSITIVITY, Leaves, RandomSplits, step_share
from marketplace.privacy.coverage import COVERAGE
from marketplace.privacy.guarantee import budget_of, epsilon_of, noise_share
from marketplace.privacy.mechanisms import Noise, perturb
from marketplace.schema import Column, Schema
from marketplace.tasks import task_of
from marketplace.tasks.regression import KNOTS

CLASSES = {"task": "classification", "labels": ["a", "b", "c"]}
LAYOUTS = [
    Schema(kind="array", shape=(3,), **CLASSES),
    Schema(kind="array", shape=(200,), **CLASSES),
    Schema(kind="array", shape=(2,), task="regression"),
    Schema(kind="images", shape=(3, 5, 9), limit=1e300, **CLASSES),
    Schema(kind="array", shape=(2,), task="counts", baseline=[(1, 1)]),
]
TREES = Options(trees=3, depth=2, lr=0.1, min_leaf=1, min_gain=0, l2=1, columns=None, cuts=1)


def test_every_kind_of_request_is_accounted_for_or_switched_off():
    kinds = {own.model_fields["kind"].default for own in get_args(get_args(Request)[0])}
    assert kinds == set(COVERAGE)


@pytest.mark.parametrize(("epsilon", "rounds"), [(0.001, 3), (1, 20), (8, 1)])
def test_an_accountant_finds_the_claimed_epsilon(epsilon, rounds):
    claim = Guarantee(epsilon=epsilon, delta=1e-6)
    accountant = PLDAccountant(value_discretization_interval=epsilon / 3000)
    quote, training = (Noise(budget_of(claim)).part(share) for share in (0.05, 0.95))
    accountant.compose(dp_accounting.GaussianDpEvent(quote.sigma(1)))
    assert accountant.get_epsilon(1e-6) == pytest.approx(epsilon_of(quote.precision), rel=0.01)
    for number in range(rounds + 1):
        each = training.part(step_share(number, rounds))
        accountant.compose(dp_accounting.GaussianDpEvent(each.sigma(1)))
    assert accountant.get_epsilon(1e-6) == pytest.approx(epsilon, rel=0.01)


@pytest.mark.parametrize("sellers", [2, 3, 10])
def test_shared_noise_is_whole_without_any_one_seller(sellers):
    assert (sellers - 1) * noise_share(sellers) == pytest.approx(1)


def test_the_noise_is_normal():
    assert kstest(perturb(np.zeros(50_000), 300.0) / 300, "norm").pvalue > 1e-7


def wild(rng, layout, rows):
    x = rng.normal(size=(rows, *layout.shape)) * 10.0 ** rng.integers(-2, 12)
    x[rng.random(x.shape) < 0.03] = rng.choice([np.nan, np.inf, 1e38])
    y = rng.normal(size=(rows, 2) if layout.baseline else rows) * rng.choice([2, 1e6])
    return x.astype(np.float32), rng.integers(-1, 3, rows) if layout.labels else y


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("person", [1, 3])
def test_no_replaced_person_moves_an_answer_beyond_its_sensitivity(layout, person):
    rng, width, task = np.random.default_rng(0), fixed_width(layout), task_of(layout)
    columns, worst = Columns(layout), np.zeros(3)
    weights = np.append(np.ones(4), np.full(person, 1 / person))
    for trial in range(120):
        network = Network(width, [[], [5], [4, 3]][trial % 3], task)
        vector = rng.normal(size=network.size) * 10.0 ** rng.integers(-9, 8)
        centre = rng.normal(size=width) * 10.0 ** rng.integers(-3, 8)
        forest = RandomSplits(TREES, columns, task, 0).forest()
        forest.right[:] = rng.integers(0, 256, forest.right.shape) * (trial % 2)
        forest.leaves[:] = rng.normal(size=forest.leaves.shape) * 10.0 ** rng.integers(-1, 30)
        rest, answers = wild(rng, layout, 4), []
        for _ in range(2):
            x, y = map(np.concatenate, zip(rest, wild(rng, layout, person), strict=True))
            z, margins = fixed_features(x, layout), np.zeros((task.margins, len(x)))
            parts = exact_statistics(z, y, weights, layout).values()
            gradient = network.clipped_sum(vector, design(z, centre), y, weights) / network.clip
            leaves = Leaves(columns, task, x, y, weights, margins).sums(forest, trial % 3)
            answers.append([np.concatenate([*parts], axis=None), gradient, leaves])
        worst = np.maximum(worst, [np.linalg.norm(a - b) for a, b in zip(*answers, strict=True)])
    assert ((share := worst / [sensitivity(layout), 2, LEAF_SENSITIVITY]) < 1 + 1e-6).all()
    assert person > 1 or (share > 0.75).all()  # The bounds waste little.


def test_a_rows_curves_are_finite_and_depend_on_no_other_row():
    columns = [Column(name="u"), Column(name="kind", categories=["a", "b"]), Column(name="v")]
    layout, rng = (
        Schema(kind="table", shape=(4,), columns=columns, **CLASSES),
        np.random.default_rng(0),
    )
    curves = Curves(layout)
    for _ in range(20):
        features = fixed_features(wild(rng, layout, 9)[0], layout)
        found = curves(features)
        assert found.shape == (9, curves.width) and np.isfinite(found).all()
        assert np.vstack([curves(row[None]) for row in features]) == pytest.approx(found, abs=1e-6)
    assert curves(features[:0]).shape == (0, curves.width)


def test_no_row_moves_the_marks_beyond_their_sensitivity():
    x = np.array([[np.nan] * 30, [1e9] * 30, [1e-9, *[1] * 29], [1] * 30])
    found = bounded_marks(x, np.ones(30)).reshape(4, -1)
    gaps = np.linalg.norm(found[:, None] - found, axis=2)
    assert gaps.max() == pytest.approx(MARKS_SENSITIVITY) and not found[3].any()


class TwoPaths(torch.nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*own, bias=False) for own in shapes)

    def forward(self, x):
        (linear, *path), units = self.layers, x
        for layer in path[:-1]:
            units = layer(units).relu() / layer.out_features**0.5
        return linear(x) + (path[-1](units) if path else 0)


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("layout", [LAYOUTS[0], LAYOUTS[2]])
@pytest.mark.parametrize("hidden", [[], [6], [5, 4]])
def test_the_clipped_sum_is_that_of_opacus(layout, hidden):
    torch.manual_seed(0)
    rng, network = np.random.default_rng(1), Network(layout.shape[0], hidden, task_of(layout))
    rows = rng.normal(size=(40, layout.shape[0] + 1)) * 2 * rng.random((40, 1))
    y = rng.integers(0, 3, 40) if layout.labels else rng.normal(size=40)
    module = TwoPaths(network.shapes).double()
    outputs = GradSampleModule(module, loss_reduction="sum")(torch.tensor(rows))
    (40 * network.task.loss(outputs, torch.tensor(y))).backward()
    vector = torch.cat([own.T.flatten() for own in module.parameters()]).detach().numpy()
    each = torch.cat([own.grad_sample.mT.flatten(1) for own in module.parameters()], 1).numpy()
    lengths = np.linalg.norm(each, axis=1, keepdims=True)
    assert lengths.min() < network.clip < lengths.max()
    wanted = (each * np.minimum(1, network.clip / lengths)).sum(axis=0)
    np.testing.assert_allclose(network.clipped_sum(vector, rows, y), wanted, atol=0.01)


def test_a_network_starts_at_zero_and_keeps_its_answers_without_the_centre():
    rng, network = np.random.default_rng(4), Network(3, [7], task_of(LAYOUTS[0]))
    x, centre, vector = rng.normal(size=(9, 3)), rng.normal(size=3), rng.normal(size=network.size)
    np.testing.assert_allclose(network.outputs(network.start(0), design(x, centre)), 0, atol=1e-12)
    plain = network.outputs(network.uncentred(vector, centre), np.column_stack([x, np.ones(9)]))
    np.testing.assert_allclose(plain, network.outputs(vector, design(x, centre)), atol=1e-5)


def test_the_knots_keep_the_products_of_features_and_target():
    rng = np.random.default_rng(2)
    z, y = rng.uniform(-0.5, 0.5, (50, 2)), rng.uniform(-3, 3, 50)
    totals = exact_statistics(z, y, np.ones(50), LAYOUTS[2])["totals"]
    np.testing.assert_allclose(KNOTS @ totals, [*y @ z, y.sum()], atol=1e-5)


def test_the_audits_bound_stays_below_a_gaussian_mechanisms_epsilon():
    rng, claim = np.random.default_rng(3), Guarantee(epsilon=4, delta=1e-6)
    gap = np.array([[budget_of(claim) ** 0.5], [0]])
    bounds = [lower_bound(rng.normal(size=(2, 600)) + gap, claim) for _ in range(5)]
    assert 0.2 < min(bounds) < max(bounds) < 4
