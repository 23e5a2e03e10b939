"""One row through an exported model, beside one through a scikit-learn pipeline."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from marketplace.config.compose import configure
from marketplace.experiments.experiment import Experiment, Findings, Row
from marketplace.export import check, export_model
from marketplace.learning.delivered import open_delivered
from marketplace.runtime.launch import launch

_COLUMNS, _BUYER, _SELLER, _NEW = 20, 300, 3_000, 2_000
_TURNS, _TIMED = 15, 20  # and the single rows of each
_CASES = {"numbers": (0, 0), "mixed": (5, 0), "dated": (5, 1)}  # columns of categories, and dates
_WORDS = np.array(["North", "South", "East", "West", "Centre", "Abroad"])


def _table(rng: np.random.Generator, rows: int, categories: int, dates: int) -> pd.DataFrame:
    """Measurements of two decimals with 2% missing, on which the label depends in several ways."""
    x = rng.normal(size=(rows, _COLUMNS - categories - dates)).round(2)
    words = rng.integers(len(_WORDS), size=(rows, categories))
    days = rng.integers(19_000, 20_000, (rows, dates))
    odds = x[:, :6].sum(axis=1) / 2 + x[:, 6] * x[:, 7] + 2 * (x[:, 8] > 0.5) - 0.6
    odds += (words % 2 - 0.5).sum(axis=1) + (days % 7 < 2).sum(axis=1)
    x[rng.random(x.shape) < 0.02] = np.nan
    parts = {"x": x, "c": _WORDS[words], "date": days.astype("datetime64[D]").astype(str)}
    frames = [pd.DataFrame(values).add_prefix(name) for name, values in parts.items()]
    return pd.concat(frames, axis=1).assign(label=np.where(odds > rng.logistic(size=rows), 1, 0))


def _pipeline(rows: pd.DataFrame) -> Pipeline:
    """It leaves dates out, which can only make it quicker."""
    steps = [
        ("numbers", StandardScaler(), [name for name in rows if name.startswith("x")]),
        ("words", OneHotEncoder(sparse_output=False), [n for n in rows if n.startswith("c")]),
    ]
    model = make_pipeline(ColumnTransformer(steps), HistGradientBoostingClassifier(random_state=0))
    return model.fit(rows.drop(columns="label"), rows.label)


def _seconds(call: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def _seconds_a_row(runner: Any, pipeline: Pipeline, new: pd.DataFrame) -> np.ndarray:
    """Both medians. The two take turns, so that a busy moment slows both."""
    ours, theirs = [], []
    with threadpool_limits(1):
        for turn in np.arange(_TURNS * _TIMED).reshape(_TURNS, _TIMED):
            rows = [new[n : n + 1] for n in turn]
            feeds = [check.feed(runner, row) for row in rows]
            ours += [_seconds(runner.run, None, feed) for feed in feeds]
            theirs += [_seconds(pipeline.predict, row) for row in rows]
    return np.median([ours, theirs], axis=1)


def _measured(experiment: Experiment, case: str, folder: Path) -> Row:
    rng, sold = np.random.default_rng(experiment.seeds[0]), experiment.rows(_SELLER)
    sizes = {"buyer": _BUYER} | {f"sellers/{name}": sold for name in "abc"}
    parties = {name: _table(rng, rows, *_CASES[case]) for name, rows in sizes.items()}
    (folder / "sellers").mkdir()
    for name, rows in parties.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    place = {"market.path": folder, "out": folder / "out", "runtime.state": folder / "state"}
    settings = ["market=folder", f"budget={sold}", "mixture={a:1,b:1,c:1}", *experiment.extra]
    study = launch("train", configure(settings, place))
    export_model(study, path := folder / "model.onnx")
    model, runner = open_delivered(study), check.session(path.read_bytes())
    pipeline = _pipeline(pd.concat(parties.values()))
    new = _table(rng, _NEW, *_CASES[case]).drop(columns="label")
    ours, theirs = _seconds_a_row(runner, pipeline, new)
    gap = check.difference(model, check.answers(runner, new), new)
    return {
        "table": case,
        "members": len(model.blend.members) if model.blend else 1,
        "file kB": f"{path.stat().st_size / 1e3:,.0f}",
        "ms a row, pipeline and ours": f"{theirs * 1e3:.2f}, {ours * 1e3:.2f}",
        "ratio": f"{ours / theirs:.2f}",
        "largest difference": f"{gap:.1e}",
    }


def export(experiment: Experiment) -> Findings:
    table = []
    for case in experiment.only(list(_CASES)):
        with tempfile.TemporaryDirectory(prefix="fedmarket-") as folder:
            table.append(_measured(experiment, case, Path(folder)))
    return Findings(table)
