"""Trains many models side by side: one message to each party for each round of them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message

from marketplace.config.settings import Settings
from marketplace.events import Event
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import Agreement, Arrays, Score, Source
from marketplace.learning.network import Network
from marketplace.seeds import derive
from marketplace.study.store import Store
from strategies import Course, FedAvg, FedNova, FedProx, MarketStrategy, Scaffold

_ROUND_BYTES = 512 << 20  # of all parties' messages in one round, which the platform holds at once


@dataclass(frozen=True)
class Entry:
    """One model to train."""

    course: Course
    strategy: str


@dataclass(frozen=True)
class Finished:
    """`loss` is None if the training diverged. Weights are kept only where they are not scored."""

    loss: float | None
    score: Score | None = None
    weights: np.ndarray | None = None


class BatchedTrainer:
    def __init__(
        self,
        settings: Settings,
        agreement: Agreement,
        dispatcher: Dispatcher,
        store: Store,
        min_rows: np.ndarray,
    ) -> None:
        self.settings, self.agreement, self.dispatcher, self.store = (
            settings,
            agreement,
            dispatcher,
            store,
        )
        self._min_rows = min_rows
        # All models start alike, which takes one source of noise out of their comparison.
        self.network = Network(agreement.model, agreement.layout, derive(settings.seed, "start"))
        self.start = self.network.weights()

    def fresh(self, count: int) -> ArrayRecord:
        return ArrayRecord({"weights": Array(np.tile(self.start, (count, 1)))})

    def course(
        self,
        rows: np.ndarray,
        mixture: np.ndarray,
        effort: float,
        seed: int,
        source: Source = "pilot",
    ) -> Course:
        """Share `effort` rows a round among the sellers, by the mixture."""
        used = {name: n for n, name in enumerate(self.dispatcher.roster.sellers) if rows[n]}
        steps = np.ceil(
            np.maximum(effort * mixture, self._min_rows) / self.agreement.sgd.batch_size - 1e-9
        )
        return Course(
            rows={name: int(rows[n]) for name, n in used.items()},
            steps={name: int(steps[n]) for name, n in used.items()},
            shares={name: float(mixture[n]) for name, n in used.items()},
            seed=seed,
            source=source,
        )

    def strategy(self, name: str, courses: Sequence[Course]) -> MarketStrategy:
        dispatcher = self.dispatcher
        shared = (
            self.agreement,
            courses,
            dispatcher.nodes,
            dispatcher.roster.buyer,
            self.network.trainable,
        )
        if name == "fedprox":
            return FedProx(*shared, mu=self.settings.strategy.mu)
        kinds: dict[str, type[FedAvg | FedNova]]
        kinds = {"fedavg": FedAvg, "scaffold": Scaffold, "fednova": FedNova}
        return kinds[name](*shared)

    def train(
        self, key: str, stage: str, entries: Sequence[Entry], scored: bool = True
    ) -> list[Finished]:
        """Continue from the last stored round. A wave too large for a message goes in parts."""
        each = self.start.nbytes * (2 if any(e.strategy == "scaffold" for e in entries) else 1)
        limit = min(
            self.settings.runtime.message_mb * 2**20, _ROUND_BYTES / len(self.dispatcher.nodes)
        )
        pending = [n for n in range(len(entries)) if self.store.get(f"{key}/{n}") is None]
        parts = math.ceil(len(pending) / max(limit // each, 1))
        for number, part in enumerate(np.array_split(pending, parts) if parts else []):
            label = stage if parts == 1 else f"{stage}, part {number + 1} of {parts}"
            self._run(key, label, {int(n): entries[n] for n in part}, scored)
        return [self._finished(f"{key}/{n}") for n in range(len(entries))]

    def _finished(self, key: str) -> Finished:
        body = self.store.get(key)
        score = body["score"] and Score.model_validate(body["score"])
        return Finished(body["loss"], score, self.store.arrays(key).get("weights"))

    def _run(self, key: str, stage: str, entries: dict[int, Entry], scored: bool) -> None:
        members: dict[str, list[int]] = {}
        for number, entry in entries.items():
            members.setdefault(entry.strategy, []).append(number)
        teams = {
            n: self.strategy(n, [entries[m].course for m in own]) for n, own in members.items()
        }
        checkpoint = f"{key}/rounds/{min(entries)}-{max(entries)}"
        done, saved = self.store.get(checkpoint) or 0, self.store.arrays(checkpoint)
        models = {}
        for name, team in teams.items():
            own = {k.partition("/")[2]: v for k, v in saved.items() if k.startswith(f"{name}/")}
            models[name] = (
                ArrayRecord({"weights": Array(own.pop("weights"))})
                if own
                else self.fresh(len(team.courses))
            )
            team.state |= own
        rounds = self.settings.training.rounds
        for number in range(done + 1, rounds + 1):
            self.dispatcher.watch(Event(text=stage, done=number - 1, total=rounds))
            for name, replies in self._exchange(teams, models, number, "configure_train").items():
                models[name] = teams[name].aggregate_train(number, replies)[0]
            self.store.put(checkpoint, number, _snapshot(teams, models), exchanges=number)
        if scored:
            for name, replies in self._exchange(teams, models, 0, "configure_evaluate").items():
                teams[name].aggregate_evaluate(rounds, replies)
        with self.store.transaction():
            self.store.put(checkpoint, rounds, exchanges=rounds + scored)
            for name, team in teams.items():
                weights = models[name]["weights"].numpy()
                for place, number in enumerate(members[name]):
                    loss, score = team.state["losses"][place], scored and team.scores[place]
                    body = {
                        "loss": None if np.isnan(loss) else float(loss),
                        "score": score.model_dump() if score else None,
                    }
                    kept = None if scored else {"weights": weights[place]}
                    self.store.put(f"{key}/{number}", body, kept)
        self.dispatcher.watch(Event(text=stage, done=rounds, total=rounds))

    def _exchange(
        self,
        teams: dict[str, MarketStrategy],
        models: dict[str, ArrayRecord],
        number: int,
        configure: str,
    ) -> dict[str, list[Message]]:
        """All strategies' messages in one exchange, and the replies by strategy."""
        asked = {
            name: getattr(team, configure)(
                number, models[name], ConfigRecord(), self.dispatcher.grid
            )
            for name, team in teams.items()
        }
        replies = iter(self.dispatcher.exchange(m for own in asked.values() for m in own))
        return {name: [next(replies) for _ in own] for name, own in asked.items()}


def _snapshot(teams: dict[str, MarketStrategy], models: dict[str, ArrayRecord]) -> Arrays:
    return {
        f"{name}/{part}": array
        for name, team in teams.items()
        for part, array in {**team.state, "weights": models[name]["weights"].numpy()}.items()
    }
