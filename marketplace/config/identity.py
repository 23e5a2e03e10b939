"""Which settings make a study the same study, also after a release has changed the defaults.

A study remembers the settings that it began with, and which of them the user typed. A rerun
compares only the settings that were typed, then or now, and otherwise keeps the remembered ones.

A study without `out=` is named after the typed settings, laid over the defaults of store format 1.
Those defaults are frozen in format1.json, so the name of a command's folder never changes.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from marketplace.config.settings import Command, Settings

Values = dict[str, Any]  # by dotted key, such as "budget" or "training.rounds"
# Where and how a study runs is no part of its identity.
_PLACE: Any = {"runtime": True, "out": True, "typed": True, "market": {"path", "root"}}
_SECTIONS = [
    name
    for name, field in Settings.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
]


def record(command: Command, settings: Settings) -> dict[str, Any]:
    """What the store keeps of the settings."""
    return {"command": command, **settings.model_dump(mode="json", exclude=_PLACE)}


def place_of(settings: Settings) -> Values:
    """Where a study runs, in a form that holds in any working folder."""
    paths = {"market.path": settings.market.path, "market.root": settings.market.root}
    values = {f"runtime.{name}": value for name, value in settings.runtime} | paths
    return {k: str(v.absolute()) if isinstance(v, Path) else v for k, v in values.items()}


def restore(stored: dict[str, Any], typed: list[str] | None, place: Settings) -> Settings:
    """The settings that a study began with, at the place where `place` would run it.

    A setting that did not exist then gets the default of its field, which therefore must mean
    the behaviour from before the setting. Format 1 did not record what was typed: there, a
    setting counts as typed if it is not at its default.
    """
    if typed is None:
        values = _flatten(stored)
        chosen = [key for key, value in _format1([], {}).items() if values[key] != value]
        usual = _format1(chosen, values)
        typed = [key for key, value in values.items() if value != usual.get(key)]
    market = {**stored["market"], "path": place.market.path, "root": place.market.root}
    if market["name"] in ("folder", "table") and market["path"] is None:
        market["path"] = Path()  # The rerun names another market, which `changes` will report.
    fields = {**stored, "market": market, "runtime": place.runtime, "out": place.out}
    del fields["command"]
    return Settings.model_validate({**fields, "typed": [k for k in typed if k != "command"]})


def changes(began: Settings, now: Settings, keys: Iterable[str]) -> list[str]:
    """Those of `keys` whose values differ."""
    old, new = (_flatten(record("run", settings)) for settings in (began, now))
    return sorted(key for key in set(keys) if old.get(key) != new.get(key))


def study_id(command: Command, settings: Settings, folder: Path) -> str:
    """The name under which the parties file the study in `folder`. Each version has its own."""
    number = _version_of(folder) if settings.out is None else 1
    return _digest(_naming_values(command, settings) | ({"v": number} if number > 1 else {}))


def versions(first: Path) -> list[Path]:
    """The folders of one command's studies on changing data: those that exist, newest first."""
    found = [*first.parent.glob(first.name), *first.parent.glob(f"{first.name}-v*")]
    own = [folder for folder in found if folder == version(first, _version_of(folder))]
    return sorted(own, key=_version_of, reverse=True)


def version(first: Path, number: int) -> Path:
    return first if number == 1 else first.with_name(f"{first.name}-v{number}")


def _version_of(folder: Path) -> int:
    return int(found[1]) if (found := re.search(r"-v([0-9]+)$", folder.name)) else 1


def default_folders(command: Command, settings: Settings) -> tuple[Path, Path]:
    """A command's own folder, and a spare for when another study has taken that.

    Two commands share a folder if one types a setting that the other leaves at its format 1
    default. They stop being one study when that default changes.
    """
    values = _naming_values(command, settings)
    typed = {key: values[key] for key in ("command", *settings.typed) if key in values}
    place = settings.market.path or settings.runtime.kit
    where = hashlib.sha256(bytes(place.resolve())).hexdigest()[:4] if place else ""
    own = f"{command}-{_digest(_format1(typed, values) | typed)}{where}"
    return Path("studies", own), Path("studies", f"{own}-{_digest(typed)[:4]}")


def typed_keys(spelled: Iterable[str]) -> list[str]:
    """The settings that these keys of overrides set. A choice of a group sets its name alone."""
    keys = set()
    for key in spelled:
        section, *rest = (part.strip("_") for part in key.lstrip("+~").split("."))
        if section not in _SECTIONS:
            keys.add(section)
            continue
        fields = Settings.model_fields[section].annotation.model_fields  # type: ignore[union-attr]
        choice = [name for name in ("name", "encoder") if name in fields]
        keys |= {f"{section}.{name}" for name in rest[:1] or choice or fields}
    return sorted(keys)


def _naming_values(command: Command, settings: Settings) -> Values:
    """A setting that format 1 lacks is part of a name only where it is not at its default."""
    changed = _flatten(settings.model_dump(exclude=_PLACE, exclude_defaults=True))
    named = {"command", *_frozen()["defaults"], *changed}
    return {k: v for k, v in _flatten(record(command, settings)).items() if k in named}


@cache
def _frozen() -> dict[str, Values]:
    return json.loads(Path(__file__).with_name("format1.json").read_bytes())


def _format1(typed: Iterable[str], values: Values) -> Values:
    """Format 1's defaults, with those of each choice such as `model=cnn` that is among `typed`."""
    defaults = dict(_frozen()["defaults"])
    for key in typed:
        if key.endswith(".name"):
            defaults |= _frozen().get(f"{key.removesuffix('.name')}={values[key]}", {})
    return defaults


def _flatten(nested: dict[str, Any]) -> Values:
    plain = {key: value for key, value in nested.items() if key not in _SECTIONS}
    return plain | {f"{s}.{k}": v for s in _SECTIONS for k, v in nested.get(s, {}).items()}


def _digest(values: Values) -> str:
    nested: dict[str, Any] = {}
    for key, value in values.items():
        section, dot, name = key.rpartition(".")
        (nested.setdefault(section, {}) if dot else nested)[name] = value
    return hashlib.sha256(json.dumps(nested, sort_keys=True).encode()).hexdigest()[:10]
