"""The problem that a selector is given: what the sellers offer, and what the buyer wants."""

from dataclasses import dataclass

import numpy as np

from marketplace.ot.distance import Landscape
from marketplace.selection.link import Link
from marketplace.selection.mixtures import EPSILON, ROW_TOLERANCE, apportion, project

# A seller with this share or less is ignored when the smallest orders of a mixture are summed.
# Counting it would let a seller that hardly matters raise the least size; ignoring it may drop it.
MINOR_SHARE = 0.02
_COST_DECIMALS = 10  # Removes the floating-point error from a cost such as 3 * 0.1.
_TIE_BREAK = 1e-9  # Small enough to decide only between equal prices, where the lesser share goes.
_MIN_PRICE = 1e-300  # Avoids a division by zero for free rows, whose quotient is not used.


@dataclass(frozen=True)
class Market:
    """What the sellers offer. Every array has shape (sellers,).

    Attributes:
        landscape: Gives the distance of any mixture, and its gradient.
        stock: The rows that each seller can sell.
        pilot: The rows that each seller lends for trials.
        min_rows: Each seller's smallest order.
        prices: The price of one row from each seller, or None in a market without prices.
        usual: The sellers among whom the even split is made, as a mask. None means all.
        largest_share: The most of a purchase that one seller may have.
        largest_trial_share: The same for a trial.
        least_share: The share below which a seller is left out, if the others can fill the order.
    """

    landscape: Landscape
    stock: np.ndarray
    pilot: np.ndarray
    min_rows: np.ndarray
    prices: np.ndarray | None = None
    usual: np.ndarray | None = None
    largest_share: float = 1.0
    largest_trial_share: float = 1.0
    least_share: float = 0.0

    @property
    def even(self) -> np.ndarray:
        """The even split, of shape (sellers,)."""
        among = np.ones(len(self.stock)) if self.usual is None else self.usual
        return among / among.sum()

    @property
    def prices_differ(self) -> bool:
        """Whether some seller is cheaper than another."""
        return self.prices is not None and bool(np.ptp(self.prices))

    def purchase(self, mixture: np.ndarray, budget: int) -> np.ndarray:
        """Return the rows (sellers,) that total `budget` and follow `mixture` within the limits."""
        most = np.minimum(self.stock, int(self.largest_share * budget + ROW_TOLERANCE))
        return apportion(mixture, budget, self.min_rows, most)

    def cost(self, rows: np.ndarray) -> float | None:
        """Return the price of `rows` (sellers,), or None in a market without prices."""
        return None if self.prices is None else round(float(rows @ self.prices), _COST_DECIMALS)

    def largest_trial_size(self, mixtures: np.ndarray, budgets: np.ndarray) -> np.ndarray:
        """Return the effective size (n,) of each purchase when it is cut down to the pilots.

        `mixtures` has shape (n, sellers) and `budgets` has shape (n,).
        """
        return effective_size(mixtures, np.minimum(mixtures * budgets[:, None], self.pilot))


def effective_size(mixtures: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return Kish's effective sample size, 1 / sum(p_i^2 / n_i), over the last axis.

    A mean of that many equally weighted rows has the same variance as a mean that gives the weight
    p_i to the n_i rows of seller i. Both arguments have shape (..., sellers).

    >>> effective_size(np.array([0.5, 0.5]), np.array([[200, 200], [300, 100]])).round()
    array([400., 300.])
    """
    return 1 / (mixtures**2 / np.maximum(rows, EPSILON)).sum(axis=-1)


@dataclass(frozen=True)
class Goal:
    """What the buyer wants.

    Attributes:
        budget: The rows to buy if `exact` is set, and otherwise the most rows to buy.
        spend: The most money to pay.
        target: A score to reach as cheaply as possible. Without one, the best score is sought.
        confidence: The probability with which the target must be reached.
        exact: Whether the purchase must have exactly `budget` rows.
        worth: The money that one `step` of the score is worth. With it, the greatest net gain is
            sought, which is the score's worth less the cost.
        step: The change in the score on which `worth` puts a price.
        thrift: The share of the trials' noise that a cheaper purchase may lose.
        scored_rows: The number of the buyer's rows on which a target is judged, once known.
    """

    budget: int
    spend: float | None = None
    target: float | None = None
    confidence: float = 0.8
    exact: bool = True
    worth: float | None = None
    step: float = 1.0
    thrift: float = 1.0
    scored_rows: int | None = None

    @property
    def finds_size(self) -> bool:
        """Whether the size is part of the question, and may be far below the limits."""
        return self.target is not None or self.worth is not None

    def asks_too_much(self, link: Link) -> bool:
        """Return whether the target is nearer to a perfect score than the scored rows can show."""
        return self.target is not None and self.target > link.ceiling(self.scored_rows or np.inf)

    def caps(self, market: Market) -> np.ndarray:
        """Return the largest share (sellers,) that each seller's stock can fill.

        If the budget is not exact, any share is allowed and the stock limits the size instead.
        """
        filled = market.stock / self.budget if self.exact else np.ones(len(market.stock))
        return filled if market.largest_share == 1 else np.minimum(filled, market.largest_share)

    def nearest_allowed(self, market: Market, mixture: np.ndarray) -> np.ndarray:
        """Project a mixture (sellers,) under the caps, without slivers or sellers too dear."""
        caps = self.caps(market)
        mixture = project(mixture, caps)
        for seller in np.argsort(mixture, kind="stable"):
            others = np.where((mixture > 0) & (np.arange(len(caps)) != seller), caps, 0)
            if 0 < mixture[seller] < market.least_share and others.sum() >= 1:
                mixture = project(mixture / (1 - mixture[seller]), others)
        return self.drop_unaffordable(market, mixture)

    def drop_unaffordable(self, market: Market, mixture: np.ndarray) -> np.ndarray:
        """Return the mixture (sellers,) without the sellers whose order would round to zero.

        That happens when the money buys less than half of a seller's smallest order. The dearest
        such seller goes first, since that may free enough money for the others.
        """
        while self.spend is not None and market.prices is not None and (mixture > 0).sum() > 1:
            rows = mixture * self.max_sizes(market, mixture[None])[0]
            short = (mixture > 0) & (rows < market.min_rows / 2)
            if not short.any():
                break
            dropped = np.where(short, market.prices - _TIE_BREAK * mixture, -np.inf).argmax()
            mixture = np.where(np.arange(len(mixture)) == dropped, 0, mixture)
            mixture /= mixture.sum()
        return mixture

    def max_sizes(self, market: Market, mixtures: np.ndarray) -> np.ndarray:
        """Return the most rows (n,) of each mixture (n, sellers) within budget, stock and spend."""
        sizes = np.full(len(mixtures), float(self.budget))
        if not self.exact:
            sizes = np.minimum(sizes, (market.stock / np.maximum(mixtures, EPSILON)).min(axis=1))
        if self.spend is not None and market.prices is not None:
            row_price = mixtures @ market.prices
            paid_for = self.spend / np.maximum(row_price, _MIN_PRICE)
            sizes = np.where(row_price > 0, np.minimum(sizes, paid_for), sizes)
        return sizes
