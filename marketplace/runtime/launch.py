"""Starts a study in its folder, on the runtime that its settings name."""

from pathlib import Path

from marketplace.config.settings import Command, ReadOptions, Settings
from marketplace.data.simulated import market_folder
from marketplace.errors import InputError
from marketplace.events import Watcher, ignore
from marketplace.learning.metrics import get_metric
from marketplace.privacy.releases import get_release
from marketplace.runtime.folder import claimed, find_folder, resumed, settled
from marketplace.runtime.workers import WorkerSpec, collect_finished, local_specs
from marketplace.study.request import StudyRequest


def launch(command: Command, typed: Settings, watch: Watcher = ignore) -> Path:
    """Run or resume the study, and return its folder."""
    check_choices(typed)
    folder = find_folder(command, typed)
    out = folder.absolute()
    began = resumed(out, command, typed)
    with market_folder(began or typed) as market:
        place = market or (typed.runtime.kit or Path()) / "config"  # of a remote study's prices
        settings = settled(out, began, typed, place)
        request = StudyRequest(command=command, settings=settings, out=out)
        _RUNTIMES[settings.runtime.name](request, place, watch)
    return folder


def check_choices(settings: Settings) -> None:
    """Find the mistakes that need no data."""
    get_release(settings.release).check_data(settings.data)
    if settings.metric is not None:
        get_metric(settings.metric)
    if settings.runtime.name == "remote" and settings.data.reading() != ReadOptions():
        raise InputError(
            "with runtime=remote each party decides how its file is read; "
            "set that under 'reading' in its policy.yaml, not under data"
        )


def _local_parties(request: StudyRequest, market: Path) -> tuple[StudyRequest, list[WorkerSpec]]:
    """An excluded seller gets no worker, so its data is not even read."""
    specs = local_specs(request.settings, market, request.out)
    request = request.excluding(specs)
    return request, [spec for spec in specs if spec.name not in request.excluded]


def _embedded(request: StudyRequest, market: Path, watch: Watcher) -> None:
    from marketplace.runtime.embedded import embedded_grid
    from marketplace.study.pipeline import conduct

    request, specs = _local_parties(request, market)
    with claimed(request), embedded_grid(specs) as grid:
        conduct(request.among(grid.members), grid, watch)
        collect_finished(specs, request.out)


def _processes(request: StudyRequest, market: Path, watch: Watcher) -> None:
    from marketplace.runtime.processes import local_federation
    from marketplace.runtime.remote import drive

    request, specs = _local_parties(request, market)
    with claimed(request), local_federation(specs, request.out / "logs") as local:
        drive(request.among(local.members), local.kit, local.link, watch, local.supervisor.tend)
        collect_finished(specs, request.out)


def _remote(request: StudyRequest, market: Path, watch: Watcher) -> None:
    from marketplace.runtime.kits import Kit
    from marketplace.runtime.remote import drive
    from marketplace.runtime.services import default_link

    runtime = request.settings.runtime
    kit = Kit(runtime.kit or Path())
    link, request = default_link(kit), request.among(kit.roster().members)
    with claimed(request):
        drive(request, kit, runtime.link or link, watch)


_RUNTIMES = {"embedded": _embedded, "processes": _processes, "remote": _remote}
