"""The settings within a study.db of format 1 or 2, and within a queue.db of format 1."""

import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# What a study did before each of these settings existed.
_BEFORE: Json = {
    "worth": None,
    "own_rows": False,
    "exclude": [],
    "buyer": None,
    "fresh_pilot": False,
    "privacy": {"epsilon": None, "delta": 1e-6, "secure_sum": False},
    "data": {"dates": [], "missing": None, "encoding": None, "text": None},
    "features": {"text_encoder": None},
    "market": {"by": None, "buyer": None},
    "release": {"args": {}, "by_name": False},
    "strategy": {"momentum": 0.0, "half": False, "target": None, "args": {}},
    "training": {
        "effort": 1.0,
        "rounds_per_seller": 0,
        "schedule": "constant",
        "fix_statistics": 1.0,
        "send_frozen": True,
    },
}
_REMOVED = ("effort", "rounds_per_seller")  # of `training`


def completed(stored: Json) -> Json:
    """With the settings that were added after these were stored."""
    sections = {k: own | stored.get(k, {}) for k, own in _BEFORE.items() if isinstance(own, dict)}
    return _BEFORE | stored | sections


def upgrade_settings(stored: Json, typed: list[str]) -> tuple[Json, list[str]]:
    """Some values were filled in although nobody typed them. Today the plan holds those."""
    settings = completed(stored)
    training = {key: value for key, value in settings["training"].items() if key not in _REMOVED}
    if "training.rounds" not in typed:
        training["rounds"] = None
    left_open = dict.fromkeys({"trials", "fresh_pilot"} - set(typed))
    if settings["fresh_pilot"]:
        left_open.pop("fresh_pilot", None)
    gone = {f"training.{key}" for key in _REMOVED}
    # Any other setting of the model or its training stood for model=mlp too.
    others = [key for key in typed if key.startswith(("model.", "strategy.", "training."))]
    if settings["model"]["name"] == "mlp" and set(others) - {"model.name"}:
        gone.add("model.name")
    return settings | left_open | {"training": training}, [key for key in typed if key not in gone]


def typed_in_format_1(stored: Json) -> list[str]:
    """It did not record what was typed, so a setting counts as typed if it is not at its default.

    settings1.json has those defaults, and the ones that each choice such as model=cnn brought.
    """
    frozen = json.loads(Path(__file__).with_name("settings1.json").read_bytes())
    usual = dict(frozen["defaults"])
    values = {key: _value(stored, key) for key in usual}
    for key in [key for key in usual if key.endswith(".name") and values[key] != usual[key]]:
        usual |= frozen.get(f"{key.removesuffix('.name')}={values[key]}", {})
    dates = ["data.dates"] * bool(stored["data"].get("dates"))
    return sorted([key for key, value in values.items() if value != usual[key]] + dates)


def _value(stored: Json, key: str) -> Any:
    section, _, name = key.partition(".")
    return stored[section][name] if name else stored[section]
