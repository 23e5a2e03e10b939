"""Which settings make a study the same study, also after a release has changed the defaults.

A study remembers the settings that it began with, and which of them the user typed. A rerun
compares only the settings that were typed, then or now, and otherwise keeps the remembered ones.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from marketplace.config.settings import Command, Settings
from marketplace.records import Frozen
from marketplace.seeds import key_of

Values = dict[str, Any]  # by dotted key, such as "budget" or "training.rounds"
# Where and how a study runs is no part of its identity.
_PLACE: Any = {"runtime": True, "out": True, "typed": True, "market": {"path", "root"}}
_SECTIONS = {
    name: field.annotation
    for name, field in Settings.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
}


class Origin(Frozen):
    """The command that a study began with."""

    command: Command
    settings: dict[str, Any]
    typed: list[str]

    @classmethod
    def of(cls, command: Command, settings: Settings) -> "Origin":
        values = settings.model_dump(mode="json", exclude=_PLACE)
        return cls(command=command, settings=values, typed=settings.typed)

    @property
    def values(self) -> Values:
        nested = self.settings
        plain = {key: value for key, value in nested.items() if key not in _SECTIONS}
        dotted = {f"{s}.{k}": v for s in _SECTIONS for k, v in nested.get(s, {}).items()}
        return {"command": self.command} | plain | dotted

    def differences(self, other: "Origin", keys: Iterable[str]) -> list[str]:
        own, others = self.values, other.values
        return sorted(key for key in set(keys) if own.get(key) != others.get(key))

    def conflicts(self, other: "Origin") -> list[str]:
        """The settings that differ, of those that either command typed."""
        return self.differences(other, {"command", *self.typed, *other.typed})

    def digest(self) -> str:
        """It depends on what was typed alone, and so outlasts any default."""
        values = self.values
        return key_of(self.command, [(key, values[key]) for key in self.typed if key in values])

    def at(self, place: Settings) -> Settings:
        """These settings, at the place where `place` would run its study."""
        market = {**self.settings["market"], "path": place.market.path, "root": place.market.root}
        own = {"market": market, "runtime": place.runtime, "out": place.out, "typed": self.typed}
        return Settings.model_validate(self.settings | own)


def place_of(settings: Settings) -> Values:
    """Where a study runs, in a form that holds in any working folder."""
    paths = {"market.path": settings.market.path, "market.root": settings.market.root}
    values = {f"runtime.{name}": value for name, value in settings.runtime} | paths
    return {k: str(v.absolute()) if isinstance(v, Path) else v for k, v in values.items()}


def place_tag(settings: Settings) -> str:
    """The end of a folder's name that tells one market's studies from another's."""
    place = settings.market.path or settings.runtime.kit
    return hashlib.sha256(bytes(place.resolve())).hexdigest()[:4] if place else ""


def typed_keys(spelled: Iterable[str]) -> list[str]:
    """The settings that these keys of overrides set. A choice of a group sets its name alone."""
    keys = set()
    for key in spelled:
        section, *rest = (part.strip("_") for part in key.lstrip("+~").split("."))
        if section not in _SECTIONS:
            keys.add(section)
            continue
        fields = _SECTIONS[section].model_fields
        choice = [name for name in ("name", "encoder") if name in fields]
        keys |= {f"{section}.{name}" for name in rest[:1] or choice or fields}
    return sorted(keys)
