"""Chooses the selector, and trains the waves of trials that it asks for."""

from dataclasses import replace

import numpy as np

from marketplace.learning.metrics import get_metric
from marketplace.seeds import derive, generator
from marketplace.selection.guarded import GuardedSelector
from marketplace.selection.selector import Selector
from marketplace.selection.trial import Trial
from marketplace.study.distances import Distances
from marketplace.study.handshake import Handshake
from marketplace.study.stage import Federation
from marketplace.study.training import make_trainer, samples_per_round, strategy_names


def make_selector(market: Handshake, distances: Distances) -> Selector:
    settings, order = market.settings, market.order
    question = distances.market, order.goal, get_metric(market.agreement.metric).link
    strategies, rng = strategy_names(settings), generator(settings.seed, "selector")
    if settings.selector.name == "guarded":
        return GuardedSelector(*question, strategies, settings.trials, rng)
    from marketplace.selection.paper import PaperSelector  # It loads scikit-learn.

    estimator = settings.selector.estimator
    return PaperSelector(*question, strategies[0], settings.trials, rng, estimator, order.start)


def run_trials(
    federation: Federation, market: Handshake, selector: Selector, asked: list[Trial]
) -> list[Trial]:
    """A wave is stored before it starts. After a crash the stored wave goes on, not `asked`."""
    store, settings, wave = federation.store, market.settings, len(selector.waves) + 1
    key, trials = f"wave/{wave}", []
    if store.get(key) is None:
        store.put(key, [[t.mixture.tolist(), t.rows.tolist(), t.strategy] for t in asked])
    for number, (mixture, rows, strategy) in enumerate(store.get(key)):
        trial = Trial(np.array(mixture), np.array(rows), strategy)
        samples = samples_per_round(settings, market.order, selector.trial_budget(trial))
        seed = derive(settings.seed, "trial", wave, number)
        trials.append(replace(trial, samples_per_round=samples, seed=seed))
    trainer = make_trainer(federation, settings, market.order, market.agreement)
    return trainer.train(key, f"Wave {wave}: {len(trials)} trials", trials)
