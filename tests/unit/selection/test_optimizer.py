"""The purchases that the optimiser finds under a given surrogate."""

import numpy as np

from marketplace.selection.link import Identity
from marketplace.selection.optimizer import PurchaseOptimizer
from marketplace.selection.purchase import Purchase
from marketplace.selection.surrogate import Surrogate
from tests.unit.selection.toy import toy_market


def test_the_frontier_lists_an_offer_once_however_its_copies_are_rounded():
    """The one seller's stock runs out, so several sums of money buy the same rows."""

    class Rounding(Surrogate):
        link = Identity()

        def mean(self, points):
            return np.log(points.sizes) + 1e-14 * np.arange(len(points.sizes))

    optimizer = PurchaseOptimizer(toy_market(prices=np.ones(3)), Rounding())
    frontier = optimizer.frontier(Purchase(np.array([5000, 0, 0])), np.eye(3)[:1])
    budgets = [offer.budget for offer in frontier]
    assert budgets == sorted(set(budgets)) and (budgets[0], budgets[-1]) == (500, 5000)
