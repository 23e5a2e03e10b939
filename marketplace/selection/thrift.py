"""Finds a cheaper purchase that the trials cannot tell from a dearer one.

The noise is the larger of one training's noise and the sampling error. A purchase that saves the
share s of the cost may be expected to lose s times that noise, and no more. The allowance does not
grow with the model's uncertainty, so a seller gains nothing from being little known. Nor is a small
saving paid for with a whole unit of noise, so a steep learning curve keeps its rows.
"""

import numpy as np

from marketplace.selection.foretold import ForetoldProcess
from marketplace.selection.gaussian_process import GaussianProcess
from marketplace.selection.market import Goal, Market
from marketplace.selection.optimizer import PurchaseOptimizer
from marketplace.selection.purchase import Purchase

_MIN_SAVING = 0.1  # A smaller share of the cost is no reason to leave the best purchase.


def bargain(
    market: Market,
    process: GaussianProcess | ForetoldProcess,
    goal: Goal,
    mixtures: np.ndarray,
    dearer: Purchase,
    hope: float = 0.0,
) -> Purchase | None:
    """Return the cheapest purchase of `mixtures` (n, sellers) that is as good as `dearer`, if any.

    None is smaller than the smallest trial, below which the score may fall away unseen. Each is
    taken to be `hope` posterior standard deviations better than expected.
    """
    if market.prices is None or not (cost := market.cost(dearer.rows)):
        return None
    optimizer = PurchaseOptimizer(market, process)
    points, rival = optimizer.every_size(goal, mixtures), optimizer.points([dearer])
    saving = 1 - points.sizes * (points.mixtures @ market.prices) / cost
    loss = process.mean(rival) - process.mean(points)
    loss -= hope * process.difference_std(points, rival, process.strategy)
    good = loss <= goal.thrift * saving * max(process.noise_std, process.sampling_std)
    good &= (saving >= _MIN_SAVING) & (points.sizes >= min(process.smallest_size, dearer.budget))
    order = np.lexsort((loss, -saving))
    found = optimizer.first_purchase(goal, points[order[good[order]]])
    # The sellers' smallest orders can make whole rows dearer than the exact shares were.
    return found if found and (market.cost(found.rows) or 0) < cost else None
