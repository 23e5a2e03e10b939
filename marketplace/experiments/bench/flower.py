"""A wave of 16 trials on a real SuperLink: as one batch, and by `Strategy.start` for each.

The batch travels as `runtime.exchange` says. The baseline always uses Flower's messages.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from flwr.serverapp import Grid

from marketplace.config.compose import configure
from marketplace.data.simulated import market_folder
from marketplace.events import Watcher, ignore
from marketplace.experiments.bench.heavy_client import spec_file
from marketplace.experiments.bench.speed import compared, timed
from marketplace.experiments.experiment import Experiment, Findings
from marketplace.experiments.harness import Harness, scores_of
from marketplace.runtime.control import Apps
from marketplace.runtime.processes import local_federation
from marketplace.runtime.remote import drive
from marketplace.runtime.workers import local_specs
from marketplace.seeds import generator
from marketplace.study.app import server_app
from marketplace.study.federation import connect
from marketplace.study.request import StudyRequest

_TRIALS = 16


def exchanging(request: StudyRequest, exchange: str) -> StudyRequest:
    """The same request with another `runtime.exchange`."""
    runtime = request.settings.runtime.model_copy(update={"exchange": exchange})
    settings = request.settings.model_copy(update={"runtime": runtime})
    return request.model_copy(update={"settings": settings})


def _measure(request: StudyRequest, grid: Grid, watch: Watcher) -> None:
    """The first run times the wave. The second times its first trial alone."""
    with connect(request, grid, watch) as federation:
        bench, path = Harness(federation, request), request.out / "times.json"
        trials = bench.trials(generator("wave").dirichlet(np.full(3, 3.0), _TRIALS), 3000)
        averaging, rounds = bench.averaging, bench.averaging.rounds
        if not path.exists():
            finished, seconds = timed(lambda: bench.train(trials))
            path.write_text(json.dumps([seconds, scores_of(finished)[0]]))
            return
        strategy = averaging.strategy_for(trials[:1])
        result, seconds = timed(lambda: strategy.start(grid, averaging.fresh(1), rounds))
        score = np.ravel(result.evaluate_metrics_clientapp[rounds]["score"])[0]
        path.write_text(json.dumps([*json.loads(path.read_bytes()), seconds, score]))


app = server_app(_measure)


def flower(experiment: Experiment) -> Findings:
    own = ["market=skew", "market.dataset=fashion", "training.rounds=3", "training.epochs=2"]
    own += ["training.batch_size=32", "training.lr=0.05"]
    settings = configure(experiment.overrides(*own))
    with (
        tempfile.TemporaryDirectory(prefix="fedmarket-") as name,
        market_folder(settings) as market,
    ):
        assert market is not None
        out = Path(name)
        specs = local_specs(settings, market, out)
        with local_federation(specs, out / "logs") as local:
            for spec, socket in zip(specs, local.sockets, strict=True):
                spec_file(socket).write_text(spec.model_dump_json())
            request = StudyRequest(command="run", settings=settings, out=out).among(local.members)
            heavy = "marketplace.experiments.bench.heavy_client:app"
            for asked, client in ((request, Apps.client), (exchanging(request, "messages"), heavy)):
                apps = Apps(f"{__name__}:app", client)
                drive(asked, local.kit, local.link, ignore, local.supervisor.tend, apps)
        ours, score, one, same = json.loads((out / "times.json").read_bytes())
    work = (
        f"{_TRIALS} trials of {settings.training.rounds} rounds by {settings.runtime.exchange} "
        f"(baseline: one by messages, times {_TRIALS})"
    )
    agreement = f"scores {score:.3f} and {same:.3f}"
    return Findings([compared(work, ours, _TRIALS * one, agreement, abs(score - same) < 0.005)])
