"""Runs the selector's waves of trials, each planned in the store before it starts."""

import numpy as np

from marketplace.federation.batched import BatchedTrainer, Entry
from marketplace.seeds import derive, generator
from marketplace.selection.design import typical_size
from marketplace.selection.guarded import GuardedSelector
from marketplace.selection.market import Outcome, Trial
from marketplace.selection.optimizer import Choice
from marketplace.selection.surrogate import Scale
from marketplace.study.handshake import Handshake

_DEAREST = 4  # a trial works no harder than a purchase of this many times all pilots


class Trials:
    def __init__(self, intake: Handshake, lockstep: BatchedTrainer) -> None:
        self.intake, self.lockstep = intake, lockstep
        self.waves: list[list[Outcome]] = []
        market, goal = intake.market, intake.brief.goal
        self.rehearses = intake.brief.settings.selector.name == "guarded"
        # Guarded trials take the formal training's steps, so only their number of rows differs.
        size = typical_size(market, goal) + 1e-6
        self.reference = int(size if goal.target is None else min(size, 2 * market.pilot.sum()))

    def select(self) -> Choice:
        market, brief = self.intake.market, self.intake.brief
        settings, goal = brief.settings, brief.goal
        scale = Scale(self.intake.agreement.metric == "mse", bounded=self.rehearses)
        rng, strategies = generator(settings.seed, "selector"), settings.strategy.candidates
        if self.rehearses:
            selector = GuardedSelector(market, goal, scale, strategies, self.run_wave, rng)
            return selector.select(settings.trials)
        from marketplace.selection import paper

        trials = paper.random_trials(market, settings.trials, strategies[0], rng)
        starts = np.vstack([market.even, rng.dirichlet(np.ones(len(market.even)), 3)])
        starts = starts if brief.start is None else brief.start[None]
        estimator = settings.selector.estimator
        return paper.select(market, goal, scale, trials, self.run_wave, estimator, starts)

    def formal_effort(self, budget: int) -> float:
        return self.intake.brief.effort(max(budget, self.reference) if self.rehearses else budget)

    def run_wave(self, trials: list[Trial]) -> list[Outcome]:
        store, brief, market = self.lockstep.store, self.intake.brief, self.intake.market
        wave = len(self.waves) + 1
        key = f"wave/{wave}"
        if store.get(key) is None:
            plan = [[t.mixture.tolist(), t.rows.tolist(), t.strategy] for t in trials]
            store.put(key, plan)
        trials = [Trial(np.array(p), np.array(rows), name) for p, rows, name in store.get(key)]
        size, entries = min(self.reference, _DEAREST * market.pilot.sum()), []
        for number, trial in enumerate(trials):
            effort = brief.effort(size if self.rehearses else trial.rows.sum())
            seed = derive(brief.settings.seed, "trial", wave, number)
            course = self.lockstep.course(trial.rows, trial.mixture, effort, seed)
            entries.append(Entry(course, trial.strategy))
        finished = self.lockstep.train(key, f"Wave {wave}: {len(trials)} trials", entries)
        outcomes = [
            Outcome(
                trial,
                market.landscape.at(trial.mixture).value,
                *((done.score.value, done.score.error, done.loss) if done.score else (None,)),
            )
            for trial, done in zip(trials, finished, strict=True)
        ]
        self.waves.append(outcomes)
        return outcomes
