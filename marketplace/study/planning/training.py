"""What the open settings of the training come to. None depends on whether another was given."""

import math

from marketplace.config.limits import MOST_ROWS_A_ROUND, MOST_STEPS_A_ROUND
from marketplace.config.settings import (
    USUAL_STRATEGY,
    ModelSettings,
    Settings,
    StrategySettings,
    TrainingSettings,
)
from marketplace.errors import InputError
from marketplace.federation.messages import Agreement, Sgd
from marketplace.learning.learners import get_learner
from marketplace.learning.summing import SummingLearner
from marketplace.schema import TEXT_LENGTH, Schema
from marketplace.study.plan import Order, Search, Training
from marketplace.study.regime import Regime
from marketplace.tasks import task_of

# The usual rounds together are as long as 15 long ones. Sellers drift apart faster in deep
# networks, which need more and shorter rounds to come near the pooled model.
_LONG_ROUNDS, _DENSE_ROUNDS, _DEEP_ROUNDS = 15, 45, 150
_LARGE_NETWORK, _ROWS_PER_ROUND = 1_000_000, 13  # weights, and rows of the purchase
# More sellers drift further apart too. Past the limit, a seller would take a single step a round.
# On a table, more rounds for more sellers would be nearly all waiting.
_ROUNDS_PER_SELLER, _MOST_FOR_SELLERS = 15, 90
_WIDE = 256  # features, beyond which rows are like images: steep losses, and far apart by class
# A dense model learns a small table by heart. A weight decay of this over the rows bought acts as a
# fixed prior, which fades as rows are added. More than the cap would flatten a tiny purchase's fit.
_PRIOR, _MAX_DECAY = 10, 0.02


def plan_training(
    settings: Settings, regime: Regime, model: ModelSettings, layout: Schema, sellers: int
) -> Training:
    """`model` is the study's first."""
    given, strategy, learner = settings.training, settings.strategy, get_learner(model)
    rounds = _DENSE_ROUNDS if settings.model.dense else _DEEP_ROUNDS
    if layout.kind != "table":
        rounds = max(rounds, min(_ROUNDS_PER_SELLER * sellers, _MOST_FOR_SELLERS))
    if model.learner != "network" and strategy.name == USUAL_STRATEGY:  # It assumes steps of SGD.
        strategy = StrategySettings(name="fedavg")
    names = list(strategy.candidates)
    rounds = regime.usual_rounds or rounds
    if issubclass(learner, SummingLearner) or learner.strategy:
        names = [model.name]
    return Training(
        strategy=strategy,
        names=names,
        rounds=given.rounds or rounds,
        epochs=given.epochs,
        pace=_pace(given.rounds or rounds, usual=rounds),
        schedule=given.schedule,
        fix_statistics=given.fix_statistics,
        lr=given.lr if regime.protection.guarantee else None,
    )


def sparing(training: Training, given: TrainingSettings, agreement: Agreement) -> Training:
    """A large network's rounds are dear, and it learns a small purchase by heart in a few."""
    model = agreement.model
    if given.rounds or model.dense or model.learner != "network":
        return training
    large = get_learner(model)(model, agreement.layout).size > _LARGE_NETWORK
    return training.model_copy(update={"rows_per_round": _ROWS_PER_ROUND if large else None})


def _pace(rounds: int, usual: int) -> float:
    """Fewer rounds share the usual training between them, until each is a long one."""
    return _LONG_ROUNDS / min(max(rounds, _LONG_ROUNDS), usual)


def default_sgd(given: TrainingSettings, model: ModelSettings, layout: Schema, budget: int) -> Sgd:
    """Wide rows get larger batches, and so fewer steps a round, since SCAFFOLD's correction goes
    stale once a seller has moved far. Momentum lengthens a step, which the usual rate makes up for.
    """
    width = math.prod(layout.input_shape)
    lr, batch_size = (0.1 if model.dense else 0.05), 128 if model.dense and width > _WIDE else 64
    if not layout.discrete:  # Squared error diverges where the features move together.
        # Free text has many features, but adds little to a row's squared length.
        squares = width - sum(c.width - TEXT_LENGTH**2 for c in layout.columns if c.text)
        lr, batch_size = min(0.04, 1 / squares) if model.dense else 0.005, 32
    decay = (
        min(_PRIOR / budget, _MAX_DECAY) / task_of(layout).information()
        if model.dense and width <= _WIDE
        else 0
    )
    return Sgd(
        lr=given.lr or lr * (1 - given.momentum),
        batch_size=batch_size if given.batch_size == "auto" else given.batch_size,
        momentum=given.momentum,
        weight_decay=decay if given.weight_decay == "auto" else given.weight_decay,
    )


def check_round(
    model: ModelSettings, training: Training, sgd: Sgd, order: Order, search: Search | None
) -> None:
    """Refuse a round that sellers could not hold in memory, or would not accept."""
    if issubclass(get_learner(model), SummingLearner) or model.on_fixed_features:
        return  # They take no steps of SGD.
    budget, sellers = order.goal.budget, len(order.sellers)
    purchase = training.samples(budget, sellers)
    # One seller at a time holds its share of a wave of trials.
    trial = training.samples(min(budget, order.pilots.sum()), sellers)
    rows = max(purchase, search.trials * trial / sellers if search else 0)
    for count, limit, unit in (
        (rows, MOST_ROWS_A_ROUND, "rows"),
        (purchase / sgd.batch_size, MOST_STEPS_A_ROUND, "steps"),
    ):
        if count > limit:
            others = ", budget or trials" if search else " or budget"
            raise InputError(
                f"one round of training would take {count:,.0f} {unit}, beyond the limit of "
                f"{limit:,}; lower training.epochs{others}"
            )
