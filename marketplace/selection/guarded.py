"""The default selector: explore, refine, confirm, and leave the even split only on evidence."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from marketplace.selection import design
from marketplace.selection.gaussian_process import GaussianProcess, cross_validated
from marketplace.selection.market import Goal, Market, Outcome, RunWave, Trial
from marketplace.selection.optimizer import Choice, Plan, PurchaseOptimizer, afford
from marketplace.selection.surrogate import Scale

_EVIDENCE = 1.645  # standard deviations by which a mixture must beat the even split (95%)
_TESTED = 0.06  # summed difference in shares within which a trial speaks for a mixture
_DISTINCT = 0.08  # distance in sqrt p below which two finalists are the same


@dataclass
class GuardedSelector:
    market: Market
    goal: Goal
    scale: Scale
    strategies: Sequence[str]
    run_wave: RunWave
    rng: np.random.Generator
    outcomes: list[Outcome] = field(default_factory=list)

    def select(self, trials: int) -> Choice:
        kinds = len(self.strategies)
        last = min(round(0.3 * trials), trials - kinds) if trials >= 5 else 0
        second = round((0.3 if kinds == 1 else 0.2) * trials) if trials >= 10 else 0
        first = (trials - last - second) // kinds * kinds
        last = last and trials - first - second
        pool = design.candidates(self.market, self.goal, self.rng)
        self.outcomes += self.run_wave(self._explore(pool, first // kinds))
        if second:
            pool = self._widen(pool)
            self.outcomes += self.run_wave(self._refine(pool, second))
        finalists = pool
        if last:
            pool = self._widen(pool)
            finalists = self._finalists(pool)
            self.outcomes += self.run_wave(self._confirm(finalists, last))
        return self._decide(self._tried(finalists), pool)

    def _tried(self, mixtures: np.ndarray) -> np.ndarray:
        """The even split, and those that a trial has tested. Nothing is bought on a guess."""
        tested = [outcome.trial.mixture for outcome in self.outcomes if outcome.score is not None]
        kept = []
        for mixture, size in zip(mixtures, self.goal.sizes(self.market, mixtures), strict=True):
            rounded = design.rehearsal(self.market, mixture, size, "").mixture
            kept.append(any(np.abs(rounded - other).sum() < _TESTED for other in tested))
        return _apart(mixtures[[True, *kept[1:]]], len(mixtures))

    def _explore(self, pool: np.ndarray, count: int) -> list[Trial]:
        """Every aggregator tries the same mixtures. Two trials show what fewer rows would do."""
        ladder = [0.3, 0.1][: count // 6]
        mixtures = design.spread_out(self.market, pool, count - len(ladder))
        mixtures = np.vstack([mixtures, pool[[0] * len(ladder)]])
        sizes = self.goal.sizes(self.market, mixtures)
        tried = self.market.rehearsed_size(mixtures, sizes)
        shrink = np.ones(count)
        if self.goal.target is not None:  # the size is not known yet
            shrink[1:] = np.resize([1, 0.3, 1, 0.3, 0.1], count - 1)
        shrink[count - len(ladder) :] = ladder
        sizes = np.where(shrink < 1, tried * shrink, sizes)
        return [
            design.rehearsal(self.market, mixture, size, strategy)
            for mixture, size in zip(mixtures, sizes, strict=True)
            for strategy in self.strategies
        ]

    def _fit(self, pool: np.ndarray) -> list[tuple[str, GaussianProcess]]:
        """The aggregators that diverged least, each with its surrogate, best first."""
        process = cross_validated(self.market, self.outcomes, self.scale)
        points = PurchaseOptimizer(self.market, process).within(self.goal, pool)
        lost = {
            name: np.mean([o.score is None for o in self.outcomes if o.trial.strategy == name])
            for name in self.strategies
        }
        sound = [(name, process.under(name)) for name in lost if lost[name] == min(lost.values())]
        return sorted(sound, key=lambda pair: -pair[1].merit(points).max())

    def _ranked(self, pool: np.ndarray) -> tuple[PurchaseOptimizer, Goal, np.ndarray]:
        """The pool, best first, for what the goal comes to under the present fit."""
        optimizer = PurchaseOptimizer(self.market, self._fit(pool)[0][1])
        goal = optimizer.narrowed(self.goal, pool)
        merit = optimizer.surrogate.merit(optimizer.within(goal, pool))
        return optimizer, goal, pool[np.argsort(-merit, kind="stable")]

    def _widen(self, pool: np.ndarray) -> np.ndarray:
        """Add the summits that eq. 9 finds from the best mixtures, and their surroundings."""
        optimizer, goal, ranked = self._ranked(pool)
        summits = [optimizer.climb(goal, start)[-1] for start in _apart(ranked, 3)]
        more = design.nearby(summits[0], 24, self.rng)
        return design.distinct(self.market, self.goal, [*pool, *summits, *more])

    def _refine(self, pool: np.ndarray, count: int) -> list[Trial]:
        leaders = self._fit(pool)[:2]
        trials = []
        for rank, (strategy, process) in enumerate(leaders):
            optimizer = PurchaseOptimizer(self.market, process)
            points = optimizer.within(optimizer.narrowed(self.goal, pool), pool)
            picks = design.most_promising(
                process.mean(points),
                process.covariance(points),
                process.noise,
                len(range(rank, count, len(leaders))),
            )
            trials += [
                design.rehearsal(self.market, pool[n], points.sizes[n], strategy) for n in picks
            ]
        return trials

    def _finalists(self, pool: np.ndarray) -> np.ndarray:
        """The even split, then the best two mixtures that differ from it and from each other."""
        return _apart(np.vstack([pool[:1], self._ranked(pool)[2]]), 3)

    def _confirm(self, finalists: np.ndarray, count: int) -> list[Trial]:
        """Fresh repeats, since the finalists were picked partly for their luck."""
        strategy = self._fit(finalists)[0][0]
        _, goal, ranked = self._ranked(finalists)
        sizes = goal.sizes(self.market, ranked)
        repeats = [
            design.rehearsal(self.market, mixture, size, strategy)
            for mixture, size in zip(ranked, sizes, strict=True)
        ]
        # One repeat in seven has another size: fewer rows for the slope, more to bracket a target.
        other = repeats[0].size * 0.4 if self.goal.target is None else sizes[0] * 1.6
        cycle = [*repeats, *repeats, design.rehearsal(self.market, ranked[0], other, strategy)]
        return list(itertools.islice(itertools.cycle(cycle), count))

    def _decide(self, finalists: np.ndarray, pool: np.ndarray) -> Choice:
        strategy, process = self._fit(finalists)[0]
        optimizer, even = PurchaseOptimizer(self.market, process), finalists[0]
        plan = optimizer.choose(self.goal, finalists)
        if plan.reaches is False:  # the finalists' stock may run out where another's would not
            tested = [o.trial.mixture for o in self.outcomes if o.score is not None]
            plan = optimizer.choose(self.goal, np.vstack([finalists, tested]))
        rival, beats = self._at_same_cost(plan, even), None
        if rival is not None:
            pair, gap = optimizer.points([plan, rival]), np.array([1.0, -1.0])
            variance = gap @ process.covariance(pair) @ gap + (gap @ process.leap(pair)) ** 2
            doubt = np.sqrt(max(variance, 1e-12))
            beats = bool(gap @ process.mean(pair) > _EVIDENCE * doubt)
        if beats is False:
            fallback = optimizer.choose(self.goal, even[None])
            cost, even_cost = (self.market.cost(p.rows) or 0 for p in (plan, fallback))
            if fallback.reaches == plan.reaches and not (plan.reaches and even_cost > cost):
                plan = rival = fallback
        path = optimizer.climb(optimizer.narrowed(self.goal, finalists), even)
        here = optimizer.points([plan])
        by_strategy = {name: process.under(name).predict(here)[0] for name in self.strategies}
        return Choice(
            plan, strategy, optimizer, pool, path, rival, beats, process.held_out, by_strategy
        )

    def _at_same_cost(self, plan: Plan, even: np.ndarray) -> Plan | None:
        goal = self.goal
        if plan.reaches:
            if (cost := self.market.cost(plan.rows)) == 0:
                return None
            goal = replace(goal, spend=cost) if cost else replace(goal, budget=plan.budget)
        return afford(self.market, goal, even)


def _apart(ranked: np.ndarray, count: int) -> np.ndarray:
    """The first `count` mixtures that are not near an earlier one."""
    kept = [ranked[0]]
    for mixture in ranked:
        gaps = np.linalg.norm(np.sqrt(kept) - np.sqrt(mixture), axis=1)
        if len(kept) < count and gaps.min() > _DISTINCT:
            kept.append(mixture)
    return np.array(kept)
