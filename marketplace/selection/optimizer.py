"""Turns a surrogate into purchases: the best, the cheapest, and the trade-off between them."""

from dataclasses import dataclass, replace

import numpy as np

from marketplace.errors import InputError
from marketplace.selection.ascent import ascend
from marketplace.selection.market import MINOR_SHARE, Goal, Market
from marketplace.selection.mixtures import ROW_TOLERANCE
from marketplace.selection.purchase import Purchase, largest_purchase
from marketplace.selection.surrogate import Points, Surrogate

# The step of the finite differences. A longer one would feel the surrogate's curvature, and a
# shorter one its rounding error.
_DIFFERENCE_STEP = 1e-5
# The sizes scanned before bisecting for a target. Uncertainty grows with the size, so a target may
# be reached only within a window of sizes. Fewer points would be quicker, and miss wider windows.
_SCAN_POINTS = 24
# The multiples of a size that are tried when its whole rows fall short of the target. Steps of 10%
# overbuy by at most that much, and a mixture that needs about twice its size is given up.
_TOP_UPS = 1.1 ** np.arange(8)
# With a worth, later trials may cost this many times as much as the purchase that looks best. At 1,
# an early guess that is too small would never be corrected.
_WORTH_HEADROOM = 2
# The curve and the frontier reach this factor below and above the purchase. That shows the shape,
# and farther out a prediction would be mostly extrapolation.
_SPAN = 10
_CURVE_POINTS, _FRONTIER_POINTS = 14, 12  # Enough for a smooth chart, and few enough for a table.


@dataclass(frozen=True)
class PurchaseOptimizer:
    """Searches a market for the purchases that a surrogate favours.

    In every method, `mixtures` has shape (n, sellers).
    """

    market: Market
    surrogate: Surrogate

    def points(self, purchases: list[Purchase]) -> Points:
        """Return the surrogate's input for each purchase."""
        mixtures = np.array([purchase.mixture for purchase in purchases])
        sizes = np.array([purchase.budget for purchase in purchases], dtype=np.float64)
        return Points(mixtures, self.market.landscape.values(mixtures), sizes)

    def largest_points(self, goal: Goal, mixtures: np.ndarray) -> Points:
        """Return the surrogate's input for each mixture, at the largest size within the goal."""
        distances = self.market.landscape.values(mixtures)
        return Points(mixtures, distances, np.maximum(goal.max_sizes(self.market, mixtures), 1))

    def every_size(self, goal: Goal, mixtures: np.ndarray) -> Points:
        """Return the surrogate's input for each mixture, at a range of the allowed sizes."""
        points = self.largest_points(goal, mixtures)
        if goal.exact:
            return points
        grid = self._size_grid(points)
        return replace(points[np.tile(np.arange(len(mixtures)), len(grid))], sizes=grid.ravel())

    def with_prediction(self, purchase: Purchase) -> Purchase:
        """Return the purchase with `predicted` set."""
        return replace(purchase, predicted=self.surrogate.predict(self.points([purchase]))[0])

    def ascend(self, goal: Goal, start: np.ndarray) -> list[np.ndarray]:
        """Raise the surrogate's lower bound by eq. 9 from `start` (sellers,), and return the path.

        The gradient is taken by finite differences towards each seller. The distance at those
        neighbours comes from its own gradient (eq. 5), so a step solves one transport problem.
        """

        def objective(mixture: np.ndarray) -> tuple[float, np.ndarray]:
            distance = self.market.landscape.at(mixture)
            moves = np.vstack([0 * mixture, _DIFFERENCE_STEP * (np.eye(len(mixture)) - mixture)])
            near = mixture + moves  # The mixture itself, and then one neighbour for each seller.
            distances = distance.value + moves @ distance.gradient
            sizes = np.maximum(goal.max_sizes(self.market, near), 1)
            bounds = self.surrogate.lower_bound(Points(near, distances, sizes))
            return bounds[0], (bounds[1:] - bounds[0]) / _DIFFERENCE_STEP

        return ascend(objective, start, goal.caps(self.market))

    def tighten(self, goal: Goal, mixtures: np.ndarray) -> Goal:
        """Lower the goal's limit to the least cost at which one of the mixtures reaches its target.

        A mixture that scores higher within that limit is a cheaper way to the target, so the search
        for a target becomes a search for the best score. Where rows have no price or are free, the
        budget is lowered. A goal with no target, or with an unreachable one, is returned as it is.

        With a worth, the limit is lowered in the same way, to near the greatest net gain's cost.
        """
        if goal.worth is not None:
            cost = self.market.cost(self.choose(goal, mixtures).rows) or 0
            spend = min(_WORTH_HEADROOM * cost, goal.spend or np.inf)
            return replace(goal, spend=spend) if cost else goal
        if goal.target is None:
            return goal
        sizes = self._sizes_for_target(goal, mixtures)
        if not np.isfinite(sizes).any():
            return goal
        row_price = 1.0 if self.market.prices is None else mixtures @ self.market.prices
        costs = np.where(np.isfinite(sizes), np.nan_to_num(sizes) * row_price, np.inf)
        if self.market.prices is None or costs.min() == 0:
            goal = replace(goal, budget=int(sizes[costs.argmin()]))
        return goal if self.market.prices is None else replace(goal, spend=float(costs.min()))

    def choose(self, goal: Goal, mixtures: np.ndarray) -> Purchase:
        """Return the purchase of one of these mixtures that has the highest lower bound.

        With a target, return the cheapest purchase that reaches it. If none does, return the one
        that comes closest, with `reaches` set to False. With a worth, return the purchase that has
        the greatest expected net gain, even if that is a loss.
        """
        largest = [found for p in mixtures if (found := largest_purchase(self.market, goal, p))]
        if not largest:
            raise InputError("not even the smallest order can be bought; raise spend or budget")
        if goal.worth is not None:
            return self._most_profitable(goal, mixtures) or largest[0]
        if goal.target is None:
            return largest[self.surrogate.lower_bound(self.points(largest)).argmax()]
        reaching = [
            found
            for mixture, size in zip(mixtures, self._sizes_for_target(goal, mixtures), strict=True)
            if np.isfinite(size) and (found := self._purchase_for_target(goal, mixture, int(size)))
        ]
        if reaching:
            return min(reaching, key=lambda found: (self.market.cost(found.rows), found.budget))
        closest = self.surrogate.lower_quantile(self.points(largest), goal.confidence).argmax()
        return replace(largest[closest], reaches=False)

    def first_purchase(self, goal: Goal, points: Points) -> Purchase | None:
        """Return the first of the points that can be bought in whole rows, if any."""
        for mixture, size in zip(points.mixtures, points.sizes, strict=True):
            if found := largest_purchase(self.market, replace(goal, budget=int(size)), mixture):
                return found
        return None

    def curve(self, purchase: Purchase) -> list[Purchase]:
        """Return the learning curve of a purchase's mixture, as predicted purchases of rising size.

        It runs from a tenth of the budget to ten times the budget, within the sellers' limits.
        """
        market, budget, mixture = self.market, purchase.budget, purchase.mixture
        unlimited = Goal(int(market.stock.sum()), exact=False)
        top = min(unlimited.max_sizes(market, mixture[None])[0], _SPAN * budget)
        bottom = min(max(budget / _SPAN, market.min_rows[purchase.rows > 0].sum()), budget)
        sizes = np.unique(np.append(np.geomspace(bottom, top, _CURVE_POINTS).round(), budget))
        points = replace(self.points([purchase])[np.zeros(len(sizes), dtype=int)], sizes=sizes)
        means, predictions = self.surrogate.mean(points), self.surrogate.predict(points)
        # More rows are taken to do no harm. Walk outwards from the purchase in both directions,
        # and hold the curve flat wherever the fit slopes the wrong way.
        own = sizes.searchsorted(budget)
        for outwards, step in ((range(own - 1, -1, -1), -1), (range(own + 1, len(sizes)), 1)):
            for n in outwards:
                if step * (means[n] - means[n - step]) < 0:
                    means[n], predictions[n] = means[n - step], predictions[n - step]
        return [
            replace(found, predicted=predicted)
            for size, predicted in zip(sizes, predictions, strict=True)
            if (found := largest_purchase(market, replace(unlimited, budget=int(size)), mixture))
        ]

    def frontier(self, purchase: Purchase, mixtures: np.ndarray) -> list[Purchase]:
        """Return the Pareto frontier of cost and score, as predicted purchases of rising cost.

        The candidates are `purchase`, and the best of the mixtures for each sum of money from a
        tenth of its cost to ten times its cost. One is kept if it beats all cheaper ones.
        """
        stock_cost = self.market.cost(self.market.stock) or 0.0
        cost = self.market.cost(purchase.rows) or stock_cost
        purchases, low, high = [purchase], cost / _SPAN, min(stock_cost, _SPAN * cost)
        for spend in np.geomspace(low, high, _FRONTIER_POINTS) if cost else []:
            goal = Goal(int(self.market.stock.sum()), float(spend), exact=False)
            best = self.surrogate.lower_bound(self.largest_points(goal, mixtures)).argmax()
            if found := largest_purchase(self.market, goal, mixtures[best]):
                purchases.append(found)
        # Several sums can buy the same rows, and rounding could let one copy beat another.
        distinct = {tuple(found.rows): found for found in purchases}
        purchases = sorted(distinct.values(), key=lambda found: self.market.cost(found.rows) or 0.0)
        points = self.points(purchases)
        means = self.surrogate.mean(points)
        better = means > np.maximum.accumulate(np.append(-np.inf, means[:-1]))
        judged = zip(purchases, self.surrogate.predict(points), better, strict=True)
        return [replace(found, predicted=predicted) for found, predicted, kept in judged if kept]

    def _most_profitable(self, goal: Goal, mixtures: np.ndarray) -> Purchase | None:
        """Return the purchase for which the score's worth less the cost is greatest."""
        assert goal.worth is not None and self.market.prices is not None
        points, link = self.every_size(goal, mixtures), self.surrogate.link
        scores = link.score(self.surrogate.mean(points)) * link.direction
        costs = points.sizes * (points.mixtures @ self.market.prices)
        net_gains = goal.worth / goal.step * scores - costs
        return self.first_purchase(goal, points[np.argsort(-net_gains, kind="stable")])

    def _size_grid(self, points: Points) -> np.ndarray:
        """Return whole sizes (scan points, n) that rise to the size of each point."""
        top, min_rows = np.floor(points.sizes + ROW_TOLERANCE), self.market.min_rows
        # Below this size, the sellers' smallest orders would bend the mixture out of shape.
        bottom = (min_rows * (points.mixtures > MINOR_SHARE)).sum(axis=1)
        return np.round(np.geomspace(np.clip(bottom, min_rows.min(), top), top, _SCAN_POINTS))

    def _reaches(self, goal: Goal, points: Points) -> np.ndarray:
        """Return whether each point (n,) reaches the goal's target with the goal's confidence."""
        assert goal.target is not None
        needed = self.surrogate.link.utility(goal.target)
        reached = self.surrogate.lower_quantile(points, goal.confidence) >= needed
        return reached & (not goal.asks_too_much(self.surrogate.link))

    def _sizes_for_target(self, goal: Goal, mixtures: np.ndarray) -> np.ndarray:
        """Return the fewest rows (n,) at which each mixture reaches the target, or NaN if none.

        A scan finds the first size that is enough, and bisection then finds the exact number.
        """
        points = self.largest_points(goal, mixtures)
        grid = self._size_grid(points)
        hits = np.array([self._reaches(goal, replace(points, sizes=sizes)) for sizes in grid])
        first, columns = hits.argmax(axis=0), np.arange(len(mixtures))
        low, high = grid[np.maximum(first - 1, 0), columns], grid[first, columns]
        while (high - low > 1).any():
            middle = np.ceil((low + high) / 2)
            enough = self._reaches(goal, replace(points, sizes=middle)) | (middle == high)
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return np.where(hits.any(axis=0), high, np.nan)

    def _purchase_for_target(self, goal: Goal, mixture: np.ndarray, size: int) -> Purchase | None:
        """Return a purchase of about `size` rows that reaches the target, if there is one.

        Whole rows can fall short where the exact shares did not, and then a few more are bought.
        """
        for budget in np.unique(np.minimum(size * _TOP_UPS, goal.budget).astype(int)):
            purchase = largest_purchase(self.market, replace(goal, budget=int(budget)), mixture)
            if purchase and self._reaches(goal, self.points([purchase])):
                return replace(purchase, reaches=True)
        return None
