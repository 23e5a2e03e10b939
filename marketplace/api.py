"""The Python API. docs/api.md has examples."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from marketplace.config.compose import GROUPS, configure
from marketplace.config.settings import Command
from marketplace.errors import InputError, MarketError
from marketplace.study.result import Result, load_result

__all__ = [
    "InputError",
    "MarketError",
    "Result",
    "load_result",
    "predict",
    "run",
    "train",
    "value",
    "value_arrays",
]

_log = logging.getLogger("fedmarket")
Rows = ArrayLike | tuple[ArrayLike, ArrayLike]


def run(*overrides: str, **settings: Any) -> Result:
    """The whole study. Give settings as on the command line, as keywords, or both."""
    return _study("run", overrides, settings)


def value(*overrides: str, **settings: Any) -> Result:
    """Releases and distances only; with `budget`, also the mixture of least distance."""
    return _study("value", overrides, settings)


def train(*overrides: str, **settings: Any) -> Result:
    """Formal training at `mixture`."""
    return _study("train", overrides, settings)


def value_arrays(
    sellers: Mapping[str, Rows], buyer: Rows, *overrides: str, **settings: Any
) -> Result:
    """`value` for arrays in memory. A party is a tuple (x, y); an unlabelled buyer is x alone."""
    from tempfile import TemporaryDirectory

    from marketplace.data.memory import write_market

    with TemporaryDirectory(prefix="fedmarket-") as scratch:
        folder = Path(scratch)
        write_market(folder, sellers, buyer)
        place = {"market.path": folder, "out": folder / "out", "runtime.state": folder / "state"}
        if any(override.partition("=")[0] == "runtime.state" for override in overrides):
            del place["runtime.state"]
        return value("market=folder", *overrides, **(place | settings))


def predict(study: str | Path, data: str | Path) -> list[str] | list[float]:
    """One prediction for each row of a file, or each image of a folder in the order of paths."""
    from marketplace.data.encoder import model_inputs
    from marketplace.data.reader import read
    from marketplace.learning.modelfile import MODEL_FILE, load_model

    learner, weights, card = load_model(Path(study) / MODEL_FILE)
    layout = card.layout
    rows = read(Path(data), card.reading, layout)
    for column in layout.columns if rows.kind == "table" else []:
        if not column.categories:
            continue
        values = set(rows.texts(column.name)) - {""}
        if values and values.isdisjoint(column.categories):
            _log.warning("%s: the model knows none of the values in column '%s'", data, column.name)
    chunks = np.array_split(np.arange(rows.rows), -(-rows.rows // 1024))
    outputs = np.concatenate(
        [
            learner.predict(weights, model_inputs(rows, c, layout, learner.reads_missing))
            for c in chunks
        ]
    )
    if layout.task == "regression":
        return [float(v) * layout.target_scale + layout.target_centre for v in outputs[:, 0]]
    return [layout.labels[number] for number in outputs.argmax(axis=1)]


def _study(command: Command, overrides: tuple[str, ...], values: dict[str, Any]) -> Result:
    from marketplace.report.page import write_report
    from marketplace.runtime.launch import launch

    chosen = [f"{key}={values.pop(key)}" for key in GROUPS if isinstance(values.get(key), str)]
    out = launch(command, configure([*overrides, *chosen], values))
    write_report(out)
    return load_result(out)
