"""The largest values that a command may give its settings. docs/settings.md lists them.

They stop a slip of the hand before it exhausts the memory or overflows a number. They are no part
of the settings' own types, since a stored study or model must open whatever it holds.
"""

import math
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from marketplace.config.settings import Settings
from marketplace.errors import InputError

_ROWS = 10**18  # They are counted in 64 bits.
_ANY_NUMBER = 1e100  # Sums and squares of such numbers are still finite.
_FACTOR = 1_000_000  # in float32 arithmetic, where useful values are near 1 or below

# By dotted key, where * stands for any name. A limit holds for each entry of a list.
LIMITS: dict[str, float] = {
    "trials": 10_000,
    "training.rounds": 100_000,
    "training.epochs": 100_000,
    "training.effort": 1_000,
    "model.hidden": 1_000_000,
    "market.sellers": 10_000,
    **dict.fromkeys(["training.lr", "training.weight_decay", "release.sigma"], _FACTOR),
    "strategy.mu": 1e12,  # Under strategy=auto, a study outlives a FedProx that diverges.
    **dict.fromkeys(["pilot", "market.rows", "market.sellers.*.rows"], _ROWS),
    **dict.fromkeys(["worth", "prices.*", "market.sellers.*.price"], _ANY_NUMBER),
    **dict.fromkeys(
        ["mixture.*", "selector.start.*", "data.bounds.*", "market.alpha"], _ANY_NUMBER
    ),
}
MOST_LAYERS = 1_000
MOST_PASSES = 1_000_000  # over a purchase, in all rounds together
MOST_STUDIES = 10_000  # of one --multirun
MOST_ROWS_A_ROUND = 1_000_000_000  # Sellers list a round's batches in advance, at 8 bytes a row.
MOST_STEPS_A_ROUND = 10_000_000  # that a seller's worker accepts
MOST_WEIGHTS = 250_000_000  # as float32, the largest value that the store's SQLite holds


def check_limits(settings: Settings) -> None:
    for key, value in _numbers("", settings.model_dump()):
        if isinstance(value, float) and not math.isfinite(value):  # It would travel as null.
            raise InputError(f"{key}={value} must be a finite number")
        for pattern, limit in LIMITS.items():
            if fnmatchcase(key, pattern) and abs(value) > limit:
                raise InputError(f"{key}={value} is beyond the limit of {spelled(limit)}")
    if (layers := len(settings.model.hidden)) > MOST_LAYERS:
        raise InputError(f"model.hidden has {layers:,} layers; the limit is {MOST_LAYERS:,}")
    training = settings.training
    key, each = ("epochs", training.epochs) if training.epochs else ("effort", training.effort)
    if training.rounds * each > MOST_PASSES:
        raise InputError(
            f"training.rounds={training.rounds} times training.{key}={each:g} is beyond the "
            f"limit of {MOST_PASSES:,}"
        )


def spelled(limit: float) -> str:
    return f"{limit:,.0f}" if limit <= 1e9 else f"{limit:g}".replace("+", "")


def _numbers(key: str, node: Any) -> Iterator[tuple[str, float]]:
    if isinstance(node, dict):
        for name, value in node.items():
            yield from _numbers(f"{key}.{name}" if key else name, value)
    elif isinstance(node, list | tuple):
        for value in node:
            yield from _numbers(key, value)
    elif isinstance(node, int | float):
        yield key, node
