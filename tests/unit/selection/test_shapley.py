"""Shapley values, and the sellers' contributions to a purchase."""

import itertools

import numpy as np
import pytest

from marketplace.selection.link import Identity
from marketplace.selection.optimizer import PurchaseOptimizer
from marketplace.selection.purchase import Purchase
from marketplace.selection.shapley import contributions, shapley
from marketplace.selection.surrogate import Surrogate
from tests.unit.selection.toy import toy_market


def test_shapley_values_equal_the_mean_over_all_orders():
    weights = np.array([3.0, 1, 1, 0])

    def worth(members):
        return np.sqrt(members @ weights)[None]

    expected = np.zeros(4)
    for order in itertools.permutations(range(4)):
        expected[list(order)] += np.diff(np.sqrt(np.cumsum(weights[list(order)])), prepend=0) / 24
    assert shapley(worth, 4, np.random.default_rng(0)).values == pytest.approx(expected)


def test_sampled_shapley_values_add_up_and_state_their_error():
    weights = np.arange(1.0, 21)
    found = shapley(lambda m: (m @ weights)[None] ** 3, 20, np.random.default_rng(0))
    total, squares = weights.sum(), (weights**2).sum()
    # Each term w_i w_j w_k of the cube is shared equally among its distinct players.
    rest, rest_squares = total - weights, squares - weights**2
    exact = weights**3 + 1.5 * weights * (weights * rest + rest_squares)
    exact += weights * (rest**2 - rest_squares)
    assert found.values.sum() == pytest.approx(total**3)
    assert np.mean(np.abs(found.values - exact) < 2 * found.errors) >= 0.8
    assert (found.errors < 0.3 * exact).all()


@pytest.mark.parametrize("greater_is_better", [True, False])
def test_each_seller_contributes_what_its_rows_add_where_gains_add_up(greater_is_better):
    gain_per_row, chance = np.array([3e-4, 5e-4, 1e-4]), 0.5

    class Additive(Surrogate):
        link = Identity(greater_is_better)

        def mean(self, points):
            return self.link.utility(chance) + points.sizes * (points.mixtures @ gain_per_row)

    optimizer = PurchaseOptimizer(toy_market(), Additive())
    purchase = Purchase(np.array([600, 0, 200]))
    found = contributions(optimizer, purchase, chance, np.random.default_rng(0))
    assert found.values == pytest.approx(purchase.rows * gain_per_row)
