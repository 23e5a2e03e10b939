"""How a study trains: what its open settings come to, and the trainer that follows from them."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from marketplace.config.settings import Settings
from marketplace.errors import InputError
from marketplace.federation.batched import BatchedTrainer
from marketplace.federation.messages import Agreement, Sgd
from marketplace.federation.summed import SummedTrainer
from marketplace.learning.learners import get_learner
from marketplace.learning.summing import SummingLearner
from marketplace.plugins import load_class
from marketplace.schema import Schema
from marketplace.seeds import derive
from marketplace.selection.trial import Trial
from marketplace.study.order import Order
from marketplace.study.stage import Federation
from strategies import Course, FedAvg, FedNova, FedProx, MarketStrategy, Scaffold


def default_sgd(settings: Settings, layout: Schema) -> Sgd:
    training, lr = settings.training, 0.05
    if layout.task == "regression":  # Squared error diverges where the features move together.
        lr = min(0.02, 1 / math.prod(layout.input_shape)) if settings.model.dense else 0.005
    return Sgd(
        lr=training.lr or lr * (1 - training.momentum),
        batch_size=training.batch_size,
        momentum=training.momentum,
        weight_decay=training.weight_decay,
    )


def samples_per_round(settings: Settings, order: Order, budget: float) -> float:
    """How many rows the sellers together pass through in one round of a purchase."""
    if settings.training.epochs is not None:
        return settings.training.epochs * budget
    # Two passes; up to ten where two would leave each seller only a few steps.
    return max(2 * budget, min(10 * budget, max(6_000, 640 * len(order.sellers))))


def strategy_names(settings: Settings) -> list[str]:
    """The ways of training that the study compares. A summing learner is its own way."""
    return list(strategies_of(settings)) or [settings.model.name]


def strategies_of(settings: Settings) -> dict[str, Callable[..., MarketStrategy]]:
    """The strategies that the study compares, by name. Most studies have one."""
    chosen = settings.strategy
    if issubclass(get_learner(settings.model), SummingLearner):
        return {}
    if own := get_learner(settings.model).strategy:
        return {settings.model.name: own}
    if chosen.target is not None:
        found = load_class(MarketStrategy, "strategy._target_", chosen.target)  # type: ignore[type-abstract]
        if inspect.isabstract(found):
            raise InputError(f"strategy._target_={chosen.target} must define combine(update)")
        return {chosen.name: partial(found, **chosen.args)}
    built_in: dict[str, Callable[..., MarketStrategy]] = {
        "fedavg": FedAvg,
        "fedprox": partial(FedProx, mu=chosen.mu),
        "scaffold": Scaffold,
        "fednova": FedNova,
    }
    return {name: built_in[name] for name in chosen.candidates}


def check_training(settings: Settings, layout: Schema) -> None:
    """Find a model or a strategy that cannot be built, before anything is released."""
    get_learner(settings.model)(settings.model, layout)
    for build in strategies_of(settings).values():
        try:
            inspect.signature(build).bind("agreement", "courses", "nodes", "buyer", "trainable")
        except (TypeError, ValueError):
            raise InputError(
                f"{settings.strategy.target} must accept the arguments of MarketStrategy, and "
                "then exactly the keywords given as +strategy.args.NAME=VALUE"
            ) from None


def make_trainer(
    federation: Federation, settings: Settings, order: Order, agreement: Agreement
) -> BatchedTrainer | SummedTrainer:
    dispatcher, strategies = federation.dispatcher, strategies_of(settings)
    learner = get_learner(agreement.model)(agreement.model, agreement.layout)
    seed, message_bytes = derive(settings.seed, "start"), settings.runtime.message_mb * 2**20
    if isinstance(learner, SummingLearner):
        return SummedTrainer(
            dispatcher, federation.store, learner, agreement, order.sellers, seed, message_bytes
        )

    def strategy_for(trials: Sequence[Trial]) -> MarketStrategy:
        courses = [course_of(trial, order, agreement.sgd.batch_size) for trial in trials]
        parties = dispatcher.nodes, dispatcher.roster.buyer
        return strategies[trials[0].strategy](agreement, courses, *parties, learner.trainable)

    return BatchedTrainer(
        dispatcher,
        federation.store,
        strategy_for,
        learner.start(seed),
        settings.training.rounds,
        message_bytes,
    )


def course_of(trial: Trial, order: Order, batch_size: int) -> Course:
    """Share the trial's samples among the sellers by its mixture, as whole steps of SGD."""
    used = {name: n for n, name in enumerate(order.sellers) if trial.rows[n]}
    samples = np.maximum(trial.samples_per_round * trial.mixture, order.min_rows)
    steps = np.ceil(samples / batch_size - 1e-9)
    return Course(
        rows={name: int(trial.rows[n]) for name, n in used.items()},
        steps={name: int(steps[n]) for name, n in used.items()},
        shares={name: float(trial.mixture[n]) for name, n in used.items()},
        seed=trial.seed,
        source=trial.source,
    )
