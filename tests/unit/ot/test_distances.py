import doctest
import importlib

import numpy as np
import ot
import pytest
from scipy.stats import spearmanr

from marketplace import api
from marketplace.data.public import _DEBIAN_FASHION
from marketplace.errors import MarketError
from marketplace.experiments.harness import harness
from marketplace.ot.distance import Landscape
from marketplace.ot.groups import coarsen, merge_small_classes, partition
from marketplace.ot.measure import Measure, interpolate
from marketplace.ot.solver import ground_cost, solve
from tests.helpers import blobs


def labelled(x, y):
    x = x.reshape(len(x), -1).astype(np.float64)
    stats = {c: np.r_[x[y == c].mean(axis=0), x[y == c].std(axis=0)] for c in set(y)}
    return np.hstack([x, [stats[c] for c in y]])


def pot_distance(sellers, buyer, mixture, power=2, cost=None):
    mass = np.concatenate(
        [np.full(len(x), p / len(x)) for x, p in zip(sellers, mixture, strict=True)]
    )
    if cost is None:
        cost = ot.dist(np.vstack(sellers), buyer, "sqeuclidean" if power == 2 else "euclidean")
    return ot.emd2(mass, ot.unif(len(buyer)), cost, numItermax=10**8) ** (1 / power)


def clouds(seed, sizes=(23, 31, 17, 29)):
    rng = np.random.default_rng(seed)
    return [Measure(rng.normal(rng.normal(size=4), 1, (n, 4)), rng.random(n) + 0.1) for n in sizes]


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("with_labels", [False, True])
def test_rows_at_k_1_equal_pot_on_the_pooled_raw_data(power, with_labels):
    rng = np.random.default_rng(power)
    sellers = {"a": blobs(rng, 70, [0, 1]), "b": blobs(rng, 45, [1, 2, 3])}
    x, y = blobs(rng, 60)
    settings = ["release=rows", "release.k=1", f"release.power={power}", "data.scaling=none"]
    settings += ["release.by_name=false"] * with_labels
    mixture = {"a": 0.3, "b": 0.7}
    result = api.value_arrays(sellers, (x, y) if with_labels else x, *settings, mixture=mixture)
    if with_labels:  # a labelled buyer releases the half that guides the selection
        from marketplace.seeds import generator

        half = generator("order", "buyer").permutation(60)[:30]
        raw, wish = [labelled(*rows) for rows in sellers.values()], labelled(x[half], y[half])
    else:
        raw, wish = [rows[0].astype(float) for rows in sellers.values()], x.astype(float)
    singles = [pot_distance([own], wish, [1], power) for own in raw]
    assert result.distance == pytest.approx(pot_distance(raw, wish, [0.3, 0.7], power), abs=1e-6)
    assert [s.distance for s in result.sellers.values()] == pytest.approx(singles, abs=1e-6)
    assert result.aggwad == pytest.approx(0.3 * singles[0] + 0.7 * singles[1], abs=1e-6)


@pytest.mark.skipif(not _DEBIAN_FASHION.is_dir(), reason="needs Debian's dataset-fashion-mnist")
@pytest.mark.parametrize("name", ["skew", "messy"])
def test_the_default_release_ranks_mixtures_as_the_exact_distance_does(name):
    sizes = "market.rows=300", "market.buyer_rows=600", "release.by_name=false"
    with harness([f"market={name}", "market.dataset=fashion", *sizes]) as bench:
        *sellers, buyer = (
            labelled(w.data.x[w.offered] / 255, w.data.labels.codes[w.offered])
            for w in bench.workers
        )
        mixtures = np.random.default_rng(0).dirichlet(np.ones(len(sellers)), 30)
        found = bench.points(mixtures, 1).distances
    cost = ot.dist(np.vstack(sellers), buyer)
    exact = [pot_distance(sellers, buyer, mixture, cost=cost) for mixture in mixtures]
    assert spearmanr(found, exact).statistic >= 0.98


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("start", [(0.2, 0.5, 0.3), (0.0, 0.4, 0.6), (0.0, 1.0, 0.0)])
def test_gradients_agree_with_finite_differences(seed, start):
    *sellers, buyer = clouds(seed)
    landscape, start = Landscape(sellers, buyer, t=0.3, power=1 + seed % 2), np.array(start)
    here = landscape.at(start)
    assert here.gradient.sum() == pytest.approx(0, abs=1e-9)
    for towards in np.eye(3) - start:
        slope = (landscape.at(start + 1e-7 * towards).value - here.value) / 1e-7
        assert here.gradient @ towards == pytest.approx(slope, abs=1e-4)


def test_a_points_gradient_is_the_slope_of_moving_mass_to_it_from_all_others():
    seller, buyer = clouds(1)[:2]
    mass, count = seller.mass / seller.mass.sum(), len(seller.mass)
    [gradients] = Landscape([seller], buyer).point_gradients(np.ones(1))

    def distance(mass):
        return Landscape([Measure(seller.points, mass)], buyer).singles[0]

    for point in range(5):
        shift = np.where(np.arange(count) == point, 1, -1 / (count - 1))
        slope = (distance(mass + 1e-7 * shift) - distance(mass)) / 1e-7
        assert gradients[point] == pytest.approx(slope, abs=1e-4)


def test_interpolation_equals_pots_barycentric_mapping():
    source, target = clouds(3)[:2]
    a, b = source.mass / source.mass.sum(), target.mass / target.mass.sum()
    image = ot.emd(a, b, ot.dist(source.points, target.points)) @ target.points / a[:, None]
    assert interpolate(source, target, 0.25).points == pytest.approx(
        0.75 * source.points + 0.25 * image
    )


def test_a_solve_that_hits_its_iteration_limit_is_never_used():
    a, b = clouds(4)[:2]
    with pytest.raises(MarketError, match="not solved to optimality"):
        solve(a.mass, b.mass, ground_cost(a.points, b.points), limit=3)


@pytest.mark.parametrize("count", [3, 7, 1001])
def test_float32_and_float64_masses_are_feasible_together(count):
    a, b = np.full(count, 1 / count, dtype=np.float32), np.full(11, 1 / 11)
    assert solve(a, b, np.ones((count, 11), dtype=np.float32)).cost == pytest.approx(1)


@pytest.mark.parametrize("seed", range(20))
def test_every_row_is_in_one_group_and_no_group_is_small(seed):
    rng = np.random.default_rng(seed)
    rows, size = rng.integers(12, 300), rng.integers(2, 12)
    x = rng.normal(size=(rows, rng.integers(1, 90))).round(seed % 3 - 1)  # with many equal rows
    y = np.minimum(rng.geometric(0.3, rows), 9)
    classes = merge_small_classes(x, y, size)
    groups = partition(x, classes, size)
    assert size <= np.bincount(groups).min() <= np.bincount(groups).max() < 2 * size
    assert all(len(set(classes[groups == g])) == 1 for g in set(groups))
    large = np.bincount(y)[y] >= size
    assert (classes[large] == y[large]).all()


def test_groups_follow_clusters():
    x = np.repeat([[0.0], [50.0], [100.0]], [10, 30, 20], axis=0)
    x += np.random.default_rng(0).normal(size=x.shape)
    groups = partition(x, np.zeros(60), 10)
    assert max(np.ptp(x[groups == g]) for g in set(groups)) < 10


def test_coarsening_keeps_the_mass_and_its_centre():
    [measure] = clouds(5, [500])
    coarse = coarsen(measure, 20)
    assert 20 <= len(coarse.mass) < 40
    assert coarse.mass.sum() == pytest.approx(measure.mass.sum())
    assert coarse.mass @ coarse.points == pytest.approx(measure.mass @ measure.points)


@pytest.mark.parametrize(
    "module",
    ["ot.solver", "ot.measure", "ot.distance", "ot.names", "selection.mixtures",
     "selection.estimators"],
)  # fmt: skip
def test_examples_in_docstrings(module):
    failed, attempted = doctest.testmod(importlib.import_module(f"marketplace.{module}"))
    assert attempted and not failed
