"""Starts a study in its folder, on the runtime that its settings name."""

import logging
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from marketplace.config import identity
from marketplace.config.compose import configure
from marketplace.config.reading import ReadOptions
from marketplace.config.settings import Command, Settings
from marketplace.data.simulated import market_folder
from marketplace.errors import InputError, MarketError, OtherStudyError
from marketplace.events import Watcher, ignore
from marketplace.files import read_record, write_whole
from marketplace.learning.metrics import get_metric
from marketplace.runtime.folder import (
    as_typed,
    check_resumable,
    claimed,
    effective_settings,
    find_folders,
    is_bought,
    quoted_place,
    seen_revision,
    stored_settings,
)
from marketplace.runtime.host import hosts_for
from marketplace.runtime.workers import WorkerSpec, collect_finished, local_specs
from marketplace.study.regime import regime_of
from marketplace.study.request import Instruction, Step, StudyRequest
from marketplace.study.result import CATALOG_FILE, Catalog

Runtime = Callable[[StudyRequest, Path, Watcher], None]


def launch(command: Command, typed: Settings, watch: Watcher = ignore, step: Step = "buy") -> Path:
    """Run or resume the study, and return its folder."""
    check_choices(typed)
    folders, reason = find_folders(command, typed), ""
    for folder in folders:
        if reason and folder == folders[-1]:
            logging.getLogger("fedmarket").warning(
                "This is a new study, in %s. %s stays as it is: %s.", folder, folders[0], reason
            )
        try:
            check_resumable(folder, command, typed)  # Only then is a result.json there ours.
            task = Instruction(command=command, step=step, revision=seen_revision(folder))
            launch_in(folder.absolute(), task, typed, watch)
        except OtherStudyError as error:
            if folder == folders[-1]:
                raise InputError(
                    f"{error}; restore that to resume it, or choose another out="
                ) from None
            reason = reason or str(error)
        else:
            break
    return folder


def accept(out: Path, offer: int | None, moved: Sequence[str], watch: Watcher = ignore) -> None:
    """Buy the quote in `out`. The overrides in `moved` say where its parties now are."""
    command, place = quoted_place(out)
    keys = {override.partition("=")[0] for override in moved}
    if others := sorted(keys - {"runtime", *place}):
        raise InputError(f"accept keeps the quote's settings, so '{others[0]}' cannot be given")
    runtime = [] if "runtime" in keys else [f"runtime={place['runtime.name']}"]
    kept = {k: v for k, v in place.items() if v is not None and k not in {*keys, "runtime.name"}}
    typed = as_typed(out, configure([*runtime, *moved], kept))
    task = Instruction(command=command, step="accept", offer=offer, revision=seen_revision(out))
    try:
        launch_in(out.absolute(), task, typed, watch)
    except OtherStudyError as error:
        raise InputError(f"{error}, so the quote no longer holds; ask for a new one") from None


def catalog(settings: Settings, watch: Watcher = ignore) -> Catalog:
    """With `out`, it is also written there."""
    check_choices(settings)
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as scratch:
        launch_in(Path(scratch), Instruction(command="value", step="browse"), settings, watch)
        if settings.out is not None:
            write_whole(settings.out / CATALOG_FILE, Path(scratch, CATALOG_FILE).read_bytes())
        return read_record(Path(scratch, CATALOG_FILE), Catalog)


def launch_in(
    out: Path, task: Instruction, typed: Settings, watch: Watcher, runtime: Runtime | None = None
) -> None:
    """`typed` is what the command gave. A study that has begun keeps the settings that it had."""
    stored = stored_settings(out, task.command, typed)
    with market_folder(stored or typed) as local:
        market = local or (typed.runtime.kit or Path()) / "config"  # which has a kit's prices
        settings, place = effective_settings(out, stored, typed, market), identity.place_of(typed)
        request = StudyRequest(**dict(task), settings=settings, out=out, place=place)
        try:
            (runtime or _RUNTIMES[settings.runtime.name])(request, market, watch)
        except MarketError:
            if runtime is None and seen_revision(out) > task.revision:  # It left a new quote.
                from marketplace.report.page import write_report

                write_report(out)
            raise


def check_choices(settings: Settings) -> None:
    """Find the mistakes that need no data."""
    regime_of(settings.protection).check(settings)
    if settings.metric is not None:
        get_metric(settings.metric)
    if settings.runtime.name == "remote" and settings.free_rows is not None:
        raise InputError("with runtime=remote each seller sets free_rows in its policy.yaml")
    if settings.runtime.name == "remote" and settings.data.reading() != ReadOptions():
        raise InputError(
            "with runtime=remote each party decides how its file is read; "
            "set that under 'reading' in its policy.yaml, not under data"
        )


def _local_parties(request: StudyRequest, market: Path) -> tuple[StudyRequest, list[WorkerSpec]]:
    """An excluded seller gets no worker, so its data is not even read."""
    specs = local_specs(request.settings, market, request.out)
    [reading] = [spec.policy.reading for spec in specs if spec.role == "buyer"]
    request = request.excluding(specs).model_copy(update={"reading": reading})
    return request, [spec for spec in specs if spec.name not in request.excluded]


def _conducted(
    run: Callable[[StudyRequest], None], request: StudyRequest, specs: list[WorkerSpec]
) -> None:
    """Run the study, and deliver its purchase again if the buyer has no whole model of it."""
    run(request)
    if not collect_finished(specs, request.out):
        run(request.repairing())
        if not collect_finished(specs, request.out):
            raise MarketError(f"the buyer's side has kept no whole model for {request.out}")


def _embedded(request: StudyRequest, market: Path, watch: Watcher) -> None:
    request, specs = _local_parties(request, market)
    with claimed(request), hosts_for(request, specs) as hosts, ExitStack() as stack:
        # These load while the hosts start.
        from marketplace.runtime.spread import spread_grid
        from marketplace.study.pipeline import conduct

        grid = stack.enter_context(spread_grid(specs, hosts))
        _conducted(partial(conduct, grid=grid, watch=watch), request.among(grid.members), specs)


def _processes(request: StudyRequest, market: Path, watch: Watcher) -> None:
    from marketplace.runtime.processes import local_federation
    from marketplace.runtime.remote import drive

    request, specs = _local_parties(request, market)
    with claimed(request), local_federation(specs, request.out / "logs") as local:
        run = partial(
            drive, kit=local.kit, link=local.link, watch=watch, tend=local.supervisor.tend
        )
        _conducted(run, request.among(local.members), specs)


def _remote(request: StudyRequest, market: Path, watch: Watcher) -> None:
    from marketplace.runtime.kits import Kit
    from marketplace.runtime.remote import drive
    from marketplace.runtime.services import default_link

    runtime = request.settings.runtime
    kit = Kit(runtime.kit or Path())
    if kit.role() == "seller":
        raise InputError(f"{kit.folder} is a seller's kit, and only a buyer can ask for a study")
    if kit.role() == "buyer":
        from marketplace.runtime.queue.asking import ask

        with claimed(request):
            ask(request, kit, watch)
        return
    link, request = default_link(kit), request.among(kit.roster().members)
    request = request.model_copy(update={"book": kit.state})
    with claimed(request):
        if request.step == "accept" and request.offer is None and is_bought(request.out):
            request = request.repairing()  # Only the buyer can tell whether its copy is whole.
        drive(request, kit, runtime.link or link, watch)


_RUNTIMES = {"embedded": _embedded, "processes": _processes, "remote": _remote}
