"""A study's folder: finding it, holding it, and resuming the study that it holds."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from marketplace.config import identity
from marketplace.config.settings import Command, Settings
from marketplace.data.folder import FACTS, with_public_facts
from marketplace.errors import InputError, OtherStudyError, quoted
from marketplace.study.request import StudyRequest
from marketplace.study.result import load_result
from marketplace.study.store import INTAKE, PLACE, STORE_FILE, Store

_OUTPUTS = (
    "result.json",
    "report.html",
    "model.safetensors",
    "trees.safetensors",
    "blend.safetensors",
)


def find_folders(command: Command, settings: Settings) -> list[Path]:
    """Where the study may be: in `out`, or else where this command has left studies before.

    Only the parties can tell which of those has their present data. A free folder comes last.
    """
    if settings.out is not None:
        return [settings.out]
    own, spare = identity.default_folders(command, settings)
    began = _began(own, settings)
    taken = began is not None and _conflicts(*began, command, settings)
    first = spare if taken or identity.versions(spare) else own
    used = [folder for folder in identity.versions(first) if _began(folder, settings)]
    numbered = (identity.version(first, number) for number in itertools.count(1))
    return [*used, next(folder for folder in numbered if folder not in used)]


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
        then, now = began.prices or {}, settings.prices or {}
        if changed := sorted(n for n in then.keys() | now.keys() if then.get(n) != now.get(n)):
            raise OtherStudyError(
                f"the price of {quoted(changed[:8])} changed since this study began, which had "
                "other values of 'prices'; restore it, or choose another out="
            )
        _refuse(out, identity.changes(began, settings, FACTS))
    return began or settings


def quoted_place(out: Path) -> identity.Values:
    """The settings that say where the quote in `out` was made."""
    if (out / STORE_FILE).exists():
        with closing(Store(out / STORE_FILE)) as store:
            if place := store.get(PLACE):
                return place
    raise InputError(f"{out} holds no quote; make one with `fedmarket quote`")


def as_typed(out: Path, place: Settings) -> Settings:
    """The settings of the study in `out` as its command gave them, before files added any."""
    if (began := _began(out, place)) is None:
        raise InputError("this study has no quote yet")
    settings, open_keys = began[1], set(FACTS) - set(began[1].typed)
    data = {key.removeprefix("data."): None for key in open_keys - {"prices"}}
    prices = None if "prices" in open_keys else settings.prices
    return settings.model_copy(
        update={"prices": prices, "data": settings.data.model_copy(update=data)}
    )


def seen_revision(out: Path) -> int:
    """That of the quote which the folder shows to its owner."""
    return load_result(out).revision if (out / "result.json").exists() else 1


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
        raise OtherStudyError(
            f"{out} holds a study with other values of {quoted(changed[:8])}; "
            "repeat its settings to resume it, or choose another out="
        )
