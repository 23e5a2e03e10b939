"""A usual study against scikit-learn's fit of the pooled rows, as whole processes."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from marketplace.experiments.bench.growth import metered, study_cost
from marketplace.experiments.bench.usual import TABLES, write_usual
from marketplace.experiments.experiment import Experiment, Findings

_REPEATS = 3
# Its network has the size of a study's, and makes as many passes.
_POOLED = """
import sys, pathlib
import pandas as pd
from sklearn import compose, ensemble, impute, neural_network, pipeline, preprocessing

rows = pd.concat(map(pd.read_csv, pathlib.Path(sys.argv[1]).rglob("*.csv")), ignore_index=True)
y, numbers = rows.pop("label"), rows.select_dtypes("number").columns
x = compose.make_column_transformer(
    (pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), numbers),
    remainder=preprocessing.OneHotEncoder(sparse_output=False),
).fit_transform(rows)
kind = "Regressor" if y.dtype.kind == "f" else "Classifier"
getattr(ensemble, "HistGradientBoosting" + kind)().fit(x, y)
network = getattr(neural_network, "MLP" + kind)
network(hidden_layer_sizes=(64,), max_iter=30).fit(x, y)
"""


def study(experiment: Experiment) -> Findings:
    """The two take turns, and each figure is a median."""
    table = []
    for name in experiment.only(TABLES):
        with tempfile.TemporaryDirectory(prefix="fedmarket-") as market:
            write_usual(name, Path(market))
            runs = [
                [
                    *study_cost(experiment, Path(market)),
                    *metered([sys.executable, "-c", _POOLED, market]),
                ]
                for _ in range(_REPEATS)
            ]
        ours, peak, pooled, _ = np.median(runs, axis=0)
        seconds = {"study (s)": f"{ours:.1f}", "pooled (s)": f"{pooled:.1f}"}
        table.append(
            {"table": name, **seconds, "ratio": f"{ours / pooled:.1f}", "peak MB": f"{peak:.0f}"}
        )
    return Findings(table)
