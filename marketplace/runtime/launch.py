"""Starts a study in its folder, on the runtime that its settings name."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from marketplace.config.settings import Command, ReadOptions, Settings
from marketplace.data.folder import with_public_facts
from marketplace.errors import InputError, quoted
from marketplace.events import Watcher
from marketplace.runtime.workers import local_specs
from marketplace.study.request import StudyRequest
from marketplace.study.result import Result, load_result
from marketplace.study.store import STORE_FILE, Store, differences

_OUTPUTS = ("result.json", "report.html", "model.safetensors")


def launch(
    command: Command, settings: Settings, market: Path | None, out: Path, watch: Watcher
) -> Result:
    """`market` is a market folder. A remote study has none, unless for its prices."""
    out = out.absolute()
    if settings.runtime.name == "remote":
        return _remote(command, settings, market, out, watch)
    assert market is not None
    specs = local_specs(settings, market, out)
    settings = with_public_facts(settings, market)
    with _claimed(out, command, settings):
        if settings.runtime.name == "embedded":
            from marketplace.runtime.embedded import embedded_grid
            from marketplace.study.pipeline import conduct

            with embedded_grid(specs) as grid:
                order = StudyRequest(
                    command=command, settings=settings, out=out, members=grid.members
                )
                return conduct(order, grid, watch)
        from marketplace.runtime.processes import local_federation
        from marketplace.runtime.remote import drive

        with local_federation(specs, out / "logs") as local:
            order = StudyRequest(command=command, settings=settings, out=out, members=local.members)
            drive(order, local.kit, local.link, watch, local.supervisor.tend)
    return load_result(out)


def _remote(
    command: Command, settings: Settings, market: Path | None, out: Path, watch: Watcher
) -> Result:
    from marketplace.runtime.kits import Kit
    from marketplace.runtime.remote import drive
    from marketplace.runtime.services import default_link

    if settings.data.reading() != ReadOptions():
        raise InputError(
            "with runtime=remote each party decides how its file is read; "
            "set that under 'reading' in its policy.yaml, not under data"
        )
    kit = Kit(settings.runtime.kit or Path())
    link = default_link(kit)
    settings = with_public_facts(settings, market or kit.config)
    with _claimed(out, command, settings):
        members = kit.roster().members
        order = StudyRequest(command=command, settings=settings, out=out, members=members)
        drive(order, kit, settings.runtime.link or link, watch)
    return load_result(out)


@contextmanager
def _claimed(out: Path, command: Command, settings: Settings) -> Iterator[None]:
    """Hold the folder for this study alone, if it is free or holds this very study."""
    lock = FileLock(out / ".lock")
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"another study is writing to {out}; wait, or choose another out="
        ) from None
    except OSError as error:
        raise InputError(f"out={out} cannot be written: {error.strerror}") from None
    try:
        stored = None
        if (out / STORE_FILE).exists():
            with closing(Store(out / STORE_FILE)) as store:
                stored = store.get("intake")
        if stored is None and (foreign := [name for name in _OUTPUTS if (out / name).exists()]):
            raise InputError(f"{out / foreign[0]} would be overwritten; choose another out=")
        if stored and (
            changed := sorted(differences(stored["settings"], settings.identity(command)))
        ):
            raise InputError(
                f"{out} holds a study with other values of {quoted(changed[:8])}; "
                "repeat its settings to resume it, or choose another out="
            )
        yield
    finally:
        lock.release()
