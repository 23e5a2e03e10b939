"""Chooses the selector, and trains the waves of trials that it asks for."""

from dataclasses import replace

import numpy as np

from marketplace.events import Event, Tried
from marketplace.federation.batched import finished_trial, keep_trial
from marketplace.federation.messages import Evaluate, Payload, model_arrays
from marketplace.learning.metrics import get_metric
from marketplace.seeds import derive, generator
from marketplace.selection.guarded import GuardedSelector
from marketplace.selection.selector import Selector
from marketplace.selection.trial import Trial
from marketplace.study.distances import Distances
from marketplace.study.handshake import Handshake
from marketplace.study.private import simulation
from marketplace.study.stage import Federation
from marketplace.study.training import make_trainer, samples_per_round, strategy_names, train_models
from strategies.base import read_scores


def make_selector(market: Handshake, distances: Distances) -> Selector:
    settings, order = market.settings, market.order
    metric, count = get_metric(market.agreement.metric), settings.trials
    question = distances.market, replace(order.goal, step=metric.step), metric.link
    if "trials" not in settings.typed:  # The default is a number of trainings.
        count //= len(market.agreement.parts)
    strategies, rng = strategy_names(settings), generator(settings.seed, "selector")
    if settings.selector.name == "guarded":
        return GuardedSelector(*question, strategies, count, rng, market.agreement.own_rows)
    from marketplace.selection.paper import PaperSelector  # It loads scikit-learn.

    estimator = settings.selector.estimator
    return PaperSelector(*question, strategies[0], count, rng, estimator, order.start)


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
    title = f"Wave {wave}: {len(trials)} trials"
    if settings.guarantee is not None:
        trials = _simulate(federation, market, key, title, trials)
    elif market.agreement.others:
        trials = _train_several(federation, market, key, title, trials)
    else:
        trainer = make_trainer(federation, market, market.agreement)
        trials = trainer.train(key, title, trials)
    federation.dispatcher.watch(Event(text="", trials=[_tried(market, wave, t) for t in trials]))
    return trials


def _tried(market: Handshake, wave: int, trial: Trial) -> Tried:
    show = get_metric(market.agreement.metric).show
    score = "diverged" if trial.score is None else show(trial.score)
    return Tried(wave=wave, mixture=market.order.by_name(trial.mixture), score=score)


def _simulate(
    federation: Federation, market: Handshake, key: str, title: str, trials: list[Trial]
) -> list[Trial]:
    """No seller is asked anything."""
    store, scored = federation.store, f"{key}/scored"
    if store.get(scored) is None:
        federation.progress(title, 0, 1)
        asked, arrays = simulation(federation, market, trials)
        request = Payload.of(Evaluate(agreement=market.agreement, simulation=asked), **arrays)
        buyer = federation.dispatcher.roster.buyer
        reply = federation.dispatcher.ask({buyer: request})[buyer]
        with store.transaction():
            store.put(scored, True, exchanges=1)
            for number, score in enumerate(
                read_scores(buyer, reply, len(trials), market.agreement)
            ):
                keep_trial(store, f"{key}/{number}", np.nan, score, None)
        federation.progress(title, 1, 1)
    return [finished_trial(store, f"{key}/{n}", trial) for n, trial in enumerate(trials)]


def _train_several(
    federation: Federation, market: Handshake, key: str, title: str, trials: list[Trial]
) -> list[Trial]:
    """Each trial trains every model of the study, and the buyer gives them one score together."""
    store, agreement, scored = federation.store, market.agreement, f"{key}/scored"
    if store.get(scored) is None:
        finished, models = train_models(federation, market, key, title, trials)
        buyer = federation.dispatcher.roster.buyer
        request = Payload.of(Evaluate(agreement=agreement), **model_arrays(models))
        reply = federation.dispatcher.ask({buyer: request})[buyer]
        scores = read_scores(buyer, reply, len(trials), agreement)
        with store.transaction():
            store.put(scored, True, exchanges=1)
            store.drop_arrays(f"{key}/")
            for number, (trial, score) in enumerate(zip(finished, scores, strict=True)):
                loss, score = (np.nan, None) if trial.loss is None else (trial.loss, score)
                keep_trial(store, f"{key}/{number}", loss, score, None)
    return [finished_trial(store, f"{key}/{n}", trial) for n, trial in enumerate(trials)]
