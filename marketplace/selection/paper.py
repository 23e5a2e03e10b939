"""The selector as the paper gives it, in Algorithms 1 and 2."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from marketplace.errors import InputError, MarketError
from marketplace.selection import estimators
from marketplace.selection.anchor import Anchor
from marketplace.selection.link import Identity, Link
from marketplace.selection.market import Goal, Market
from marketplace.selection.mixtures import apportion
from marketplace.selection.optimizer import PurchaseOptimizer
from marketplace.selection.selector import Recommendation, Selector
from marketplace.selection.surrogate import Points, Surrogate, trial_points
from marketplace.selection.trial import Trial

# The ascent also starts from this many random mixtures. More would find higher optima of the fit,
# at a few dozen transport problems each.
_RANDOM_STARTS = 3
# A trial has the rows of one typical pilot for each this many sellers, and never less than one
# pilot. Larger trials would overrun the pilots, and smaller ones would leave each seller few rows.
_SELLERS_PER_PILOT = 10


class PaperSelector(Selector):
    """Runs one wave of random trials, fits an estimator at two sizes, and ascends its projection.

    Scores are fitted as they are, so only the direction of `link` is used. `trials` is the number
    of trials, and `estimator` is one of `estimators.ESTIMATORS`. The ascent begins at the mixture
    `start` (sellers,), or, if that is None, at the even split and at a few random mixtures.
    """

    def __init__(
        self,
        market: Market,
        goal: Goal,
        link: Link,
        strategy: str,
        trials: int,
        rng: np.random.Generator,
        estimator: str,
        start: np.ndarray | None,
    ) -> None:
        super().__init__()
        self.market, self.goal, self.link = market, goal, Identity(link.greater_is_better)
        self.strategy, self.estimator = strategy, estimator
        self._wave = _random_trials(market, trials, strategy, rng)
        random_starts = rng.dirichlet(np.ones(len(market.stock)), _RANDOM_STARTS)
        self._starts = np.vstack([market.even, random_starts]) if start is None else start[None]

    def ask(self) -> list[Trial]:
        """Return all the trials of Algorithm 1 as a single wave."""
        return [] if self.waves else list(self._wave)

    def recommend(self, anchor: Anchor | None = None) -> Recommendation:
        """Follow Algorithm 2: project the fits by eq. 8, and ascend from each start by eq. 9.

        The paper has no anchor, so none is used.
        """
        surrogate = ScaleProjection(self.market, self.waves[0], self.link, self.estimator)
        optimizer = PurchaseOptimizer(self.market, surrogate)
        paths = [optimizer.ascend(self.goal, start) for start in self._starts]
        if self.goal.target is not None:  # The best mixture may differ at the size that is needed.
            tightened = optimizer.tighten(self.goal, np.array([path[-1] for path in paths]))
            paths += [optimizer.ascend(tightened, start) for start in self._starts]
        optima = np.array([path[-1] for path in paths])
        purchase = optimizer.with_prediction(optimizer.choose(self.goal, optima))
        path = paths[np.abs(optima - purchase.mixture).sum(axis=1).argmin()]
        return Recommendation(purchase, self.strategy, optimizer, np.vstack(paths), path)


class ScaleProjection(Surrogate):
    """One estimator fitted at each of the trials' two budgets, and the two joined by eq. 8.

    Trials that diverged are left out. It gives no interval, and can predict an impossible score.
    """

    def __init__(self, market: Market, trials: Sequence[Trial], link: Link, estimator: str) -> None:
        self.name, self.link = estimator, link
        scored = [trial for trial in trials if trial.score is not None]
        budgets = np.array([trial.rows.sum() for trial in scored])
        if len(set(budgets)) != 2:
            raise MarketError("every trial at one of the two scales diverged; lower training.lr")
        self._scales = float(budgets.min()), float(budgets.max())
        points = trial_points(market, trials)[np.array([t.score is not None for t in trials])]
        values = link.utility(np.array([trial.score for trial in scored]))
        singles = market.landscape.singles
        self._fits = [
            estimators.fit(estimator, points[budgets == scale], values[budgets == scale], singles)
            for scale in self._scales
        ]

    def mean(self, points: Points) -> np.ndarray:
        small, large = (
            fit(replace(points, sizes=np.full(len(points.sizes), scale)))
            for fit, scale in zip(self._fits, self._scales, strict=True)
        )
        return estimators.project_scale(small, large, self._scales, points.sizes)


def _random_trials(
    market: Market, count: int, strategy: str, rng: np.random.Generator
) -> list[Trial]:
    """Draw mixtures uniformly from the simplex, and try each at one budget and at half of it."""
    sellers = len(market.stock)
    large = int(np.median(market.pilot) * max(1, sellers / _SELLERS_PER_PILOT))
    if large < 2 * market.min_rows.min():
        raise InputError("selector=paper needs pilots of twice the smallest order; raise pilot")
    trials = []
    for number in range(count):
        if number % 2 == 0:
            mixture = rng.dirichlet(np.ones(sellers))
        budget = large // 2 if number % 2 else large
        most = np.minimum(market.pilot, int(market.largest_trial_share * budget))
        rows = apportion(mixture, budget, market.min_rows, most)
        trials.append(Trial(rows / budget, rows, strategy))
    return trials
