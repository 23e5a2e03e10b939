"""A buyer that pays nothing: it keeps what five quotes send it, and blends that with its rows."""

from collections import defaultdict
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np

from buyer_client import Buyer
from marketplace.config.settings import Settings
from marketplace.data.dataset import Dataset
from marketplace.data.encoder import model_inputs
from marketplace.data.folder import sole_data
from marketplace.data.reader import read
from marketplace.events import Event, Watcher
from marketplace.experiments.bench import rivals
from marketplace.federation.messages import Agreement, Arrays, Assess, Evaluate, Payload
from marketplace.federation.requests import Request
from marketplace.learning.blend.model import Estimates
from marketplace.runtime.embedded import EmbeddedGrid
from marketplace.runtime.launch import launch_in
from marketplace.runtime.workers import local_specs
from marketplace.study.pipeline import conduct
from marketplace.study.request import Instruction, StudyRequest

_QUOTES = 5
_Kept = list[tuple[Evaluate | Assess, Arrays]]


class _Keeper(Buyer):
    kept: _Kept

    def serve(self, request: Request, arrays: Arrays) -> Payload:
        if isinstance(request, Evaluate | Assess):
            self.kept.append((request, arrays))
        return super().serve(request, arrays)

    def estimates(self, data: Dataset, rows: np.ndarray) -> Estimates:
        """The mean of each kind of model, of the trials' and of the rehearsals'."""
        found = defaultdict[str, list[np.ndarray]](list)
        for request, arrays in self.kept:
            x = model_inputs(data, rows, request.agreement.layout, missing=True)
            for purchase in self.purchases(_without_noise(request), arrays)(x):
                for name, own in purchase.items():
                    found[f"{name} of {request.kind}"].append(own)
        return {name: np.mean(own, axis=0) for name, own in found.items()}

    def score(self, agreement: Agreement, unseen: Dataset) -> float:
        assert unseen.labels is not None
        own, every = self.own_rows(agreement), np.arange(unseen.rows)
        blend = own.finish(*[self.estimates(self.data, own.positions)] * 2)
        layout = own.examples.layout
        x = model_inputs(unseen, every, layout, missing=True)
        outputs = blend.outputs(x, self.estimates(unseen, every), own.task) + blend.offsets
        y = unseen.labels.under(layout)
        return rivals.score_of(agreement.metric, y, layout.target_scale, outputs)


class _EnoughError(Exception):
    pass


def _until_sent(event: Event) -> None:
    """The rehearsal is the last thing that a quote sends the buyer."""
    if event.text == "Verdict" and event.done:
        raise _EnoughError


def _without_noise(request: Evaluate | Assess) -> Evaluate | Assess:
    """A buyer that holds statistics need not add the noise that a purchase would have."""
    if (asked := request.simulation) is None:
        return request
    most = {"people": [np.max(asked.people, axis=0).tolist()], "noises": [1e-9], "seeds": [0]}
    return request.model_copy(update={"simulation": asked.model_copy(update=most)})


def kept_score(settings: Settings, scratch: Path, unseen: Path) -> float:
    """Each quote has another seed and another lot, and asks a noisy seller a new question."""
    kept: _Kept = []
    scores: list[float] = []

    def embedded(request: StudyRequest, market: Path, watch: Watcher) -> None:
        specs = local_specs(request.settings, market, request.out)
        [own] = [spec for spec in specs if spec.role == "buyer"]
        request.out.mkdir(parents=True)
        with ExitStack() as stack:
            keeper = _Keeper(own.name, sole_data(own.data), own.policy, own.state)
            keeper.kept = kept
            workers = [keeper, *(spec.open() for spec in specs if spec != own)]
            grid = EmbeddedGrid([stack.enter_context(closing(worker)) for worker in workers])
            with suppress(_EnoughError):
                conduct(request.among(grid.members), grid, watch)
            if request.settings.seed == _QUOTES - 1:
                scores.append(keeper.score(kept[-1][0].agreement, read(unseen, keeper.reading)))

    runtime = settings.runtime.model_copy(update={"state": scratch / "state"})
    for seed in range(_QUOTES):
        asked = {"seed": seed, "fresh_pilot": True, "runtime": runtime}
        asked |= {"pilot": 50_000 + seed} if settings.privacy.epsilon else {}
        task = Instruction(command="run", step="quote")
        launch_in(
            scratch / str(seed), task, settings.model_copy(update=asked), _until_sent, embedded
        )
    return scores[0]
