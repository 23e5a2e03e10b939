"""A purchase, and the largest one of a mixture that a goal allows."""

from dataclasses import dataclass

import numpy as np

from marketplace.errors import InputError
from marketplace.selection.market import Goal, Market
from marketplace.selection.mixtures import ROW_TOLERANCE
from marketplace.selection.surrogate import Prediction

# A purchase that costs too much shrinks by one row, and by one more for each this many. Steps of
# 0.1% keep the search short for large budgets, and leave about that share of the money unspent.
_ROWS_PER_STEP = 1000


@dataclass(frozen=True)
class Purchase:
    """The rows to buy from each seller.

    Attributes:
        rows: Whole numbers, of shape (sellers,).
        reaches: Whether the purchase is predicted to reach the target, if that was checked.
        predicted: The score that formal training is predicted to get, once it has been predicted.
        dearer: The purchase that this one replaced, since it cost more and was no better than
            noise. It has its own prediction.
        by_unblended: Whether it was chosen for its model alone, since blends could not tell.
    """

    rows: np.ndarray
    reaches: bool | None = None
    predicted: Prediction | None = None
    dearer: "Purchase | None" = None
    by_unblended: bool = False

    @property
    def budget(self) -> int:
        """The total number of rows."""
        return int(self.rows.sum())

    @property
    def mixture(self) -> np.ndarray:
        """Each seller's share of the rows, of shape (sellers,)."""
        return self.rows / self.budget


def largest_purchase(market: Market, goal: Goal, mixture: np.ndarray) -> Purchase | None:
    """Return the largest purchase near `mixture` (sellers,) that the goal allows, if any."""
    mixture = goal.drop_unaffordable(market, mixture)
    budget = int(goal.max_sizes(market, mixture[None])[0] + ROW_TOLERANCE)
    while budget >= market.min_rows.min():
        try:
            rows = market.purchase(mixture, budget)
        except InputError:
            return None
        if goal.spend is None or (market.cost(rows) or 0) <= goal.spend:
            return Purchase(rows)
        budget -= 1 + budget // _ROWS_PER_STEP  # Rounding to whole rows favoured a dear seller.
    return None
