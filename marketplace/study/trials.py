"""The trials that a selector asks for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from marketplace.events import Event, Tried
from marketplace.federation.messages import Evaluate, Score
from marketplace.learning.metrics import get_metric
from marketplace.records import Frozen
from marketplace.seeds import derive, generator
from marketplace.selection.guarded import GuardedSelector
from marketplace.selection.sampled import SampledSelector
from marketplace.selection.selector import Selector
from marketplace.selection.trial import Trial
from marketplace.study.distances import Distances
from marketplace.study.federation import Federation
from marketplace.study.plan import Plan
from marketplace.study.regime import regime_of
from marketplace.study.training.loop import in_batches
from strategies.base import read_scores


class _Outcome(Frozen):
    loss: float | None
    score: Score | None  # None if the training diverged


def make_selector(plan: Plan, distances: Distances) -> Selector:
    assert plan.search is not None
    search, names, metric = plan.search, plan.training.names, get_metric(plan.agreement.metric)
    # A rehearsal is judged on both halves of the buyer's rows, and a trial on the selecting one.
    halves = 2 if plan.agreement.own_rows else 1
    scored_rows = halves * plan.parties[plan.buyer].stock
    goal = replace(plan.order.goal, step=metric.step, scored_rows=scored_rows)
    question = distances.market, goal, metric.link
    rng = generator(plan.seed, "selector")
    if search.selector.name == "guarded":
        own_rows, sampled = plan.agreement.own_rows, plan.order.sampled
        if own_rows and sampled:
            return SampledSelector(*question, names, search.trials, rng)
        return GuardedSelector(*question, names, search.trials, rng, own_rows or sampled)
    from marketplace.selection.paper import PaperSelector  # It loads scikit-learn.

    estimator = search.selector.estimator
    return PaperSelector(*question, names[0], search.trials, rng, estimator, search.start)


def run_wave(
    plan: Plan, federation: Federation, selector: Selector, asked: list[Trial]
) -> list[Trial]:
    """A wave is stored before it starts. After a crash the stored wave goes on, not `asked`."""
    store, wave, trials = federation.store, len(selector.waves) + 1, []
    if not store.has(key := f"wave/{wave}"):
        store.put(key, [[t.mixture.tolist(), t.rows.tolist(), t.strategy] for t in asked])
    for number, (mixture, rows, strategy) in enumerate(store.get(key)):
        trial = Trial(np.array(mixture), np.array(rows), strategy)
        trials.append(ready(plan, selector, trial, derive(plan.seed, "trial", wave, number)))
    trials = scored(plan, federation, key, f"Wave {wave}: {len(trials)} trials", trials)
    federation.dispatcher.watch(Event(text="", trials=[_tried(plan, wave, t) for t in trials]))
    return trials


def scored(
    plan: Plan, federation: Federation, key: str, title: str, trials: Sequence[Trial]
) -> list[Trial]:
    """Each trial makes every model of the study, and the buyer gives them one score together."""
    store, outcomes = federation.store, []
    if not store.has(step := f"{key}/scores"):
        models = regime_of(plan.protection).try_out(plan, federation, key, title, trials)
        # A sample adds too little to the own model for a blend to tell two mixtures apart.
        alone = plan.order.sampled
        request = Evaluate(agreement=plan.agreement, alone=alone, simulation=models.simulation)
        batches = in_batches(federation, range(len(trials)), models.bytes_each)
        for done, batch in enumerate(batches):
            federation.progress(f"{title}, scores", done, len(batches))
            reply = federation.ask_buyer(request, models.arrays(batch))
            scores = read_scores(plan.buyer, reply, len(batch), plan.agreement)
            outcomes += [
                _Outcome(loss=models.losses[n], score=None if models.diverged[n] else score)
                for n, score in zip(batch, scores, strict=True)
            ]
        federation.progress(f"{title}, scores", len(batches), len(batches))
        with store.transaction():
            store.put(step, outcomes, exchanges=len(batches))
            store.drop_arrays(key)
    return list(map(_finished, trials, store.require(step, list[_Outcome])))


def ready(plan: Plan, selector: Selector, trial: Trial, seed: int) -> Trial:
    budget = selector.trial_budget(trial)
    if plan.order.sampled:  # A purchase's steps would only learn so few rows by heart.
        budget = min(budget, plan.order.pilots.sum())
    samples = plan.samples_per_round(budget)
    return replace(trial, samples_per_round=samples, seed=seed)


def _finished(trial: Trial, outcome: _Outcome) -> Trial:
    if score := outcome.score:
        trial = replace(trial, score=score.value, error=score.error)
        if parts := score.unblended:
            unblended = replace(trial, score=parts.purchased, error=parts.error)
            trial = replace(trial, own=parts.own, unblended=unblended)
    return replace(trial, loss=outcome.loss)


def _tried(plan: Plan, wave: int, trial: Trial) -> Tried:
    score = (
        "diverged" if trial.score is None else get_metric(plan.agreement.metric).show(trial.score)
    )
    return Tried(wave=wave, mixture=plan.order.by_name(trial.mixture), score=score)
