"""Trains many models side by side: one message to each party for each round of them all."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message

from marketplace.events import Event
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import Arrays
from marketplace.selection.trial import Trial
from strategies import MarketStrategy

_ROUND_BYTES = 512 << 20  # of all parties' messages in one round, which the platform holds at once


class Checkpoints(Protocol):
    """Where finished rounds are kept, so that a training can go on after a crash."""

    def get(self, key: str) -> Any: ...
    def arrays(self, key: str) -> Arrays: ...
    def put(
        self, key: str, body: Any, arrays: Arrays | None = None, exchanges: int = 0
    ) -> None: ...
    def transaction(self) -> AbstractContextManager[None]: ...


@dataclass
class _Batch:
    """The trials of one strategy, by their numbers in the wave, and their present weights."""

    numbers: list[int]
    strategy: MarketStrategy
    weights: ArrayRecord


@dataclass(frozen=True)
class BatchedTrainer:
    dispatcher: Dispatcher
    store: Checkpoints
    strategy_for: Callable[[Sequence[Trial]], MarketStrategy]  # for trials that name the same one
    start: np.ndarray  # (size,): all models start alike, which takes noise out of comparing them
    rounds: int
    message_bytes: float

    def train(
        self, key: str, title: str, trials: Sequence[Trial], scored: bool = True
    ) -> list[Trial]:
        """The trials with their losses, and with the buyer's scores or else with their weights.

        Training goes on from the last round stored under `key`. A wave that is too large for one
        message is trained in parts.
        """
        each = self.start.nbytes * (2 if any(t.strategy == "scaffold" for t in trials) else 1)
        limit = min(self.message_bytes, _ROUND_BYTES / len(self.dispatcher.nodes))
        pending = [n for n in range(len(trials)) if self.store.get(f"{key}/{n}") is None]
        parts = math.ceil(len(pending) / max(limit // each, 1))
        for number, part in enumerate(np.array_split(pending, parts) if parts else []):
            label = title if parts == 1 else f"{title}, part {number + 1} of {parts}"
            self._train_part(key, label, {int(n): trials[n] for n in part}, scored)
        return [self._finished(f"{key}/{n}", trial) for n, trial in enumerate(trials)]

    def fresh(self, count: int) -> ArrayRecord:
        return ArrayRecord({"weights": Array(np.tile(self.start, (count, 1)))})

    def _train_part(self, key: str, title: str, trials: dict[int, Trial], scored: bool) -> None:
        checkpoint, rounds = f"{key}/rounds/{min(trials)}-{max(trials)}", self.rounds
        batches = self._restore(checkpoint, trials)
        for done in range(self.store.get(checkpoint) or 0, rounds):
            self.dispatcher.watch(Event(text=title, done=done, total=rounds))
            for batch, replies in self._exchange(batches, "configure_train", done + 1):
                batch.weights = batch.strategy.aggregate_train(done + 1, replies)[0]
            self.store.put(checkpoint, done + 1, _snapshot(batches), exchanges=done + 1)
        if scored:
            for batch, replies in self._exchange(batches, "configure_evaluate", rounds):
                batch.strategy.aggregate_evaluate(rounds, replies)
        with self.store.transaction():
            self.store.put(checkpoint, rounds, exchanges=rounds + scored)
            for batch in batches.values():
                self._keep_results(key, batch, scored)
        self.dispatcher.watch(Event(text=title, done=rounds, total=rounds))

    def _restore(self, checkpoint: str, trials: dict[int, Trial]) -> dict[str, _Batch]:
        saved, batches = self.store.arrays(checkpoint), {}
        for name in dict.fromkeys(trial.strategy for trial in trials.values()):
            numbers = [n for n, trial in trials.items() if trial.strategy == name]
            own = {k.partition("/")[2]: v for k, v in saved.items() if k.startswith(f"{name}/")}
            weights = (
                ArrayRecord({"weights": Array(own.pop("weights"))})
                if own
                else self.fresh(len(numbers))
            )
            batches[name] = _Batch(
                numbers, self.strategy_for([trials[n] for n in numbers]), weights
            )
            batches[name].strategy.state |= own
        return batches

    def _exchange(
        self, batches: dict[str, _Batch], configure: str, server_round: int
    ) -> list[tuple[_Batch, list[Message]]]:
        """Send all strategies' messages in one exchange, and give each strategy its replies."""
        shared = ConfigRecord(), self.dispatcher.grid
        asked = [
            (batch, list(getattr(batch.strategy, configure)(server_round, batch.weights, *shared)))
            for batch in batches.values()
        ]
        replies = iter(self.dispatcher.exchange(m for _, own in asked for m in own))
        return [(batch, [next(replies) for _ in own]) for batch, own in asked]

    def _keep_results(self, key: str, batch: _Batch, scored: bool) -> None:
        weights, losses = batch.weights["weights"].numpy(), batch.strategy.state["losses"]
        for place, number in enumerate(batch.numbers):
            score = batch.strategy.scores[place] if scored else None
            body = {
                "loss": None if np.isnan(losses[place]) else float(losses[place]),
                "score": score.model_dump() if score else None,
            }
            self.store.put(f"{key}/{number}", body, None if scored else {"weights": weights[place]})

    def _finished(self, key: str, trial: Trial) -> Trial:
        body, weights = self.store.get(key), self.store.arrays(key).get("weights")
        if score := body["score"]:
            trial = replace(trial, score=score["value"], error=score["error"])
        return replace(trial, loss=body["loss"], weights=weights)


def _snapshot(batches: dict[str, _Batch]) -> Arrays:
    return {
        f"{name}/{part}": array
        for name, batch in batches.items()
        for part, array in {
            **batch.strategy.state,
            "weights": batch.weights["weights"].numpy(),
        }.items()
    }
