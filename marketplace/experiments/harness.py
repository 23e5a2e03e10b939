"""A study held open after its releases, so that an experiment can train what it likes."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from marketplace.config.compose import configure
from marketplace.config.settings import Command
from marketplace.data.folder import with_public_facts
from marketplace.data.simulated import market_folder
from marketplace.errors import InputError
from marketplace.events import ignore
from marketplace.federation.messages import Evaluate, Finish, Finished, Score, model_arrays
from marketplace.federation.replies import read_body
from marketplace.party.worker import Worker
from marketplace.runtime.embedded import EmbeddedGrid, embedded_grid
from marketplace.runtime.launch import launch
from marketplace.runtime.workers import local_specs
from marketplace.seeds import derive
from marketplace.selection.surrogate import Points
from marketplace.selection.trial import Trial
from marketplace.study.federation import Federation, connect
from marketplace.study.handshake import handshake, measure_distances
from marketplace.study.regime import regime_of
from marketplace.study.request import StudyRequest
from marketplace.study.result import Result, load_result
from marketplace.study.training.averaging import Averaging
from marketplace.study.training.sums import sums_for
from marketplace.study.trials import scored
from strategies.base import read_scores


class Harness:
    """`workers` are the parties themselves, where they run in this process."""

    def __init__(
        self, federation: Federation, request: StudyRequest, workers: Sequence[Worker] = ()
    ) -> None:
        self.federation, self.settings, self.workers = federation, request.settings, workers
        self.plan = handshake(request, federation)
        self.distances = measure_distances(self.plan, federation)
        self.agreement, self.market = self.plan.agreement, self.distances.market
        self._regime, self._waves, self._keys = regime_of(self.plan.protection), 0, count()

    @cached_property
    def averaging(self) -> Averaging:
        """The algorithm, for an experiment that looks into its strategies."""
        first, sums = self.agreement.parts[0], sums_for(self.plan)
        found = self._regime.algorithm(self.plan, self.federation, first, sums)
        if not isinstance(found, Averaging):
            raise InputError(f"this experiment does not apply to model={self.agreement.model.name}")
        return found

    def points(self, mixtures: np.ndarray, budget: int) -> Points:
        distances = self.distances.landscape.values(mixtures)
        return Points(mixtures, distances, np.full(len(mixtures), float(budget)))

    def trials(self, mixtures: Sequence[np.ndarray] | np.ndarray, budget: int) -> list[Trial]:
        """Purchases from the whole stock, as formal training makes them, on fresh seeds."""
        self._waves += 1
        strategy, trials = self.plan.training.names[0], []
        samples = self.plan.samples_per_round(budget)
        for number, mixture in enumerate(mixtures):
            rows = self.market.purchase(mixture, budget)
            seed = derive(self.plan.seed, "rig", self._waves, number)
            trials.append(Trial(rows / budget, rows, strategy, samples, seed, "stock"))
        return trials

    def train(self, trials: list[Trial]) -> list[Trial]:
        self._waves += 1
        return scored(self.plan, self.federation, self._key(), "Experiment", trials)

    def weights(self, trials: list[Trial]) -> np.ndarray:
        """Those (trials, size) of the first model, which the buyer is not shown."""
        key = self._key()
        models = self._regime.train(self.plan, self.federation, key, "Experiment", trials).all()
        self.federation.store.drop_arrays(key)
        return models["weights"]

    def scores(
        self, mixtures: Sequence[np.ndarray] | np.ndarray, budget: int, repeats: int = 1
    ) -> np.ndarray:
        """Each mixture's mean score. NaN if a training diverged."""
        finished = self.train(self.trials(np.repeat(mixtures, repeats, axis=0), budget))
        return scores_of(finished).reshape(-1, repeats).mean(axis=1)

    def held_out(self, mixtures: Sequence[np.ndarray], budget: int, repeats: int) -> np.ndarray:
        """As `scores`, but on the half of the buyer's rows that no selector has seen."""
        trials = self.trials(np.repeat(mixtures, repeats, axis=0), budget)
        return self.judged(self.weights(trials), held_out=True).reshape(-1, repeats).mean(axis=1)

    def judged(self, weights: np.ndarray, held_out: bool) -> np.ndarray:
        """The buyer's score of each of these models (n, size), on either half of its rows."""
        ask, agreement, buyer = self.federation.ask_buyer, self.agreement, self.plan.buyer
        scores: list[Score | None]
        if held_out:
            replies = [ask(Finish(agreement=agreement), model_arrays([w[None]])) for w in weights]
            scores = [read_body(buyer, reply, Finished).achieved for reply in replies]
        else:
            reply = ask(Evaluate(agreement=agreement), model_arrays([weights]))
            scores = read_scores(buyer, reply, len(weights), agreement)
        return np.array([score.value if score else np.nan for score in scores])

    def _key(self) -> str:
        """A federation may serve one experiment several times."""
        keys = (f"experiment/{number}" for number in self._keys)
        return next(key for key in keys if not self.federation.store.has_begun(key))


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
        yield Harness(federation, request, list(grid.workers.values()))


def throwaway(command: Command, overrides: Sequence[str], **values: Any) -> Result:
    """A whole study, of which only the result is kept."""
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as out:
        return load_result(launch(command, configure(overrides, values | {"out": out})))


def shares(result: Result) -> np.ndarray:
    assert result.mixture is not None
    return np.array(list(result.mixture.values()))
