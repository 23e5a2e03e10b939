"""A study's folder: finding it, holding it, and resuming the study that it holds."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from marketplace.config import identity
from marketplace.config.settings import Command, Settings
from marketplace.data.folder import FACTS, with_public_facts
from marketplace.errors import InputError, quoted
from marketplace.study.request import StudyRequest
from marketplace.study.store import INTAKE, STORE_FILE, Store

_OUTPUTS = (
    "result.json",
    "report.html",
    "model.safetensors",
    "trees.safetensors",
    "blend.safetensors",
)


def find_folder(command: Command, settings: Settings) -> Path:
    """`out`, or a folder that the same command on the same market will come to again."""
    if settings.out is not None:
        return settings.out
    own, spare = identity.default_folders(command, settings)
    began = _began(own, settings)
    taken = began is not None and _conflicts(*began, command, settings)
    return spare if taken or spare.exists() else own


@contextmanager
def claimed(request: StudyRequest) -> Iterator[None]:
    """Hold the folder for this study alone."""
    out, lock = request.out, FileLock(request.out / ".lock")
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
        resumed(out, request.command, request.settings)  # Another may have begun meanwhile.
        yield
    finally:
        lock.release()


def resumed(out: Path, command: Command, typed: Settings) -> Settings | None:
    """The settings of the study in `out`, which this command must fit. None if there is none."""
    if (began := _began(out, typed)) is None:
        if foreign := [name for name in _OUTPUTS if (out / name).exists()]:
            raise InputError(f"{out / foreign[0]} would be overwritten; choose another out=")
        return None
    _refuse(out, _conflicts(*began, command, typed))
    return began[1]


def settled(out: Path, began: Settings | None, typed: Settings, facts: Path) -> Settings:
    """The settings to run with. What the files in `facts` say counts as typed."""
    settings = with_public_facts(typed, facts)
    if began is not None:
        _refuse(out, identity.changes(began, settings, FACTS))
    return began or settings


def _began(out: Path, place: Settings) -> tuple[Command, Settings] | None:
    if not (out / STORE_FILE).exists():
        return None
    with closing(Store(out / STORE_FILE)) as store:
        if (stored := store.get(INTAKE)) is None:
            return None
    settings = identity.restore(stored["settings"], stored.get("typed"), place)
    return stored["settings"]["command"], settings


def _conflicts(first: Command, began: Settings, command: Command, now: Settings) -> list[str]:
    keys = {*began.typed, *now.typed} - set(FACTS)
    return ["command"] * (first != command) + identity.changes(began, now, keys)


def _refuse(out: Path, changed: Iterable[str]) -> None:
    if changed := list(changed):
        raise InputError(
            f"{out} holds a study with other values of {quoted(changed[:8])}; "
            "repeat its settings to resume it, or choose another out="
        )
