"""How a study trains: what its open settings come to, and the trainer that follows from them."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from marketplace.config.settings import BATCH_SIZE, Settings, TrainingSettings
from marketplace.errors import InputError
from marketplace.federation.batched import BatchedTrainer
from marketplace.federation.messages import Agreement, Sgd
from marketplace.federation.summed import SummedTrainer
from marketplace.learning.learners import agreed_learner, get_learner, start_seed
from marketplace.learning.summing import SummingLearner
from marketplace.plugins import load_class
from marketplace.schema import TEXT_LENGTH, Schema
from marketplace.selection.trial import Trial
from marketplace.study.order import Order
from marketplace.study.stage import Federation
from strategies import Course, FedAvg, FedNova, FedProx, MarketStrategy, Scaffold, ScaffoldM
from strategies.masked import Masked
from strategies.schedule import Schedule

if TYPE_CHECKING:
    from marketplace.study.handshake import Handshake

_WIDE = 256  # features, beyond which rows are like images: steep losses, and far apart by class
# A dense model learns a small table by heart. A weight decay of this over the rows bought acts as a
# fixed prior, which fades as rows are added. More than the cap would flatten a tiny purchase's fit.
_PRIOR, _MAX_DECAY = 10, 0.02


def default_sgd(settings: Settings, layout: Schema, budget: int) -> Sgd:
    """Fill in the rate, the batch size and the weight decay.

    A dense model's rate starts twice as high if it falls to zero. Wide rows get larger batches,
    and so fewer steps a round, since SCAFFOLD's correction goes stale once a seller has moved far.
    """
    training, width = settings.training, math.prod(layout.input_shape)
    # Free text has many features, but adds little to a row's squared length.
    squares = width - sum(c.width - TEXT_LENGTH**2 for c in layout.columns if c.text)
    lr, batch_size, boost = 0.05, BATCH_SIZE, 2 if training.schedule == "linear" else 1
    if layout.task == "regression":  # Squared error diverges where the features move together.
        lr = min(0.02 * boost, 1 / squares) if settings.model.dense else 0.005
    elif training.batch_size == "auto":
        batch_size = 128 if settings.model.dense and width > _WIDE else 64
        lr *= boost if settings.model.dense else 1
    decay = min(_PRIOR / budget, _MAX_DECAY) if settings.model.dense and width <= _WIDE else 0
    return Sgd(
        lr=training.lr or lr * (1 - training.momentum),
        batch_size=batch_size if training.batch_size == "auto" else training.batch_size,
        momentum=training.momentum,
        weight_decay=decay if training.weight_decay == "auto" else training.weight_decay,
    )


def samples_per_round(settings: Settings, order: Order, budget: float) -> float:
    """How many rows the sellers together pass through in one round of a purchase."""
    if settings.training.epochs is not None:
        return settings.training.epochs * budget
    # Two passes; up to ten where two would leave each seller only a few steps.
    long_round = max(2 * budget, min(10 * budget, max(6_000, 640 * len(order.sellers))))
    return settings.training.effort * long_round


def schedule_of(training: TrainingSettings, lr: float) -> Schedule:
    """A linear schedule gives round r of R the rate lr * (R + 1 - r) / R."""
    rounds = training.rounds
    falling = [lr * (left / rounds) for left in range(rounds, 0, -1)]
    fixed_after = math.ceil(training.fix_statistics * rounds)
    return Schedule(falling if training.schedule == "linear" else (), fixed_after)


def strategy_names(settings: Settings) -> list[str]:
    """The ways of training that the study compares. A summing learner is its own way."""
    if settings.guarantee is not None:
        return ["private"]
    return list(strategies_of(settings)) or [settings.model.name]


def strategies_of(settings: Settings) -> dict[str, Callable[..., MarketStrategy]]:
    """The strategies that the study compares, by name. Most studies have one."""
    chosen = settings.strategy
    if issubclass(get_learner(settings.model), SummingLearner):
        return {}
    if own := get_learner(settings.model).strategy:
        return {settings.model.name: own}
    if settings.model.learner != "network" and "strategy.name" not in settings.typed:
        return {"fedavg": FedAvg}  # The default strategy assumes steps of SGD.
    if chosen.target is not None:
        found = load_class(MarketStrategy, "strategy._target_", chosen.target)  # type: ignore[type-abstract]
        if inspect.isabstract(found):
            raise InputError(f"strategy._target_={chosen.target} must define combine(update)")
        return {chosen.name: partial(found, **chosen.args)}
    built_in: dict[str, Callable[..., MarketStrategy]] = {
        "fedavg": FedAvg,
        "fedprox": partial(FedProx, mu=chosen.mu),
        "scaffold": Scaffold,
        "scaffold_m": partial(ScaffoldM, momentum=chosen.momentum, half=chosen.half),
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
    federation: Federation, market: "Handshake", agreement: Agreement
) -> BatchedTrainer | SummedTrainer:
    """`agreement` is for one of the study's models."""
    settings, order = market.settings.with_model(agreement.model), market.order
    dispatcher, strategies = federation.dispatcher, strategies_of(settings)
    learner = agreed_learner(agreement)
    seed, message_bytes = start_seed(agreement), settings.runtime.message_mb * 2**20
    if isinstance(learner, SummingLearner):
        return SummedTrainer(
            dispatcher, federation.store, learner, agreement, order.sellers, seed, message_bytes
        )

    def strategy_for(trials: Sequence[Trial]) -> MarketStrategy:
        courses = [course_of(trial, order, agreement.sgd.batch_size) for trial in trials]
        parties = dispatcher.nodes, dispatcher.roster.buyer
        strategy = strategies[trials[0].strategy](agreement, courses, *parties, learner.trainable)
        if settings.privacy.secure_sum:
            strategy = Masked(strategy, market.sum_keys)
        strategy.schedule = schedule_of(settings.training, agreement.sgd.lr)
        return strategy

    return BatchedTrainer(
        dispatcher,
        federation.store,
        strategy_for,
        learner.start(seed),
        settings.training.rounds,
        message_bytes,
    )


def train_models(
    federation: Federation, market: "Handshake", key: str, title: str, trials: Sequence[Trial]
) -> tuple[list[Trial], list[np.ndarray]]:
    """Train each of the study's models on the same trials, and score none.

    Returns the trials with the first model's losses, and each model's weights (trials, size).
    """
    found = []
    for number, part in enumerate(market.agreement.parts):
        trainer = make_trainer(federation, market, part)
        names = (
            (f"{key}/{part.model.name}", f"{title}, {part.model.name}") if number else (key, title)
        )
        found.append(trainer.train(*names, trials, scored=False))
    return found[0], [np.array([trial.weights for trial in own]) for own in found]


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
