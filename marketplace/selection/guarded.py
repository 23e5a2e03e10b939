"""The default selector, which leaves the even split only on evidence.

It spends its trials in up to three waves:

1. Explore: mixtures that cover the pool of candidates, under every strategy.
2. Refine: the mixtures with the highest upper confidence bounds, under the two best strategies.
3. Confirm: repeats of the finalists, which are the even split and the two best other mixtures.

An optimiser seeks out the errors of its surrogate, so two guards stand before the purchase. The
mixture must have been tried, and it must beat the even split with 95% probability.

Where prices differ, each wave also tries a cheap mixture, and a purchase gives way to a cheaper one
that is as good (see `thrift`). With a worth, the expected net gain decides among tried mixtures.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from marketplace.selection import design
from marketplace.selection.acquisition import batch_ucb, first_dissimilar, space_filling
from marketplace.selection.anchor import Anchor, AnchoredProcess
from marketplace.selection.gaussian_process import GaussianProcess, cross_validated
from marketplace.selection.link import Link
from marketplace.selection.market import Goal, Market
from marketplace.selection.mixtures import EPSILON, ROW_TOLERANCE
from marketplace.selection.optimizer import PurchaseOptimizer
from marketplace.selection.purchase import Purchase, largest_purchase
from marketplace.selection.selector import Recommendation, Selector
from marketplace.selection.surrogate import Points, Surrogate
from marketplace.selection.thrift import bargain
from marketplace.selection.trial import Trial, pilot_trial

# The guards.
_EVIDENCE_STDS = 1.645  # The normal distribution's 95% quantile.
# A few scoring rows favour some mixtures by luck. Two blends differ less than a blend and the own
# model do, so the error of their difference is taken as this share of a paired trial's error.
_LUCK_SHARE = 0.7
# A trial vouches for a mixture if their shares differ by less than this in sum, so that under 3% of
# the rows change seller. That allows for rounding at another size, but not for another mixture.
_TRIED_GAP = 0.06
# A cheap mixture gets a trial if it would be bought were it this many standard deviations better
# than expected. More would spend trials on cheap rows that are known to be poor.
_HOPE_STDS = 1.0

# The shares of the trials for the later waves, which trade breadth of search against certainty
# about the finalists. Several strategies all repeat the first wave, so it then gets more.
_REFINE_SHARE, _REFINE_SHARE_MANY_STRATEGIES, _CONFIRM_SHARE = 0.3, 0.2, 0.3
# With fewer trials than these a wave is skipped, because the first would be too small to fit to.
_MIN_TRIALS_TO_REFINE, _MIN_TRIALS_TO_CONFIRM = 10, 5

# The first wave ends with the even split at these shares of its size. Steps of about three span a
# decade, which shows the learning curve above the noise.
_SMALL_SIZES = (0.3, 0.1)
_TRIALS_PER_SMALL_SIZE = 6  # They try no new mixture, so at most one trial in this many is theirs.
# Without an exact budget the size is still open, so the first wave cycles through these shares.
_OPEN_SIZES = (1, 0.3, 1, 0.3, 0.1)
# One confirming trial in each cycle has another size. It is smaller, to show the slope, or with a
# target it is larger, to bracket the size needed. A size farther off says less about the leader.
_SMALLER_REPEAT, _LARGER_REPEAT = 0.4, 1.6

# More of any of these would search more widely. The first two cost transport problems, and the last
# two would leave fewer trials for each strategy and each finalist.
_ASCENTS, _VARIATIONS = 3, 24
_REFINED_STRATEGIES, _FINALISTS = 2, 3

# Limits on the training steps, as budgets in multiples of all pilots together. Higher limits would
# match large purchases better, and make every trial slower. The second holds with a target or a
# worth, where the size is not known and may be far below the stock.
_MAX_TRIAL_BUDGET, _MAX_TARGET_BUDGET = 4, 2


class GuardedSelector(Selector):
    """Chooses a purchase and one of `strategies`, with `trials` trials in all.

    With `lucky`, a share of a trial's error favours some mixtures however often it is repeated. So
    it is where that error is of a difference from the own model, or the trials are on samples.
    `trials` must be at least the number of strategies. In every method, `pool`, `mixtures` and
    `finalists` have shape (n, sellers), and their first row is the even split.
    """

    def __init__(
        self,
        market: Market,
        goal: Goal,
        link: Link,
        strategies: Sequence[str],
        trials: int,
        rng: np.random.Generator,
        lucky: bool = False,
    ) -> None:
        super().__init__()
        self._luck = _LUCK_SHARE if lucky else 0.0
        self.market, self.goal, self.link = market, goal, link
        self.strategies, self.rng = strategies, rng
        steps = (self._explore, self._refine, self._confirm)
        counts = _wave_sizes(trials, len(strategies))
        self._schedule = [(step, n) for step, n in zip(steps, counts, strict=True) if n]
        # Without a confirming wave, every candidate remains a finalist.
        self._pool = self._finalists = design.candidates(market, goal, rng)
        self._trials: list[Trial] = []
        size = design.typical_size(market, goal) + ROW_TOLERANCE
        if goal.finds_size:
            size = min(size, _MAX_TARGET_BUDGET * market.pilot.sum())
        self._reference_budget = int(size)

    def ask(self) -> list[Trial]:
        if len(self.waves) == len(self._schedule):
            return []
        step, count = self._schedule[len(self.waves)]
        return step(count)

    def tell(self, trials: list[Trial]) -> None:
        """Record a wave, and fit the surrogate to all trials so far."""
        super().tell(trials)
        self._trials += trials
        self._process = cross_validated(self.market, self._trials, self.link)

    def recommend(self, anchor: Anchor | None = None) -> Recommendation:
        """Choose among the finalists that were tried, and keep the even split unless it loses."""
        finalists = self._only_tried(self._finalists)
        strategy, process = self._rank_strategies(finalists)[0]

        def surrogate(name: str) -> Surrogate:
            fit = process.for_strategy(name)
            return fit if anchor is None else AnchoredProcess(self.market, fit, anchor)

        optimizer, even = PurchaseOptimizer(self.market, surrogate(strategy)), finalists[0]
        # Only a target or a worth depends on the level of the score, which the anchor corrects.
        chooser = optimizer if self.goal.finds_size else PurchaseOptimizer(self.market, process)
        purchase = self._choose(chooser, process, finalists)
        even_split, beats = self._against_even(chooser, process, purchase)
        if purchase.dearer:
            purchase = replace(purchase, dearer=optimizer.with_prediction(purchase.dearer))
        path = optimizer.ascend(optimizer.tighten(self.goal, finalists), even)
        point = optimizer.points([purchase])
        return Recommendation(
            purchase=optimizer.with_prediction(purchase),
            strategy=strategy,
            optimizer=optimizer,
            candidates=self._pool,
            path=path,
            even_split=even_split and optimizer.with_prediction(even_split),
            beats_even_split=beats,
            held_out=process.held_out,
            by_strategy={name: surrogate(name).predict(point)[0] for name in self.strategies},
        )

    def trial_budget(self, trial: Trial) -> float:
        """Give every trial the steps of a typical purchase, so that only its rows differ."""
        return min(self._reference_budget, _MAX_TRIAL_BUDGET * int(self.market.pilot.sum()))

    def formal_budget(self, purchase: Purchase) -> int:
        """Give formal training no fewer steps than the trials that predicted its score."""
        return max(purchase.budget, self._reference_budget)

    def _choose(
        self, optimizer: PurchaseOptimizer, process: GaussianProcess, finalists: np.ndarray
    ) -> Purchase:
        """Return the best purchase that passes the guards, or a cheaper one that is as good."""
        goal, tried = self.goal, np.vstack([finalists, self._tried_mixtures()])
        if goal.worth is not None:
            return optimizer.choose(goal, tried)
        purchase = optimizer.choose(goal, finalists)
        if purchase.reaches is False:  # The finalists' stock may run out where another's would not.
            purchase = optimizer.choose(goal, tried)
        if self._against_even(optimizer, process, purchase)[1] is False:
            fallback = optimizer.choose(goal, finalists[:1])
            cost, even_cost = (self.market.cost(p.rows) or 0 for p in (purchase, fallback))
            # A target is still reached if only the other mixture can, or if it costs less.
            if fallback.reaches == purchase.reaches and not (purchase.reaches and even_cost > cost):
                purchase = self._sounder(process, tried, fallback)
        if goal.target is None and (found := bargain(self.market, process, goal, tried, purchase)):
            return replace(found, dearer=purchase)
        return purchase

    def _sounder(self, process: GaussianProcess, tried: np.ndarray, even: Purchase) -> Purchase:
        """If `even` adds nothing clear, return a purchase whose model alone is clearly better.

        Where the buyer's own model leaves little to gain, blends cannot tell a good seller from a
        poor one. Yet a set budget must go somewhere.
        """
        first = self._trials[0]  # It is the even split.
        if not self.goal.exact or first.own is None or first.score is None:
            return even
        optimizer = PurchaseOptimizer(self.market, process)
        rival = optimizer.points([even])
        gain = process.mean(rival)[0] - self.link.utility(first.own)
        if gain > _EVIDENCE_STDS * process.sampling_std:
            return even
        alone = cross_validated(self.market, [t.unblended or t for t in self._trials], self.link)
        alone = alone.for_strategy(process.strategy)
        loss = process.mean(rival) - process.mean(optimizer.largest_points(self.goal, tried))
        harmless = tried[loss <= max(process.noise_std, process.sampling_std)]
        best = PurchaseOptimizer(self.market, alone).choose(self.goal, harmless)
        if not _clearly_better(alone, optimizer.points([best, even]), self._luck):
            return even
        return replace(best, by_unblended=True)

    def _explore(self, count: int) -> list[Trial]:
        """Give every strategy the same trials, of which some are small to show what rows add."""
        each = count // len(self.strategies)
        small = _SMALL_SIZES[: each // _TRIALS_PER_SMALL_SIZE]
        mixtures = space_filling(self.market, self._pool, each - len(small))
        if len(mixtures) > 2 and (cheaper := design.cheaper(self.market, self.goal, self._pool[0])):
            mixtures[2] = cheaper[0]  # It takes the place of the midpoint of the first two.
        mixtures = np.vstack([mixtures, self._pool[[0] * len(small)]])
        shrink = np.ones(each)
        if not self.goal.exact:
            shrink[1:] = np.resize(_OPEN_SIZES, each - 1)
        shrink[each - len(small) :] = small
        sizes = self.goal.max_sizes(self.market, mixtures)
        shrunk = self.market.largest_trial_size(mixtures, sizes) * shrink
        return [
            pilot_trial(self.market, mixture, size, strategy)
            for mixture, size in zip(mixtures, np.where(shrink < 1, shrunk, sizes), strict=True)
            for strategy in self.strategies
        ]

    def _refine(self, count: int) -> list[Trial]:
        """Share the trials among the best strategies, and pick by upper confidence bound."""
        pool = self._pool = self._with_local_optima(self._pool)
        leaders, trials = self._rank_strategies(pool)[:_REFINED_STRATEGIES], []
        for rank, (strategy, process) in enumerate(leaders):
            optimizer = PurchaseOptimizer(self.market, process)
            points = optimizer.largest_points(optimizer.tighten(self.goal, pool), pool)
            own = len(range(rank, count, len(leaders)))  # The leader gets any trial left over.
            picks = batch_ucb(
                process.mean(points), process.covariance(points), process.noise_std, own
            )
            trials += [pilot_trial(self.market, pool[n], points.sizes[n], strategy) for n in picks]
        for mixture in self._challenger(pool):
            size = self.goal.max_sizes(self.market, mixture[None])[0]
            trials[-1] = pilot_trial(self.market, mixture, size, leaders[0][0])
        return trials

    def _confirm(self, count: int) -> list[Trial]:
        """Pick the finalists and repeat them, since they were picked partly for their luck."""
        pool = self._pool = self._with_local_optima(self._pool)
        _, _, ranked = self._rank_mixtures(pool)
        order = [pool[0], ranked[0], *self._challenger(pool), *ranked[1:]]
        self._finalists = first_dissimilar(np.vstack(order), _FINALISTS)
        strategy, _ = self._rank_strategies(self._finalists)[0]
        _, goal, ranked = self._rank_mixtures(self._finalists)
        sizes = goal.max_sizes(self.market, ranked)
        repeats = [
            pilot_trial(self.market, mixture, size, strategy)
            for mixture, size in zip(ranked, sizes, strict=True)
        ]
        smaller, larger = repeats[0].size * _SMALLER_REPEAT, sizes[0] * _LARGER_REPEAT
        other_size = smaller if self.goal.target is None else larger
        other = pilot_trial(self.market, ranked[0], other_size, strategy)
        cycle = [*repeats, *repeats, other]
        if not self.goal.exact and self.goal.target is None:  # The slope decides what is spent.
            cycle = [*repeats, other, *repeats]
        return list(itertools.islice(itertools.cycle(cycle), count))

    def _challenger(self, pool: np.ndarray) -> list[np.ndarray]:
        """Return the cheapest mixture that may yet prove as good as the best, in a list, if any."""
        if self.goal.finds_size or not self.market.prices_differ:
            return []
        process = self._rank_strategies(pool)[0][1]
        best = largest_purchase(self.market, self.goal, self._rank_mixtures(pool)[2][0])
        found = best and bargain(self.market, process, self.goal, pool, best, _HOPE_STDS)
        return [found.mixture] if found else []

    def _rank_strategies(self, pool: np.ndarray) -> list[tuple[str, GaussianProcess]]:
        """Return the strategies that diverged least often, each with its surrogate, best first."""
        points = PurchaseOptimizer(self.market, self._process).largest_points(self.goal, pool)
        diverged = {
            name: np.mean([trial.score is None for trial in self._trials if trial.strategy == name])
            for name in self.strategies
        }
        stable = [name for name, rate in diverged.items() if rate == min(diverged.values())]
        pairs = [(name, self._process.for_strategy(name)) for name in stable]
        return sorted(pairs, key=lambda pair: -pair[1].lower_bound(points).max())

    def _rank_mixtures(self, pool: np.ndarray) -> tuple[PurchaseOptimizer, Goal, np.ndarray]:
        """Return the best strategy's optimiser, the tightened goal, and the pool, best first."""
        optimizer = PurchaseOptimizer(self.market, self._rank_strategies(pool)[0][1])
        goal = optimizer.tighten(self.goal, pool)
        bounds = optimizer.surrogate.lower_bound(optimizer.largest_points(goal, pool))
        return optimizer, goal, pool[np.argsort(-bounds, kind="stable")]

    def _with_local_optima(self, pool: np.ndarray) -> np.ndarray:
        """Add the optima that eq. 9 finds from the best mixtures, and variations of the first."""
        optimizer, goal, ranked = self._rank_mixtures(pool)
        optima = [optimizer.ascend(goal, start)[-1] for start in first_dissimilar(ranked, _ASCENTS)]
        variations = design.nearby(optima[0], _VARIATIONS, self.rng)
        variations += design.cheaper(self.market, self.goal, optima[0])
        return design.distinct(self.market, self.goal, [*pool, *optima, *variations])

    def _tried_mixtures(self) -> np.ndarray:
        return np.array([trial.mixture for trial in self._trials if trial.score is not None])

    def _only_tried(self, mixtures: np.ndarray) -> np.ndarray:
        """Keep the even split, and the mixtures for which a trial that did not diverge vouches."""
        tried, kept = self._tried_mixtures(), []
        for mixture, size in zip(mixtures, self.goal.max_sizes(self.market, mixtures), strict=True):
            rounded = pilot_trial(self.market, mixture, size, strategy="").mixture
            kept.append(any(np.abs(rounded - other).sum() < _TRIED_GAP for other in tried))
        return first_dissimilar(mixtures[[True, *kept[1:]]], len(mixtures))

    def _against_even(
        self, optimizer: PurchaseOptimizer, process: GaussianProcess, purchase: Purchase
    ) -> tuple[Purchase | None, bool | None]:
        """Return the even split of the same cost, and whether the purchase is clearly better."""
        even, same_size = self._pool[0], replace(self.goal, budget=purchase.budget)
        rival = largest_purchase(self.market, same_size, even)
        if rival and np.array_equal(rival.rows, purchase.rows):
            return replace(purchase, dearer=None), False
        even_split = self._at_same_cost(purchase, even)
        if even_split is None:
            return None, None
        pair = optimizer.points([purchase, even_split])
        return even_split, _clearly_better(process, pair, self._luck)

    def _at_same_cost(self, purchase: Purchase, mixture: np.ndarray) -> Purchase | None:
        """Return the purchase of `mixture` (sellers,) that is a fair rival to `purchase`, if any.

        A purchase whose size was chosen may cost less than the goal allows, so its rival is held to
        the same money, or without prices to the same rows. A free one has no rival.
        """
        goal = self.goal
        if purchase.reaches or goal.worth is not None or (purchase.dearer and not goal.exact):
            if (cost := self.market.cost(purchase.rows)) == 0:
                return None
            goal = replace(goal, spend=cost) if cost else replace(goal, budget=purchase.budget)
        return largest_purchase(self.market, goal, mixture)


def _wave_sizes(trials: int, strategies: int) -> tuple[int, int, int]:
    """Return the numbers of trials that explore, refine and confirm.

    The first is a multiple of the number of strategies, and the last takes what that leaves over.

    >>> _wave_sizes(40, 1), _wave_sizes(40, 4), _wave_sizes(4, 1)
    ((16, 12, 12), (20, 8, 12), (4, 0, 0))
    """
    refine = confirm = 0
    if trials >= _MIN_TRIALS_TO_CONFIRM:
        confirm = min(round(_CONFIRM_SHARE * trials), trials - strategies)
    if trials >= _MIN_TRIALS_TO_REFINE:
        share = _REFINE_SHARE if strategies == 1 else _REFINE_SHARE_MANY_STRATEGIES
        refine = round(share * trials)
    explore = (trials - confirm - refine) // strategies * strategies
    return explore, refine, trials - explore - refine if confirm else 0


def _clearly_better(process: GaussianProcess, pair: Points, luck: float) -> bool:
    """Return whether the first of two points has the greater expected utility, at 95% probability.

    Their difference is judged under the joint posterior, so an error that they share cancels. The
    share `luck` of the sampling error does not cancel, and no number of repeats removes it.
    """
    contrast = np.array([1.0, -1.0])
    variance = contrast @ process.covariance(pair) @ contrast
    variance += (contrast @ process.extrapolation_std(pair)) ** 2
    variance += (luck * process.sampling_std) ** 2
    return bool(contrast @ process.mean(pair) > _EVIDENCE_STDS * np.sqrt(max(variance, EPSILON)))
