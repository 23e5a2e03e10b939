"""A study's folder: finding it, holding it, and resuming the study that it holds."""

import itertools
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from marketplace.config.identity import Origin, Values, place_tag
from marketplace.config.settings import Command, Settings
from marketplace.data.folder import FACTS, with_public_facts
from marketplace.errors import InputError, OtherStudyError, quoted
from marketplace.study.request import StudyRequest
from marketplace.study.result import load_result
from marketplace.study.store import ORIGIN, PLACE, STORE_FILE, Store

_STUDIES = Path("studies")
_OUTPUTS = (
    "result.json",
    "report.html",
    "model.safetensors",
    "trees.safetensors",
    "blend.safetensors",
    "card.json",
    "card.html",
)


def find_folders(command: Command, settings: Settings) -> list[Path]:
    """Where the study may be: in `out`, or else where this command has left studies before.

    Only the parties can tell which of those has their present data. A free folder comes last.
    """
    if settings.out is not None:
        return [settings.out]
    now, tag = Origin.of(command, settings), place_tag(settings)
    begun = {}
    for folder in _STUDIES.glob(f"{command}-*"):
        if re.fullmatch(rf"{command}-[0-9a-f]{{10}}{tag}(-.+)?", folder.name):
            with suppress(InputError):  # Another study's damage is no concern of this one.
                begun[folder] = _origin(folder)
    same = [folder for folder, began in begun.items() if began and not _conflicts(began, now)]
    same.sort(key=lambda folder: (folder / STORE_FILE).stat().st_mtime_ns, reverse=True)
    own = f"{command}-{now.digest()[:10]}{tag}"
    numbered = (_STUDIES / (own + f"-v{n}" * (n > 1)) for n in itertools.count(1))
    return [*same, next(folder for folder in numbered if not begun.get(folder))]


@contextmanager
def claimed(request: StudyRequest) -> Iterator[None]:
    """Hold the folder for this study alone."""
    with locked(request.out):
        # Another may have begun since.
        check_resumable(request.out, request.command, request.settings)
        yield


@contextmanager
def locked(out: Path) -> Iterator[None]:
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
        yield
    finally:
        lock.release()


def check_resumable(out: Path, command: Command, typed: Settings) -> Origin | None:
    """Refuse another study's folder, or files that this one would overwrite.

    Returns the origin of the study that is there, if any.
    """
    if began := _origin(out):
        _refuse(out, _conflicts(began, Origin.of(command, typed)))
    elif foreign := [name for name in _OUTPUTS if (out / name).exists()]:
        raise InputError(f"{out / foreign[0]} would be overwritten; choose another out=")
    return began


def stored_settings(out: Path, command: Command, typed: Settings) -> Settings | None:
    """Those of the study in `out`, which this command must fit. None if there is none."""
    return began.at(typed) if (began := check_resumable(out, command, typed)) else None


def effective_settings(
    out: Path, stored: Settings | None, typed: Settings, market: Path
) -> Settings:
    """The settings to run with. What prices.yaml and market.yaml say counts as typed."""
    settings = with_public_facts(typed, market)
    if stored is not None:
        then, now = stored.prices or {}, settings.prices or {}
        if changed := sorted(n for n in then.keys() | now.keys() if then.get(n) != now.get(n)):
            raise OtherStudyError(
                f"the price of {quoted(changed[:8])} changed since this study began, which had "
                "other values of 'prices'"
            )
        facts = [key for key in FACTS if key != "currency" or stored.currency]  # It may be added.
        _refuse(out, Origin.of("run", stored).differences(Origin.of("run", settings), facts))
        stored = stored.model_copy(update={"currency": settings.currency})
    return stored or settings


def quoted_place(out: Path) -> tuple[Command, Values]:
    """The command of the quote or the purchase in `out`, and the settings that say where it ran."""
    if (began := _origin(out)) and (began.command == "run" or is_bought(out)):
        with closing(Store(out / STORE_FILE)) as store:
            if place := store.get(PLACE):
                return began.command, place
    raise InputError(f"{out} holds no quote; make one with `fedmarket quote`")


def as_typed(out: Path, place: Settings) -> Settings:
    """The settings of the study in `out` as its command gave them, before files added any."""
    if (began := _origin(out)) is None:
        raise InputError("this study has no quote yet")
    settings, open_keys = began.at(place), set(FACTS) - set(began.typed)
    data = {key.removeprefix("data."): None for key in open_keys if key.startswith("data.")}
    plain = {key: None for key in open_keys if "." not in key}
    return settings.model_copy(update=plain | {"data": settings.data.model_copy(update=data)})


def seen_revision(out: Path) -> int:
    """That of the quote which the folder shows to its owner."""
    return load_result(out).revision if (out / "result.json").exists() else 1


def is_bought(out: Path) -> bool:
    return (out / "result.json").exists() and load_result(out).status == "bought"


def _origin(out: Path) -> Origin | None:
    if not (out / STORE_FILE).exists():
        return None
    with closing(Store(out / STORE_FILE)) as store:
        return store.read(ORIGIN, Origin)


def _conflicts(began: Origin, now: Origin) -> list[str]:
    return [key for key in began.conflicts(now) if key not in FACTS]


def _refuse(out: Path, changed: list[str]) -> None:
    if changed:
        raise OtherStudyError(f"{out} holds a study with other values of {quoted(changed[:8])}")
