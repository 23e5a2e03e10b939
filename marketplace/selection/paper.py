"""The selector as the paper gives it: Algorithms 1 and 2."""

from collections.abc import Sequence

import numpy as np

from marketplace.errors import InputError, MarketError
from marketplace.selection import estimators
from marketplace.selection.gaussian_process import points_of
from marketplace.selection.market import Goal, Market, Outcome, RunWave, Trial
from marketplace.selection.mixtures import apportion
from marketplace.selection.optimizer import Choice, PurchaseOptimizer
from marketplace.selection.surrogate import Points, Scale, Surrogate


class Projection(Surrogate):
    """One estimator fitted at each of two scales, joined by eq. 8. It has no bounds."""

    def __init__(
        self, market: Market, outcomes: Sequence[Outcome], scale: Scale, estimator: str
    ) -> None:
        self.name, self.scale = estimator, scale
        scored = [outcome for outcome in outcomes if outcome.score is not None]
        budgets = np.array([outcome.trial.rows.sum() for outcome in scored])
        if len(set(budgets)) != 2:
            raise MarketError("every trial at one of the two scales diverged; lower training.lr")
        self._scales = float(budgets.min()), float(budgets.max())
        points, values = points_of(scored), scale.utility(np.array([o.score for o in scored]))
        singles = market.landscape.singles
        self._fits = [
            estimators.fit(estimator, points[budgets == n], values[budgets == n], singles)
            for n in self._scales
        ]

    def mean(self, points: Points) -> np.ndarray:
        small, large = (
            fit(Points(points.mixtures, points.distances, np.full(len(points.sizes), size)))
            for fit, size in zip(self._fits, self._scales, strict=True)
        )
        return estimators.project_scale(small, large, self._scales, points.sizes)


def random_trials(
    market: Market, count: int, strategy: str, rng: np.random.Generator
) -> list[Trial]:
    """Algorithm 1: random mixtures, at the size of a typical pilot and at half of it."""
    sellers = len(market.stock)
    large = int(np.median(market.pilot) * max(1, sellers / 10))
    if large < 2 * market.min_rows.min():
        raise InputError("selector=paper needs pilots of twice the smallest order; raise pilot")
    trials = []
    for number in range(count):
        if number % 2 == 0:
            mixture = rng.dirichlet(np.ones(sellers))
        budget = large // 2 if number % 2 else large
        rows = apportion(mixture, budget, market.min_rows, market.pilot)
        trials.append(Trial(rows / budget, rows, strategy))
    return trials


def select(
    market: Market,
    goal: Goal,
    scale: Scale,
    trials: list[Trial],
    run_wave: RunWave,
    estimator: str,
    starts: np.ndarray,
) -> Choice:
    """Algorithm 2: fit, project, and ascend from each start."""
    optimizer = PurchaseOptimizer(market, Projection(market, run_wave(trials), scale, estimator))
    paths = [optimizer.climb(goal, start) for start in starts]
    if goal.target is not None:
        smaller = optimizer.narrowed(goal, np.array([path[-1] for path in paths]))
        paths += [optimizer.climb(smaller, start) for start in starts]
    summits = np.array([path[-1] for path in paths])
    plan = optimizer.choose(goal, summits)
    path = paths[np.abs(summits - plan.mixture).sum(axis=1).argmin()]
    visited = np.array([mixture for route in paths for mixture in route])
    return Choice(plan, trials[0].strategy, optimizer, visited, path)
