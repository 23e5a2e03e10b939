"""The selector for sellers that lend only samples, which can choose a mixture but not a size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from marketplace.selection.anchor import Anchor
from marketplace.selection.foretold import ForetoldProcess
from marketplace.selection.gaussian_process import GaussianProcess
from marketplace.selection.guarded import GuardedSelector
from marketplace.selection.link import Link
from marketplace.selection.market import Goal, Market
from marketplace.selection.optimizer import PurchaseOptimizer
from marketplace.selection.purchase import largest_purchase
from marketplace.selection.selector import Recommendation, Selector
from marketplace.selection.thrift import bargain
from marketplace.selection.trial import Trial

_THRIFT = 0.2  # Samples are far noisier than the purchase, which must not pay for that.


class SampledSelector(Selector):
    """The guarded selector finds the best mixture of a usual size, and a forecast then the size."""

    def __init__(
        self,
        market: Market,
        goal: Goal,
        link: Link,
        strategies: Sequence[str],
        trials: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self.market, self.goal, self.link = market, goal, link
        usual = replace(goal, target=None, worth=None, thrift=_THRIFT)
        if goal.spend is None and not goal.exact:
            half = max(int(market.stock.sum()) // 2, int(market.min_rows.max()))
            usual = replace(usual, budget=min(goal.budget, half), exact=True)
        self._inner = GuardedSelector(market, usual, link, strategies, trials, rng, lucky=True)

    def ask(self) -> list[Trial]:
        return self._inner.ask()

    def tell(self, trials: list[Trial]) -> None:
        super().tell(trials)
        self._inner.tell(trials)

    def recommend(self, anchor: Anchor | None = None) -> Recommendation:
        """Without an anchor, return the largest purchase of the mixture that the goal allows."""
        best, market, goal = self._inner.recommend(), self.market, self.goal
        mixtures, process = best.purchase.mixture[None], best.optimizer.surrogate
        if anchor is None:
            largest = largest_purchase(market, goal, mixtures[0])
            return replace(best, purchase=largest or best.purchase)
        assert isinstance(process, GaussianProcess)
        optimizer = PurchaseOptimizer(market, foretold := ForetoldProcess(market, process, anchor))
        purchase = optimizer.choose(goal, mixtures)
        if not goal.finds_size and (found := bargain(market, foretold, goal, mixtures, purchase)):
            purchase = replace(found, dearer=optimizer.with_prediction(purchase))
        even = largest_purchase(market, Goal(purchase.budget), best.candidates[0])
        point = optimizer.points([purchase])
        return replace(
            best,
            purchase=optimizer.with_prediction(purchase),
            optimizer=optimizer,
            candidates=mixtures,
            even_split=even and optimizer.with_prediction(even),
            by_strategy={
                name: ForetoldProcess(market, process.for_strategy(name), anchor).predict(point)[0]
                for name in best.by_strategy or {}
            },
        )

    def trial_budget(self, trial: Trial) -> float:
        return self._inner.trial_budget(trial)
