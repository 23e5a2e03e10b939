"""A study held open after its releases, so that an experiment can train what it likes."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from marketplace.config.compose import configure
from marketplace.config.settings import Command
from marketplace.data.folder import with_public_facts
from marketplace.data.simulated import market_folder
from marketplace.errors import InputError
from marketplace.events import ignore
from marketplace.federation.batched import BatchedTrainer
from marketplace.federation.messages import Deliver, Payload
from marketplace.party.worker import Worker
from marketplace.runtime.embedded import EmbeddedGrid, embedded_grid
from marketplace.runtime.launch import launch
from marketplace.runtime.workers import local_specs
from marketplace.seeds import derive
from marketplace.selection.surrogate import Points
from marketplace.selection.trial import Trial
from marketplace.study.distances import Distances, collect_releases
from marketplace.study.handshake import Handshake, handshake
from marketplace.study.order import order_to_run
from marketplace.study.request import StudyRequest
from marketplace.study.result import Result, load_result
from marketplace.study.stage import Federation, connect
from marketplace.study.training import make_trainer, samples_per_round
from strategies.base import read_scores


class Harness:
    """`workers` are the parties themselves, where they run in this process."""

    def __init__(
        self,
        federation: Federation,
        handshake: Handshake,
        distances: Distances,
        workers: Sequence[Worker],
    ) -> None:
        self.federation, self.handshake, self.distances = federation, handshake, distances
        self.settings, self.agreement = handshake.settings, handshake.agreement
        self.market, self.workers, self._waves = distances.market, workers, 0
        self.any_trainer = make_trainer(federation, handshake, self.agreement)

    @property
    def trainer(self) -> BatchedTrainer:
        """The trainer, for an experiment that looks into its strategies."""
        if not isinstance(self.any_trainer, BatchedTrainer):
            raise InputError(f"this experiment does not apply to model={self.settings.model.name}")
        return self.any_trainer

    def points(self, mixtures: np.ndarray, budget: int) -> Points:
        distances = self.distances.landscape.values(mixtures)
        return Points(mixtures, distances, np.full(len(mixtures), float(budget)))

    def trials(self, mixtures: Sequence[np.ndarray] | np.ndarray, budget: int) -> list[Trial]:
        """Purchases from the whole stock, as formal training makes them, on fresh seeds."""
        self._waves += 1
        settings, trials = self.settings, []
        samples = samples_per_round(settings, self.handshake.order, budget)
        for number, mixture in enumerate(mixtures):
            rows = self.market.purchase(mixture, budget)
            seed = derive(settings.seed, "rig", self._waves, number)
            trials.append(
                Trial(rows / budget, rows, settings.strategy.name, samples, seed, "stock")
            )
        return trials

    def train(self, trials: list[Trial]) -> list[Trial]:
        self._waves += 1
        return self.any_trainer.train(f"scored/{self._waves}", "Experiment", trials)

    def scores(
        self, mixtures: Sequence[np.ndarray] | np.ndarray, budget: int, repeats: int = 1
    ) -> np.ndarray:
        """Each mixture's mean score. NaN if a training diverged."""
        finished = self.train(self.trials(np.repeat(mixtures, repeats, axis=0), budget))
        return scores_of(finished).reshape(-1, repeats).mean(axis=1)

    def held_out(self, mixtures: Sequence[np.ndarray], budget: int, repeats: int) -> np.ndarray:
        """As `scores`, but on the half of the buyer's rows that no selector has seen."""
        trials = self.trials(np.repeat(mixtures, repeats, axis=0), budget)
        key = f"held/{self._waves}"
        finished = self.any_trainer.train(key, "Experiment", trials, scored=False)
        weights = np.stack([trial.weights for trial in finished if trial.weights is not None])
        dispatcher, request = self.federation.dispatcher, Deliver(agreement=self.agreement)
        buyer = dispatcher.roster.buyer
        reply = dispatcher.ask({buyer: Payload.of(request, weights=weights)})[buyer]
        scores = read_scores(buyer, reply, len(trials), self.agreement)
        return np.reshape([s.value if s else np.nan for s in scores], (-1, repeats)).mean(axis=1)


def begin(federation: Federation, request: StudyRequest, workers: Sequence[Worker] = ()) -> Harness:
    """The first two stages of `run`."""
    agreed = handshake(federation, request, order_to_run, request.settings.model)
    return Harness(federation, agreed, collect_releases(federation, agreed), workers)


def scores_of(trials: list[Trial]) -> np.ndarray:
    return np.array([trial.score for trial in trials], dtype=float)


@contextmanager
def embedded_request(
    overrides: Sequence[str], **values: Any
) -> Iterator[tuple[StudyRequest, EmbeddedGrid]]:
    """A `run` in a temporary folder, and its parties in this process."""
    settings = configure(overrides, values)
    with ExitStack() as stack:
        out = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fedmarket-")))
        folder = stack.enter_context(market_folder(settings))
        assert folder is not None
        grid = stack.enter_context(embedded_grid(local_specs(settings, folder, out)))
        settings = with_public_facts(settings, folder)
        request = StudyRequest(command="run", settings=settings, out=out).among(grid.members)
        yield request, grid


@contextmanager
def harness(overrides: Sequence[str], **values: Any) -> Iterator[Harness]:
    with (
        embedded_request(overrides, **values) as (request, grid),
        connect(request, grid, ignore) as federation,
    ):
        yield begin(federation, request, list(grid.workers.values()))


def throwaway(command: Command, overrides: Sequence[str], **values: Any) -> Result:
    """A whole study, of which only the result is kept."""
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as out:
        return load_result(launch(command, configure(overrides, values | {"out": out})))


def shares(result: Result) -> np.ndarray:
    assert result.mixture is not None
    return np.array(list(result.mixture.values()))
