"""What streams save on a real SuperLink, and what a real federation still costs."""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flwr.serverapp import Grid

from marketplace.config.compose import configure
from marketplace.config.settings import Settings
from marketplace.data.folder import with_public_facts
from marketplace.data.simulated import market_folder
from marketplace.errors import MarketError
from marketplace.events import Event, Watcher
from marketplace.experiments.bench import distant_client
from marketplace.experiments.bench.flower import exchanging
from marketplace.experiments.bench.speed import timed
from marketplace.experiments.experiment import Experiment, Findings, Row
from marketplace.federation.messages import Hello, Payload
from marketplace.runtime.control import Apps
from marketplace.runtime.launch import launch
from marketplace.runtime.processes import local_federation
from marketplace.runtime.remote import drive
from marketplace.runtime.workers import local_specs
from marketplace.study.app import server_app
from marketplace.study.federation import connect
from marketplace.study.request import StudyRequest
from marketplace.study.result import load_result

_REPEATS = {"stream": 200, "messages": 3}
_FASTER, _SLOWER, _START = 50, 1.5, 60  # the bars: times, times and seconds
_ANSWER = {"rows", "predicted", "achieved", "history", "exchanges"}
_STUDY = "market=skew", "market.dataset=fashion", "budget=5000"  # what whole runs are timed on


def _greet(request: StudyRequest, grid: Grid, watch: Watcher) -> None:
    """Times a study's first exchange with all parties, again and again."""
    settings, seconds = request.settings, []
    hello = Hello(study="0", release=settings.release, encoder=None, model=None)
    with connect(request, grid, watch) as federation:
        dispatcher = federation.dispatcher
        requests = dict.fromkeys(dispatcher.nodes, Payload.of(hello))
        for _ in range(1 + _REPEATS[settings.runtime.exchange]):
            seconds.append(timed(lambda: dispatcher.ask(requests))[1])
    (request.out / "times.json").write_text(json.dumps(seconds[1:]))  # The first opens the streams.


app = server_app(_greet)


class _Stopwatch:
    """Watches a study, for the moment at which every party has answered for the first time."""

    def __init__(self) -> None:
        self.began, self.start = time.perf_counter(), 0.0

    def __call__(self, event: Event) -> None:
        if event.text.startswith("Note: "):
            raise MarketError(f"the streams cannot be measured. {event.text}")
        if not self.start and 0 < event.done < event.total:
            self.start = time.perf_counter() - self.began


@dataclass(frozen=True)
class _Timing:
    seconds: float
    start: float
    answer: dict[str, Any]


@contextmanager
def _federation(settings: Settings) -> Iterator[tuple[StudyRequest, Callable[..., None]]]:
    """A request, and a function that runs it with a watcher and apps of one's choice."""
    with market_folder(settings) as market:
        assert market is not None and settings.out is not None
        out = settings.out
        with local_federation(local_specs(settings, market, out), out / "logs") as local:

            def run(request: StudyRequest, watch: Watcher, apps: Apps) -> None:
                drive(request, local.kit, local.link, watch, local.supervisor.tend, apps)

            known = with_public_facts(settings, market)
            yield StudyRequest(command="run", settings=known, out=out).among(local.members), run


def _exchange(settings: Settings) -> Row:
    medians = {}
    with _federation(settings) as (request, run):
        for exchange in _REPEATS:
            run(exchanging(request, exchange), _Stopwatch(), Apps(f"{__name__}:app"))
            seconds = json.loads((request.out / "times.json").read_bytes())
            medians[exchange] = statistics.median(seconds)
    ours, baseline = medians["stream"], medians["messages"]
    return {
        "work": f"one small exchange with {len(request.members)} nodes",
        "against": "messages",
        "ours (s)": f"{ours:.3g}",
        "baseline (s)": f"{baseline:.3g}",
        "ratio": f"{baseline / ours:.0f} times faster",
        "bar": f"{_FASTER} times: {'met' if baseline >= _FASTER * ours else 'missed'}",
        "answer": "",
    }


def _launched(settings: Settings, watch: Watcher) -> None:
    launch("run", settings, watch)


def _delayed(settings: Settings, watch: Watcher) -> None:
    with _federation(settings) as (request, run):
        run(request, watch, Apps(client=f"{distant_client.__name__}:app"))


def _study(run: Callable[[Settings, Watcher], None], settings: Settings) -> _Timing:
    assert settings.out is not None
    watch = _Stopwatch()
    _, seconds = timed(lambda: run(settings, watch))
    print(f"  {seconds:.1f} s, of which {watch.start:.1f} s to start", file=sys.stderr)
    return _Timing(seconds, watch.start, load_result(settings.out).model_dump(include=_ANSWER))


def _against_embedded(work: str, ours: _Timing, baseline: _Timing, barred: bool) -> Row:
    if ours.answer != baseline.answer:
        raise MarketError(f"{work}: the answer differs from the embedded one")
    allowed = _SLOWER * baseline.seconds + _START
    verdict = f"{allowed:.0f} s: {'met' if ours.seconds <= allowed else 'missed'}"
    rest = (ours.seconds - ours.start) / (baseline.seconds - baseline.start)
    return {
        "work": f"{work}, {ours.answer['exchanges']} exchanges",
        "against": "embedded",
        "ours (s)": f"{ours.seconds:.1f}",
        "baseline (s)": f"{baseline.seconds:.1f}",
        "ratio": f"{ours.start:.0f} s to start, then {rest:.2f} times as long",
        "bar": verdict if barred else "",
        "answer": "the same",
    }


def stream(experiment: Experiment) -> Findings:
    cases, table = experiment.only(["exchange", "study", "delay"]), []
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as scratch:

        def settings(name: str, runtime: str = "processes") -> Settings:
            print(f"Measuring: {name}", file=sys.stderr)
            overrides = experiment.overrides(*_STUDY, f"runtime={runtime}")
            return configure(overrides, {"out": str(Path(scratch, name))})

        if "exchange" in cases:
            table.append(_exchange(settings("exchange")))
        if {"study", "delay"} & set(cases):
            embedded = _study(_launched, settings("embedded", "embedded"))
        if "study" in cases:
            ours = _study(_launched, settings("study"))
            table.append(_against_embedded("the study in processes", ours, embedded, True))
        if "delay" in cases:
            ours, work = _study(_delayed, settings("delay")), "the study with {:.0f} ms of delay"
            work = work.format(1000 * distant_client.DELAY)
            table.append(_against_embedded(work, ours, embedded, False))
    return Findings(table)
