"""An embedded study held open after its releases, so that experiments can train what they like."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from marketplace.config.compose import configure
from marketplace.config.settings import Command, Settings
from marketplace.data.folder import with_public_facts
from marketplace.data.simulated import market_folder
from marketplace.events import ignore
from marketplace.federation.batched import Entry, Finished
from marketplace.federation.messages import Deliver, Payload
from marketplace.party.worker import Worker
from marketplace.runtime.embedded import embedded_grid
from marketplace.runtime.launch import launch
from marketplace.runtime.workers import local_specs
from marketplace.seeds import derive
from marketplace.selection.surrogate import Points
from marketplace.study.pipeline import Study
from marketplace.study.request import StudyRequest
from marketplace.study.result import Result
from marketplace.study.store import STORE_FILE, Store
from strategies.base import read_scores


class Harness:
    def __init__(self, study: Study, workers: Sequence[Worker] = ()) -> None:
        self.study, self.market, self.workers = study, study.market, workers
        self._waves = 0

    def points(self, mixtures: np.ndarray, budget: int) -> Points:
        distances = self.study.intake.landscape.values(mixtures)
        return Points(mixtures, distances, np.full(len(mixtures), float(budget)))

    def entries(
        self, mixtures: Sequence[np.ndarray] | np.ndarray, budget: int, strategy: str | None = None
    ) -> list[Entry]:
        """Purchases from the whole stock, as formal training makes them, on fresh seeds."""
        self._waves += 1
        study, entries = self.study, []
        for number, mixture in enumerate(mixtures):
            rows = self.market.purchase(mixture, budget)
            seed = derive(study.settings.seed, "rig", self._waves, number)
            effort = study.brief.effort(budget)
            course = study.lockstep.course(rows, rows / budget, effort, seed, "stock")
            entries.append(Entry(course, strategy or study.settings.strategy.name))
        return entries

    def train(self, entries: list[Entry]) -> list[Finished]:
        self._waves += 1
        return self.study.lockstep.train(f"harness/{self._waves}", "Experiment", entries)

    def scores(
        self, mixtures: Sequence[np.ndarray] | np.ndarray, budget: int, repeats: int = 1
    ) -> np.ndarray:
        """Each mixture's mean score. NaN if a training diverged."""
        finished = self.train(self.entries(np.repeat(mixtures, repeats, axis=0), budget))
        return scores_of(finished).reshape(-1, repeats).mean(axis=1)

    def held_out(self, mixtures: Sequence[np.ndarray], budget: int, repeats: int) -> np.ndarray:
        """As `scores`, but on the half of the buyer's rows that no selector has seen."""
        entries, study = self.entries(np.repeat(mixtures, repeats, axis=0), budget), self.study
        finished = study.lockstep.train(f"held/{self._waves}", "Experiment", entries, scored=False)
        weights = np.stack([done.weights for done in finished if done.weights is not None])
        agreement, buyer = study.intake.agreement, study.dispatcher.roster.buyer
        reply = study.dispatcher.ask(
            {buyer: Payload.of(Deliver(agreement=agreement), weights=weights)}
        )
        scores = read_scores(buyer, reply[buyer], len(entries), agreement)
        return (
            np.array([s.value if s else np.nan for s in scores]).reshape(-1, repeats).mean(axis=1)
        )


def scores_of(finished: list[Finished]) -> np.ndarray:
    return np.array([done.score.value if done.score else np.nan for done in finished])


@contextmanager
def harness(overrides: Sequence[str], **values: Any) -> Iterator[Harness]:
    settings = configure(Settings, overrides, values)
    with ExitStack() as stack:
        out = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fedmarket-")))
        folder = stack.enter_context(market_folder(settings))
        assert folder is not None
        grid = stack.enter_context(embedded_grid(local_specs(settings, folder, out)))
        store = stack.enter_context(closing(Store(out / STORE_FILE)))
        settings = with_public_facts(settings, folder)
        commission = StudyRequest(command="run", settings=settings, out=out, members=grid.members)
        yield Harness(Study(commission, grid, ignore, store), list(grid.workers.values()))


def throwaway(command: Command, overrides: Sequence[str], **values: Any) -> Result:
    """A whole study, of which only the result is kept."""
    settings = configure(Settings, overrides, values)
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as out, market_folder(settings) as folder:
        return launch(command, settings, folder, Path(out), ignore)


def shares(result: Result) -> np.ndarray:
    assert result.mixture is not None
    return np.array(list(result.mixture.values()))
