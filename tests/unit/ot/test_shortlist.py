import numpy as np
import ot
import pytest
from scipy.sparse import issparse

from marketplace.errors import MarketError
from marketplace.ot import shortlist, solver
from marketplace.ot.measure import Measure, barycentric_image

POINTS = {
    "plane": lambda rng, n: rng.normal(size=(n, 2)),
    "wide": lambda rng, n: rng.normal(size=(n, 60)),
    "classes": lambda rng, n: rng.normal(size=(n, 8)) + 20 * np.eye(8)[rng.integers(4, size=n)],
    "outliers": lambda rng, n: rng.standard_cauchy((n, 3)),
    "small": lambda rng, n: 1e-3 * rng.normal(size=(n, 5)),
    "large": lambda rng, n: 1e20 * rng.normal(size=(n, 5)),
    "ties": lambda rng, n: rng.integers(2, size=(n, 3)).astype(float),
    "one point": lambda rng, n: np.zeros((n, 2)),
}


@pytest.fixture(autouse=True)
def small_problems_count_as_large(monkeypatch):
    monkeypatch.setattr(solver, "_LARGE", 0)


def problem(kind, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(200, 400, 2)
    a, b = (rng.random(n) ** (4 * (seed % 2)) for n in sizes)
    return a / a.sum(), b / b.sum(), ot.dist(*(POINTS[kind](rng, n) for n in sizes))


def assert_optimal(found, a, b, cost):
    least = ot.emd2(a, b, cost, numItermax=10**9)
    plan = found.plan.toarray() if issparse(found.plan) else found.plan
    assert plan.sum(axis=1) == pytest.approx(a, abs=1e-12)
    assert plan.sum(axis=0) == pytest.approx(b, abs=1e-12)
    dual = a @ solver.c_transform(cost, found.g) + b @ found.g
    assert [found.cost, (plan * cost).sum(), dual] == pytest.approx([least] * 3, rel=1e-7)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", POINTS)
@pytest.mark.parametrize("seed", range(4))
def test_cost_plan_and_potential_are_pots(kind, seed):
    assert_optimal(solver.solve(*problem(kind, seed)), *problem(kind, seed))


@pytest.mark.parametrize("kind", ["plane", "wide", "classes"])
def test_ordinary_problems_never_need_every_pair(kind):
    assert issparse(solver.solve(*problem(kind, 0)).plan)


@pytest.mark.parametrize("repairs", [1, 100])
def test_a_useless_guess_is_repaired_or_dropped(monkeypatch, repairs):
    monkeypatch.setattr(shortlist, "shortlist", lambda a, b, cost: shortlist._staircase(a, b))
    monkeypatch.setattr(solver, "_REPAIRS", repairs)
    found = solver.solve(*problem("wide", 1))
    assert_optimal(found, *problem("wide", 1))
    assert issparse(found.plan) == (repairs > 1)


def test_the_iteration_limit_holds_on_a_shortlist():
    with pytest.raises(MarketError, match="not solved to optimality"):
        solver.solve(*problem("wide", 0), limit=3)


@pytest.mark.parametrize("sizes", [(300, 200), (200, 300)])
def test_a_sparse_plan_gives_pots_barycentric_image(sizes):
    x, y = (np.random.default_rng(n).normal(size=(n, 6)) for n in sizes)
    image = len(x) * ot.emd([], [], ot.dist(x, y)) @ y
    assert barycentric_image(Measure.uniform(x), Measure.uniform(y)) == pytest.approx(image)
