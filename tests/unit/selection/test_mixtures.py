"""Projection onto the allowed mixtures, and rounding to whole rows."""

import numpy as np
import pytest
from scipy.optimize import minimize

from marketplace.selection.mixtures import apportion, project


@pytest.mark.parametrize("seed", range(10))
def test_projection_is_the_nearest_capped_mixture(seed):
    rng = np.random.default_rng(seed)
    point, caps = rng.normal(size=5), rng.uniform(0.21, 0.8, 5)
    expected = minimize(
        lambda p: ((p - point) ** 2).sum(),
        np.full(5, 0.2),
        bounds=[(0, cap) for cap in caps],
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        tol=1e-12,
    ).x
    assert project(point, caps) == pytest.approx(expected, abs=1e-5)


def test_projection_leaves_an_allowed_mixture_alone_however_small_a_share():
    mixture = np.array([0.6, 0.3999, 0.0001, 0.0])
    assert project(mixture, np.array([0.6, 1, 5, 1])) == pytest.approx(mixture, abs=1e-12)


def test_whole_rows_keep_the_total_and_every_limit():
    rng = np.random.default_rng(0)
    for _ in range(500):
        count = rng.integers(1, 12)
        least, most = rng.integers(1, 20, count), rng.integers(40, 300, count)
        total, mixture = rng.integers(20, most.sum() + 1), rng.dirichlet(np.full(count, 0.3))
        rows = apportion(mixture, total, least, most)
        assert rows.sum() == total
        assert ((rows == 0) | (least <= rows) & (rows <= most)).all()
        if (mixture * total <= most).all() and (mixture * total >= least).all():
            assert np.abs(rows - mixture * total).max() < 1
