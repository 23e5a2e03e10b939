"""The one training loop. Many models train side by side, with one exchange for each round."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from flwr.app import Message

from marketplace.federation.messages import Arrays, Simulation, model_arrays
from marketplace.selection.trial import Trial
from marketplace.study.federation import Federation

_ROUND_BYTES = 512 << 20  # of all parties' messages in one round, which the platform holds at once
_CHECKPOINT_SHARE = 0.1  # of a training's time. A crash loses only the rounds since the last one.


class Algorithm(ABC):
    """The platform's side of training one kind of model. The sellers answer with its local step."""

    rounds: int
    model_bytes: int  # of one model's weights
    message_bytes: int  # that one model adds to a message of a round
    charged = False  # whether a round spends epsilon, so that none may be lost in a crash

    def follow(self, earlier: list[np.ndarray]) -> None:  # noqa: B027
        """Before `init`: each trial's weights of the models before this one, end to end."""

    @abstractmethod
    def init(self, trials: Sequence[Trial], saved: Arrays) -> None:
        """Begin these trainings, or go on from a `state` that was saved."""

    @abstractmethod
    def ask(self, done: int) -> list[Message]:
        """The requests of the round that follows `done` others."""

    @abstractmethod
    def combine(self, done: int, replies: list[Message]) -> list[Message]:
        """Take in the replies. Returns any further requests that the same round needs."""

    @abstractmethod
    def state(self) -> Arrays: ...

    @abstractmethod
    def result(self) -> list[tuple[np.ndarray, float]]:
        """Each trial's weights (size,) and training loss, which is NaN if it diverged."""


@dataclass(frozen=True)
class Models:
    """The models of some trials, as the buyer is sent them."""

    arrays: Callable[[Sequence[int]], Arrays]  # of the trials with these numbers
    bytes_each: int
    losses: list[float | None]  # of each trial's first model, where there is one
    diverged: list[bool]
    simulation: Simulation | None = None  # if the buyer is to make them from `arrays`

    def all(self) -> Arrays:
        return self.arrays(range(len(self.losses)))


def train(
    federation: Federation,
    algorithms: Mapping[str, Algorithm],
    key: str,
    title: str,
    trials: Sequence[Trial],
) -> Models:
    """Train each kind of model on every trial. It goes on from what is stored under `key`."""
    store, keys = federation.store, [f"{key}/{name}" for name in algorithms]

    def weights(model: str, trial: int) -> np.ndarray:
        return store.arrays(f"{model}/{trial}")["weights"]

    for model, (name, algorithm) in zip(keys, algorithms.items(), strict=True):
        pending = [n for n in range(len(trials)) if not store.has(f"{model}/{n}")]
        batches = in_batches(federation, pending, algorithm.message_bytes)
        for number, batch in enumerate(batches, 1):
            label = title if model == keys[0] else f"{title}, {name}"
            label += f", part {number} of {len(batches)}" * (len(batches) > 1)
            if model != keys[0]:
                before = keys[: keys.index(model)]
                algorithm.follow([np.hstack([weights(own, n) for own in before]) for n in batch])
            _run_rounds(federation, algorithm, model, label, {n: trials[n] for n in batch})

    def arrays(numbers: Sequence[int]) -> Arrays:
        stacks = [[weights(model, n) for n in numbers] for model in keys]
        return model_arrays(list(map(np.stack, stacks)))

    losses = [store.get(f"{keys[0]}/{n}")["loss"] for n in range(len(trials))]
    size = sum(algorithm.model_bytes for algorithm in algorithms.values())
    return Models(arrays, size, losses, [loss is None for loss in losses])


def _run_rounds(
    federation: Federation, algorithm: Algorithm, key: str, title: str, trials: dict[int, Trial]
) -> None:
    store, rounds, pause = federation.store, algorithm.rounds, federation.unsaved_seconds
    due = time.monotonic() + pause
    checkpoint = f"{key}/rounds/{min(trials)}-{max(trials)}"
    algorithm.init(list(trials.values()), store.arrays(checkpoint))
    for done in range(store.get(checkpoint) or 0, rounds):
        federation.progress(title, done, rounds)
        if algorithm.charged or (done and time.monotonic() >= due):
            began = time.monotonic()
            store.put(checkpoint, done, algorithm.state(), exchanges=done)
            due = began + max((time.monotonic() - began) / _CHECKPOINT_SHARE, pause)
        requests = algorithm.ask(done)
        while requests:
            requests = algorithm.combine(done, federation.dispatcher.exchange(requests))
    with store.transaction():
        store.put(checkpoint, rounds, exchanges=rounds)
        for number, (weights, loss) in zip(trials, algorithm.result(), strict=True):
            body = {"loss": None if np.isnan(loss) else float(loss)}
            store.put(f"{key}/{number}", body, {"weights": weights})
    federation.progress(title, rounds, rounds)


def in_batches(federation: Federation, numbers: Sequence[int], bytes_each: int) -> list[list[int]]:
    """These trials in as few parts as fit a message each."""
    limit = min(federation.message_bytes, _ROUND_BYTES / len(federation.dispatcher.nodes))
    count = math.ceil(len(numbers) / max(limit // max(bytes_each, 1), 1))
    return [part.tolist() for part in np.array_split(numbers, count)] if count else []


def within(name: object, arrays: Arrays) -> Arrays:
    """These arrays as one part of a state."""
    return {f"{name}/{key}": array for key, array in arrays.items()}


def named_under(name: object, state: Arrays) -> Arrays:
    """Undo `within`."""
    prefix = f"{name}/"
    return {k.removeprefix(prefix): array for k, array in state.items() if k.startswith(prefix)}
