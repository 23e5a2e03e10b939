"""Eq. 9, and the search for the least distance."""

import numpy as np
import pytest

from marketplace.selection.ascent import ascend, least_distance
from tests.unit.selection.toy import toy_market


def test_ascent_rises_at_every_step_and_stays_within_the_caps():
    peak, caps = np.array([0.9, 0.3, -0.2]), np.array([0.6, 1, 1])

    def objective(mixture):
        return -((mixture - peak) ** 2).sum(), -2 * (mixture - peak)

    path = np.array(ascend(objective, np.array([0.1, 0.1, 0.8]), caps))
    assert (path >= 0).all() and (path <= caps + 1e-12).all()
    assert path.sum(axis=1) == pytest.approx(1)
    assert (np.diff([objective(mixture)[0] for mixture in path]) > 0).all()
    assert path[-1] == pytest.approx([0.6, 0.4, 0], abs=0.005)


@pytest.mark.parametrize("seed", range(4))
def test_least_distance_is_no_worse_than_a_fine_grid(seed):
    landscape, caps = toy_market(seed=seed).landscape, np.array([0.4, 1, 1])
    grid = [(a, b, 40 - a - b) for a in range(17) for b in range(41 - a)]
    found = least_distance(landscape, caps)[-1]
    assert found[0] <= 0.4 + 1e-9
    assert landscape.at(found).value <= 1.001 * landscape.values(np.array(grid) / 40).min()
