"""`predict` with the model of a usual study, beside a scikit-learn pipeline, as whole processes."""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from marketplace.config.compose import configure
from marketplace.experiments.bench.drift import drift
from marketplace.experiments.bench.growth import metered
from marketplace.experiments.bench.usual import BUDGET, TABLES, write_usual
from marketplace.experiments.experiment import Experiment, Findings, Row
from marketplace.runtime.launch import launch

_REPEATS = {10: 5, 300_000: 3, 1_000_000: 1}  # by rows; the quickest run counts
_FIT = """
import pathlib, sys, joblib, pandas as pd
from sklearn import compose, ensemble, impute, pipeline, preprocessing
rows = pd.concat(map(pd.read_csv, sorted(pathlib.Path(sys.argv[1]).rglob("*.csv"))))
label, numbers = rows.pop("label"), list(rows.select_dtypes("number"))
scaled = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
coded = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
columns = compose.make_column_transformer((scaled, numbers), remainder=coded)
kind = "Regressor" if label.dtype.kind == "f" else "Classifier"
trees = getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0)
joblib.dump(pipeline.make_pipeline(columns, trees).fit(rows, label), sys.argv[2])
"""
_PREDICT = """
import sys, joblib, pandas as pd
model, rows = joblib.load(sys.argv[1]), pd.read_csv(sys.argv[2])
if hasattr(model, "classes_"):
    chances = model.predict_proba(rows)
    table = pd.DataFrame(chances, columns=[f"p_{label}" for label in model.classes_])
    table.insert(0, "prediction", model.classes_[chances.argmax(axis=1)])
else:
    table = pd.DataFrame({"prediction": model.predict(rows)})
table.to_csv(sys.argv[3], index=False)
"""


def _write(path: Path, unseen: pd.DataFrame, rows: int) -> None:
    header, *lines = unseen.drop(columns="label").to_csv(index=False).splitlines(keepends=True)
    with path.open("w", newline="") as file:
        file.write(header)
        file.writelines(lines[n % len(lines)] for n in range(rows))


def _costs(experiment: Experiment, name: str, folder: Path) -> list[Row]:
    market, study, fitted, new, out = (
        str(folder / own) for own in ("market", "study", "pipeline.joblib", "new.csv", "out.csv")
    )
    unseen, table = write_usual(name, Path(market)), []
    values = {"market.path": market, "out": study, "runtime.state": folder / "state"}
    launch("run", configure(["market=folder", f"budget={BUDGET}", *experiment.extra], values))
    metered([sys.executable, "-c", _FIT, market, fitted])
    commands = (
        [sys.executable, "-c", _PREDICT, fitted, new, out],
        [sys.executable, "-m", "marketplace.cli", "predict", study, new, "--output", out],
    )
    for size, repeats in _REPEATS.items():
        _write(Path(new), unseen, rows := max(experiment.rows(size), 10))
        runs = [[metered(command) for command in commands] for _ in range(repeats)]
        theirs, ours = map(min, zip(*runs, strict=True))
        table.append(
            {
                "table": f"{name}, {rows:,} rows",
                "seconds, scikit-learn and ours": f"{theirs[0]:.2f}, {ours[0]:.2f}",
                "time ratio": f"{ours[0] / theirs[0]:.2f}",
                "peak MB": f"{theirs[1]:,.0f}, {ours[1]:,.0f}",
            }
        )
    return table


def predict(experiment: Experiment) -> Findings:
    cases, table = experiment.only([*TABLES, "drift"]), []
    for name in (name for name in cases if name in TABLES):
        with tempfile.TemporaryDirectory(prefix="fedmarket-") as folder:
            table += _costs(experiment, name, Path(folder))
    shares, details = drift(experiment) if "drift" in cases else ([], None)
    return Findings(table, details, further={"drift": shares})
