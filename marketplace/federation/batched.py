"""Trains many models side by side: one message to each party for each round of them all."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message

from marketplace.errors import InputError
from marketplace.events import Event
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import Arrays, Score
from marketplace.selection.trial import Trial
from strategies import MarketStrategy, Scaffold
from strategies.masked import Masked

_ROUND_BYTES = 512 << 20  # of all parties' messages in one round, which the platform holds at once
# A checkpoint of more than a megabyte can take as long as a round, so it waits this many seconds,
# and one more for each further part of this size. Writing then takes about a tenth of the time.
_SMALL_CHECKPOINT, _CHECKPOINT_SECONDS, _BYTES_PER_SECOND = 1 << 20, 2.0, 10 << 20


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
        corrected = any(isinstance(self.strategy_for([t]), Scaffold | Masked) for t in trials)
        each = self.start.nbytes * (2 if corrected else 1)
        pending = [n for n in range(len(trials)) if self.store.get(f"{key}/{n}") is None]
        sizes = each, self.message_bytes, len(self.dispatcher.nodes)
        for label, part in split_wave(title, pending, *sizes):
            self._train_part(key, label, {n: trials[n] for n in part}, scored)
        return [finished_trial(self.store, f"{key}/{n}", trial) for n, trial in enumerate(trials)]

    def fresh(self, count: int) -> ArrayRecord:
        return ArrayRecord({"weights": Array(np.tile(self.start, (count, 1)))})

    def _train_part(self, key: str, title: str, trials: dict[int, Trial], scored: bool) -> None:
        checkpoint, rounds = f"{key}/rounds/{min(trials)}-{max(trials)}", self.rounds
        batches, stored = self._restore(checkpoint, trials), time.monotonic()
        for done in range(self.store.get(checkpoint) or 0, rounds):
            self.dispatcher.watch(Event(text=title, done=done, total=rounds))
            for batch, replies in self._exchange(batches, "configure_train", done + 1):
                batch.weights = batch.strategy.aggregate_train(done + 1, replies)[0]
            size = sum(b.weights.count_bytes() + _state_bytes(b.strategy) for b in batches.values())
            due = stored + _CHECKPOINT_SECONDS + size / _BYTES_PER_SECOND
            if size <= _SMALL_CHECKPOINT or time.monotonic() > due:
                self.store.put(checkpoint, done + 1, _snapshot(batches), exchanges=done + 1)
                stored = time.monotonic()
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
            kept = None if scored else weights[place]
            keep_trial(self.store, f"{key}/{number}", losses[place], score, kept)


def split_wave(
    title: str, pending: list[int], each: int, message_bytes: float, parties: int
) -> list[tuple[str, list[int]]]:
    """The title and the trials of each part of a wave, in which one trial takes `each` bytes."""
    limit = min(message_bytes, _ROUND_BYTES / parties)
    parts = math.ceil(len(pending) / max(limit // each, 1))
    return [
        (title if parts == 1 else f"{title}, part {number + 1} of {parts}", part.tolist())
        for number, part in enumerate(np.array_split(pending, parts) if parts else [])
    ]


def keep_trial(
    store: Checkpoints, key: str, loss: float, score: Score | None, weights: np.ndarray | None
) -> None:
    """Store what a training found. A loss of NaN means that it diverged."""
    body = {
        "loss": None if np.isnan(loss) else float(loss),
        "score": score.model_dump() if score else None,
    }
    store.put(key, body, None if weights is None else {"weights": weights})


def finished_trial(store: Checkpoints, key: str, trial: Trial) -> Trial:
    body, weights = store.get(key), store.arrays(key).get("weights")
    if score := body["score"]:
        trial = replace(trial, score=score["value"], error=score["error"])
        if parts := score.get("unblended"):
            unblended = replace(trial, score=parts["purchased"], error=parts["error"])
            trial = replace(trial, own=parts["own"], unblended=unblended)
    return replace(trial, loss=body["loss"], weights=weights)


def _state_bytes(strategy: MarketStrategy) -> int:
    if "weights" in strategy.state:
        raise InputError(f"{type(strategy).__name__} may not use the key 'weights' in its state")
    return sum(np.asarray(array).nbytes for array in strategy.state.values())


def _snapshot(batches: dict[str, _Batch]) -> Arrays:
    return {
        f"{name}/{part}": array
        for name, batch in batches.items()
        for part, array in {
            **batch.strategy.state,
            "weights": batch.weights["weights"].numpy(),
        }.items()
    }
