"""From Hydra overrides to validated settings."""

import difflib
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from hydra import compose, initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ValidationError

from marketplace.config.identity import typed_keys
from marketplace.config.limits import MOST_STUDIES
from marketplace.config.reading import LISTS
from marketplace.config.settings import Settings
from marketplace.errors import InputError, explain
from marketplace.files import parse_yaml

M = TypeVar("M", bound=BaseModel)
_PACKAGE = Path(__file__).parent.parent
CONF = next(p for p in (_PACKAGE.parent / "conf", _PACKAGE / "conf") if (p / "selector").is_dir())
GROUPS = ("market", "features", "model", "strategy", "release", "selector", "runtime")
# Their values are taken as typed. Hydra's grammar would choke on spaces, brackets or accents.
_TEXT = ("out", "market.path", "market.root", "runtime.state", "runtime.kit", "features.encoder",
         "features.text_encoder", "market.by", "market.buyer", "data.label", "data.sheet",
         "buyer", "cifar10", "tables")  # fmt: skip
# Their lists and mappings hold columns' names and codes, and are read as a policy's are.
_NAMES = {f"data.{name}" for name in (*LISTS, "missing", "labels", "rename", "recode", "convert")}
# A setting that no longer exists is refused with its successor.
_REMOVED = {
    "training.effort": "training.epochs, the passes over the purchase in each round",
    "training.rounds_per_seller": "training.rounds",
}
# Each choice of these groups has settings of its own, which no other choice would heed.
_CHOSEN = ("model", "strategy", "release", "selector")


def choices(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def _literal(override: str) -> tuple[str, Any] | None:
    """The key and value of an override that bypasses Hydra's grammar: text, or JSON."""
    key, equals, value = override.lstrip("+").partition("=")
    if equals and key in _TEXT and value != "null" and not value.startswith(("'", '"')):
        return key, value
    if value.startswith(('{"', '["')):
        try:
            return key, json.loads(value)
        except ValueError:
            return None
    if key in _NAMES and value.startswith(("[", "{")) and "\\" not in value:
        return _names(key, value)
    return None


def _names(key: str, value: str) -> tuple[str, Any] | None:
    """Hydra would take the code 2.10 for 2.1, and has no way to write a key such as <0.5."""
    if value.startswith("{"):  # YAML wants a space after each colon.
        value = re.sub(r"""('[^']*'|"[^"]*")|:""", lambda found: found[1] or ": ", value)
    with suppress(InputError):
        found = parse_yaml(value, key)
        if isinstance(found, dict) or all(isinstance(own, str | int) for own in found):
            return key, found
    return None


def _split(
    overrides: Sequence[str], values: Mapping[str, Any] | None
) -> tuple[list[str], dict[str, Any]]:
    """The overrides that go through Hydra, and the values that are set afterwards."""
    literals = dict(filter(None, map(_literal, overrides))) | dict(values or {})
    rest = [override for override in overrides if _literal(override) is None]
    keys = {override.partition("=")[0] for override in rest}
    named = {key.lstrip("+") for key in (*keys, *literals)}
    if removed := sorted(named & _REMOVED.keys()):
        raise InputError(f"{removed[0]} no longer exists; set {_REMOVED[removed[0]]}")
    if renamed := [group for group in _CHOSEN if f"{group}.name" in named]:
        raise InputError(f"{renamed[0]}.name follows from the choice; set {renamed[0]}=NAME")
    groups = {key.partition(".")[0] for key in named}
    if literals.get("runtime.kit") and "runtime" not in named and "market" not in groups:
        rest.insert(0, "runtime=remote")
    if literals.get("market.path") and "market" not in keys and "runtime=remote" not in rest:
        rest.insert(0, "market=table" if "market.by" in literals else "market=folder")
    return rest, literals


def composed(
    overrides: Sequence[str], values: Mapping[str, Any] | None = None, name: str = "config"
) -> dict[str, Any]:
    """The config as plain data. `values` are set afterwards, by dotted key, as they are.

    No interpolation is resolved, since a column or a seller may have any name.
    """
    rest, literals = _split(overrides, values)
    outer = GlobalHydra.instance()  # a caller may be a Hydra application itself
    kept, outer.hydra = outer.hydra, None
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            try:
                config: Any = OmegaConf.to_container(compose(name, rest))
                for key in literals.keys() - _keys(config):
                    if key.count(".") == 1 and key.partition(".")[0] in _CHOSEN:
                        raise InputError(_unknown(key, rest, name))
            except (HydraException, OmegaConfBaseException) as error:
                raise InputError(_hydra_error(error, rest, name)) from None
    finally:
        GlobalHydra.instance().hydra = kept
    config.pop("hydra", None)
    for key, value in literals.items():
        *parents, last = key.split(".")
        node = config
        for parent in parents:
            if not isinstance(node := node.get(parent), dict):
                raise InputError(f"unknown setting '{key}'")
        node[last] = value
    return config


def configure(overrides: Sequence[str], values: Mapping[str, Any] | None = None) -> Settings:
    """A study's settings, with a note of which of them were typed."""
    rest, literals = _split(overrides, values)
    settings = validated(Settings, composed(overrides, values))
    spelled = [override.partition("=")[0] for override in rest]
    return settings.model_copy(update={"typed": typed_keys([*spelled, *literals])})


def validated(model: type[M], config: dict[str, Any]) -> M:
    try:
        return model.model_validate(config)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def sweep(overrides: Sequence[str]) -> list[list[str]]:
    """Every combination of the comma-separated values, as Hydra's --multirun makes them."""
    fixed = [override for override in overrides if _literal(override)]
    try:
        parsed = OverridesParser.create().parse_overrides([o for o in overrides if o not in fixed])
    except HydraException as error:
        raise InputError(_hydra_error(error, [], "config")) from None
    if (
        math.prod(_length(override) for override in parsed if override.is_sweep_override())
        > MOST_STUDIES
    ):
        raise InputError(f"--multirun is asked for more than the limit of {MOST_STUDIES:,} studies")
    return [[*fixed, *job] for job in BasicSweeper.split_arguments(parsed, None)[0]]


def _length(override: Override) -> int:
    """The number of a sweep's values, as far as it takes to see that they are too many."""
    with suppress(HydraException, ValueError):  # an interval, a glob, or a step of 0
        if values := list(itertools.islice(override.sweep_iterator(), MOST_STUDIES + 1)):
            return len(values)
    raise InputError(f"'{override.input_line}' gives no list of values; write one, as in seed=1,2")


def _keys(node: Any, prefix: str = "") -> Iterator[str]:
    for key, value in node.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")


def _choices_with(key: str, group: str) -> list[str]:
    named = (f"{group}={choice}" for choice in choices(group))
    return [own for own in named if key in _keys(OmegaConf.to_container(compose("config", [own])))]


def _unknown(key: str, overrides: Sequence[str], name: str) -> str:
    """Why this key cannot be set."""
    known, group = (*GROUPS, "preset", "experiment", "bench"), key.partition(".")[0]
    chosen = [override for override in overrides if override.partition("=")[0] in known]
    keys = list(_keys(OmegaConf.to_container(compose(name, chosen))))
    if key in keys:  # Hydra merges a mapping into the one before, and allows no new name.
        return f"'{key}' cannot take further names; give it once, and as JSON"
    if name == "config" and group in GROUPS and (owners := _choices_with(key, group)):
        return f"'{key}' needs another choice of {group}=, such as {' or '.join(owners[:2])}"
    if close := difflib.get_close_matches(key, keys, 1, 0.8):
        return f"unknown setting '{key}'; did you mean '{close[0]}'?"
    hint = f"it may need another choice of {group}=" if group in known else "see --help"
    return f"unknown setting '{key}'; {hint}"


def _hydra_error(error: Exception, overrides: Sequence[str], name: str) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, choice = error.missing_cfg_file.rpartition("/")
        return f"{group}={choice} is unknown; choose from {', '.join(choices(group))}"
    if found := re.search(r"Could not override '([^']*)'", text):
        return _unknown(found[1], overrides, name)
    if found := re.search(r"Ambiguous value for argument '(.*)'", text):
        thousands = re.fullmatch(r".*=\d{1,3}(,\d{3})+", found[1])
        cure = f"write {found[1].replace(',', '')}" if thousands else "write a list as [a,b]"
        return f"'{found[1]}' has several values; {cure}, or add --multirun"
    override = getattr(error, "override", None)
    where = f"'{override}' cannot be read as key=value: " if override else ""
    return where + text.strip().partition("\n")[0]
