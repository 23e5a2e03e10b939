"""Training by local steps at the sellers, which a Flower strategy combines after each round."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message

from marketplace.config.settings import ModelSettings, StrategySettings
from marketplace.errors import InputError
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import Agreement, Arrays
from marketplace.learning.learners import Learner, get_learner, start_seed
from marketplace.plugins import load_class
from marketplace.selection.trial import Trial
from marketplace.study.plan import Plan
from marketplace.study.training.loop import Algorithm, named_under, within
from marketplace.study.training.sums import OpenSum
from strategies import Course, FedAvg, FedNova, FedProx, MarketStrategy, Scaffold, ScaffoldM
from strategies.base import Schedule


@dataclass
class _Batch:
    """The trials of one strategy, by their places among all, and their present weights."""

    places: list[int]
    strategy: MarketStrategy
    weights: ArrayRecord
    asked: int = 0  # messages in this round


class Averaging(Algorithm):
    def __init__(
        self,
        plan: Plan,
        dispatcher: Dispatcher,
        agreement: Agreement,
        learner: Learner,
        sums: OpenSum,
    ) -> None:
        """`agreement` and `learner` are for one of the study's models."""
        self._plan, self._dispatcher, self._agreement = plan, dispatcher, agreement
        self._trainable, self._sums = learner.trainable, sums
        # All models start alike, which takes noise out of comparing them.
        self.start = learner.start(start_seed(agreement))
        self.rounds, self.model_bytes = plan.training.rounds, self.start.nbytes
        arrays = max(self._strategy(name, []).arrays_sent for name in plan.training.names)
        self.message_bytes = arrays * self.model_bytes

    def fresh(self, count: int) -> ArrayRecord:
        return _record(np.tile(self.start, (count, 1)))

    def strategy_for(self, trials: Sequence[Trial]) -> MarketStrategy:
        """For trials that name the same one."""
        return self._strategy(trials[0].strategy, list(map(self._course, trials)))

    def init(self, trials: Sequence[Trial], saved: Arrays) -> None:
        self._batches: dict[str, _Batch] = {}
        for name in dict.fromkeys(trial.strategy for trial in trials):
            places = [n for n, trial in enumerate(trials) if trial.strategy == name]
            strategy, own = self.strategy_for([trials[n] for n in places]), named_under(name, saved)
            weights = _record(own.pop("weights")) if own else self.fresh(len(places))
            strategy.state |= own
            self._batches[name] = _Batch(places, strategy, weights)

    def ask(self, done: int) -> list[Message]:
        messages: list[Message] = []
        grid = self._dispatcher.grid
        for batch in self._batches.values():
            own = list(
                batch.strategy.configure_train(done + 1, batch.weights, ConfigRecord(), grid)
            )
            messages, batch.asked = messages + own, len(own)
        return messages

    def combine(self, done: int, replies: list[Message]) -> list[Message]:
        for batch in self._batches.values():
            own, replies = replies[: batch.asked], replies[batch.asked :]
            batch.weights = batch.strategy.aggregate_train(done + 1, own)[0]
            if "weights" in batch.strategy.state:
                name = type(batch.strategy).__name__
                raise InputError(f"{name} may not use the key 'weights' in its state")
        return []

    def state(self) -> Arrays:
        state: Arrays = {}
        for name, batch in self._batches.items():
            weights = batch.weights["weights"].numpy()
            state |= within(name, batch.strategy.state | {"weights": weights})
        return state

    def result(self) -> list[tuple[np.ndarray, float]]:
        found: dict[int, tuple[np.ndarray, float]] = {}
        for batch in self._batches.values():
            weights, losses = batch.weights["weights"].numpy(), batch.strategy.state["losses"]
            found |= {place: (weights[n], losses[n]) for n, place in enumerate(batch.places)}
        return [found[place] for place in sorted(found)]

    def _strategy(self, name: str, courses: list[Course]) -> MarketStrategy:
        """A linear schedule gives round r of R the rate lr * (R + 1 - r) / R."""
        agreement, training, rounds = self._agreement, self._plan.training, self.rounds
        build = builder(agreement.model, training.strategy, name)
        rule = build(agreement, courses, self._dispatcher.nodes, self._plan.buyer, self._trainable)
        strategy = self._sums.strategy(rule)
        falling = [agreement.sgd.lr * (left / rounds) for left in range(rounds, 0, -1)]
        fixed_after = math.ceil(training.fix_statistics * rounds)
        strategy.schedule = Schedule(falling if training.schedule == "linear" else (), fixed_after)
        return strategy

    def _course(self, trial: Trial) -> Course:
        """Share the trial's samples among the sellers by its mixture, as whole steps of SGD."""
        order = self._plan.order
        used = {name: n for n, name in enumerate(order.sellers) if trial.rows[n]}
        samples = np.maximum(trial.samples_per_round * trial.mixture, order.min_rows)
        steps = np.ceil(samples / self._agreement.sgd.batch_size - 1e-9)
        return Course(
            rows={name: int(trial.rows[n]) for name, n in used.items()},
            steps={name: int(steps[n]) for name, n in used.items()},
            shares={name: float(trial.mixture[n]) for name, n in used.items()},
            seed=trial.seed,
            source=trial.source,
            judged=trial.judged,
        )


def builder(
    model: ModelSettings, chosen: StrategySettings, name: str
) -> Callable[..., MarketStrategy]:
    """It takes the arguments of `MarketStrategy`."""
    if own := get_learner(model).strategy:
        return own
    if chosen.target is not None:
        return own_strategy(chosen.target, chosen.args)
    built_in: dict[str, Callable[..., MarketStrategy]] = {
        "fedavg": FedAvg,
        "fedprox": partial(FedProx, mu=chosen.mu),
        "scaffold": Scaffold,
        "scaffold_m": partial(ScaffoldM, momentum=chosen.momentum, half=chosen.half),
        "fednova": FedNova,
    }
    return built_in[name]


def own_strategy(target: str, args: dict[str, Any]) -> Callable[..., MarketStrategy]:
    found = load_class(MarketStrategy, "strategy._target_", target)  # type: ignore[type-abstract]
    if inspect.isabstract(found):
        raise InputError(f"strategy._target_={target} must define combine(update)")
    try:
        inspect.signature(found).bind("agreement", "courses", "nodes", "buyer", "trainable", **args)
    except (TypeError, ValueError):
        raise InputError(
            f"{target} must accept the arguments of MarketStrategy, and then exactly the keywords "
            "given as +strategy.args.NAME=VALUE"
        ) from None
    return partial(found, **args)


def _record(weights: np.ndarray) -> ArrayRecord:
    return ArrayRecord({"weights": Array(weights)})
