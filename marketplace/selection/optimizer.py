"""Turns a surrogate into purchases: the best, the cheapest, and the trade-off between them."""

from dataclasses import dataclass, replace

import numpy as np

from marketplace.errors import InputError
from marketplace.selection.ascent import ascend
from marketplace.selection.market import Goal, Market
from marketplace.selection.surrogate import Points, Prediction, Surrogate

_NUDGE = 1e-5


@dataclass(frozen=True)
class Plan:
    """Rows to buy from each seller. `reaches` says whether they meet the goal's target."""

    rows: np.ndarray
    reaches: bool | None = None

    @property
    def budget(self) -> int:
        return int(self.rows.sum())

    @property
    def mixture(self) -> np.ndarray:
        return self.rows / self.budget


def afford(market: Market, goal: Goal, mixture: np.ndarray) -> Plan | None:
    """The largest purchase near `mixture` within the goal, if there is one."""
    mixture = goal.affordable(market, mixture)
    budget = int(goal.sizes(market, mixture[None])[0] + 1e-6)
    while budget >= market.min_rows.min():
        try:
            rows = market.purchase(mixture, budget)
        except InputError:
            return None
        if goal.spend is None or (market.cost(rows) or 0) <= goal.spend:
            return Plan(rows)
        budget -= 1 + budget // 1000  # rounding favoured a dear seller
    return None


@dataclass(frozen=True)
class PurchaseOptimizer:
    market: Market
    surrogate: Surrogate

    def points(self, plans: list[Plan]) -> Points:
        mixtures = np.array([plan.mixture for plan in plans])
        sizes = np.array([plan.budget for plan in plans], dtype=np.float64)
        return Points(mixtures, self.market.landscape.values(mixtures), sizes)

    def predict(self, plan: Plan) -> Prediction:
        return self.surrogate.predict(self.points([plan]))[0]

    def within(self, goal: Goal, mixtures: np.ndarray) -> Points:
        """Each mixture at the largest size that the goal allows."""
        distances = self.market.landscape.values(mixtures)
        return Points(mixtures, distances, np.maximum(goal.sizes(self.market, mixtures), 1))

    def climb(self, goal: Goal, start: np.ndarray) -> list[np.ndarray]:
        """Eq. 9. The distance's share of the gradient comes from the potentials (eq. 5)."""

        def objective(mixture: np.ndarray) -> tuple[float, np.ndarray]:
            distance = self.market.landscape.at(mixture)
            moves = np.vstack([0 * mixture, _NUDGE * (np.eye(len(mixture)) - mixture)])
            near = mixture + moves
            distances = distance.value + moves @ distance.gradient
            sizes = np.maximum(goal.sizes(self.market, near), 1)
            merit = self.surrogate.merit(Points(near, distances, sizes))
            return merit[0], (merit[1:] - merit[0]) / _NUDGE

        return ascend(objective, start, goal.caps(self.market))

    def narrowed(self, goal: Goal, mixtures: np.ndarray) -> Goal:
        """The goal, with its limit lowered to the least cost at which a mixture hits the target.

        Without prices the cost is the number of rows. An unreachable target changes nothing.
        """
        if goal.target is None:
            return goal
        largest = self.within(goal, mixtures)
        sizes = self._enough(goal, largest)
        unit = 1.0 if self.market.prices is None else mixtures @ self.market.prices
        if not np.isfinite(sizes).any():
            return goal
        costs = np.where(np.isfinite(sizes), np.nan_to_num(sizes) * unit, np.inf)
        if self.market.prices is None or costs.min() == 0:
            goal = replace(goal, budget=int(sizes[costs.argmin()]))
        return goal if self.market.prices is None else replace(goal, spend=float(costs.min()))

    def _enough(self, goal: Goal, largest: Points) -> np.ndarray:
        """For each mixture the fewest rows that reach the target, or NaN."""
        assert goal.target is not None
        needed = self.surrogate.scale.utility(goal.target)

        def reached(sizes: np.ndarray) -> np.ndarray:
            points = replace(largest, sizes=sizes)
            return self.surrogate.assured(points, goal.confidence) >= needed

        # Below this, a seller's smallest order would bend the mixture out of shape.
        least = (self.market.min_rows * (largest.mixtures > 0.02)).sum(axis=1)
        top = np.floor(largest.sizes + 1e-6)
        grid = np.round(np.geomspace(np.clip(least, self.market.min_rows.min(), top), top, 24))
        hits = np.array([reached(sizes) for sizes in grid])
        first, columns = hits.argmax(axis=0), np.arange(len(top))
        low, high = grid[np.maximum(first - 1, 0), columns], grid[first, columns]
        while (high - low > 1).any():
            middle = np.ceil((low + high) / 2)
            good = reached(middle) | (middle == high)
            low, high = np.where(good, low, middle), np.where(good, middle, high)
        return np.where(hits.any(axis=0), high, np.nan)

    def choose(self, goal: Goal, mixtures: np.ndarray) -> Plan:
        """The best purchase of one of these mixtures; with a target, the cheapest that hits it."""
        offers = [plan for p in mixtures if (plan := afford(self.market, goal, p))]
        if not offers:
            raise InputError("not even the smallest order can be bought; raise spend or budget")
        if goal.target is None:
            return offers[self.surrogate.merit(self.points(offers)).argmax()]
        sizes = self._enough(goal, self.within(goal, mixtures))
        enough = [
            plan
            for mixture, size in zip(mixtures, sizes, strict=True)
            if np.isfinite(size) and (plan := self._reaching(goal, mixture, int(size)))
        ]
        if enough:
            return min(enough, key=lambda plan: (self.market.cost(plan.rows), plan.budget))
        best = self.surrogate.assured(self.points(offers), goal.confidence).argmax()
        return Plan(offers[best].rows, reaches=False)

    def _reaching(self, goal: Goal, mixture: np.ndarray, size: int) -> Plan | None:
        """Whole rows can fall short where the exact shares did not; then buy a few more."""
        assert goal.target is not None
        needed = self.surrogate.scale.utility(goal.target)
        for budget in np.unique(np.minimum(size * 1.1 ** np.arange(8), goal.budget).astype(int)):
            plan = afford(self.market, replace(goal, budget=int(budget)), mixture)
            if plan and self.surrogate.assured(self.points([plan]), goal.confidence) >= needed:
                return Plan(plan.rows, reaches=True)
        return None

    def curve(self, plan: Plan) -> list[tuple[Plan, Prediction]]:
        """The score of this mixture against the budget, from a tenth of the plan to the stock."""
        anything = Goal(int(self.market.stock.sum()), exact=False)
        top = min(anything.sizes(self.market, plan.mixture[None])[0], 10 * plan.budget)
        bottom = min(max(plan.budget / 10, self.market.min_rows[plan.rows > 0].sum()), plan.budget)
        sizes = np.unique(np.append(np.geomspace(bottom, top, 14).round(), plan.budget))
        here = self.points([plan])[np.zeros(len(sizes), dtype=int)]
        predictions = self.surrogate.predict(replace(here, sizes=sizes))
        means, own = (
            self.surrogate.mean(replace(here, sizes=sizes)),
            sizes.searchsorted(plan.budget),
        )
        for outward, sign in ((range(own - 1, -1, -1), -1), (range(own + 1, len(sizes)), 1)):
            for n in outward:  # where the fit wobbles downhill, the curve is flat
                if sign * (means[n] - means[n - sign]) < 0:
                    means[n], predictions[n] = means[n - sign], predictions[n - sign]
        plans = [afford(self.market, replace(anything, budget=int(n)), plan.mixture) for n in sizes]
        return [(p, prediction) for p, prediction in zip(plans, predictions, strict=True) if p]

    def frontier(self, plan: Plan, mixtures: np.ndarray) -> list[tuple[Plan, Prediction]]:
        """For rising sums of money, each purchase that is better than all cheaper ones."""
        everything = self.market.cost(self.market.stock) or 0.0
        spent = self.market.cost(plan.rows) or everything
        plans = [plan]
        for spend in np.geomspace(spent / 10, min(everything, 10 * spent), 12) if spent else []:
            goal = Goal(int(self.market.stock.sum()), float(spend), exact=False)
            best = mixtures[self.surrogate.merit(self.within(goal, mixtures)).argmax()]
            if found := afford(self.market, goal, best):
                plans.append(found)
        plans.sort(key=lambda p: self.market.cost(p.rows) or 0.0)
        points = self.points(plans)
        means = self.surrogate.mean(points)
        better = means > np.maximum.accumulate(np.append(-np.inf, means[:-1]))
        pairs = zip(plans, self.surrogate.predict(points), better, strict=True)
        return [(p, prediction) for p, prediction, kept in pairs if kept]


@dataclass(frozen=True)
class Choice:
    """A selector's answer."""

    plan: Plan
    strategy: str
    optimizer: PurchaseOptimizer
    candidates: np.ndarray  # the mixtures considered
    path: list[np.ndarray]  # of eq. 9
    even: Plan | None = None  # the even split at the same cost
    beats_even: bool | None = None
    held_out: np.ndarray | None = None  # each trial's score, predicted without it
    by_strategy: dict[str, Prediction] | None = None
