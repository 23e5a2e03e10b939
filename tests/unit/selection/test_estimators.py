"""The paper's estimators, and its projection to other sizes."""

import numpy as np
import pytest

from marketplace.selection import estimators
from marketplace.selection.surrogate import Points


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("affine", lambda p, w: 0.9 - 0.1 * w),
        ("enhanced", lambda p, w: (p[:, 0] ** 2 - p[:, 1] + 0.2) * w + 0.3 * p[:, 2]),
        ("delta", lambda p, w: p[:, 0] - 0.2 * w),
        ("linear", lambda p, w: p @ [0.2, 0.5, 0.9]),
        ("pseudo_quadratic", lambda p, w: p[:, 0] ** 2 - p[:, 1]),
        ("quadratic", lambda p, w: p[:, 0] * p[:, 1] - p[:, 2] ** 2),
        ("rational", lambda p, w: (1 / (p @ [[9, 1, 2], [2, 7, 1], [1, 3, 8]])).sum(axis=1)),
        ("aggwad", lambda p, w: 1 - 0.1 * p @ [1, 2, 3]),
    ],
)
def test_each_estimator_recovers_its_own_form(name, formula):
    rng = np.random.default_rng(0)
    points = Points(rng.dirichlet(np.ones(3), 60), rng.uniform(1, 3, 60), np.full(60, 500.0))
    values = formula(points.mixtures, points.distances)
    fitted = estimators.fit(name, points[:45], values[:45], np.array([1.0, 2, 3]))
    assert fitted(points[45:]) == pytest.approx(values[45:], abs=0.01)


def test_eq_8_recovers_lines_in_the_log_of_the_size():
    def law(sizes):
        return np.array([[0.2], [0.9]]) + np.array([[0.07], [-0.03]]) * np.log(sizes)

    sizes = np.array([20, 100, 170, 300, 50_000])
    found = estimators.project_scale(law(100), law(300), (100, 300), sizes)
    assert found == pytest.approx(law(sizes), abs=1e-12)
