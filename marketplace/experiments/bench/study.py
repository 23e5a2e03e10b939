"""A usual study against scikit-learn's fit of the pooled rows, as whole processes."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from marketplace.experiments.bench.growth import metered, study_cost
from marketplace.experiments.bench.usual import TABLES, write_usual
from marketplace.experiments.experiment import Experiment, Findings

_REPEATS = 3
# The pooled network's units and most passes: scikit-learn's defaults, and those of a study's own.
_NETWORKS = {"default": ("100", "200"), "small": ("64", "30")}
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
network(hidden_layer_sizes=int(sys.argv[2]), max_iter=int(sys.argv[3])).fit(x, y)
"""


def study(experiment: Experiment) -> Findings:
    """They take turns, and each figure is a median."""
    table = []
    for name in experiment.only(TABLES):
        with tempfile.TemporaryDirectory(prefix="fedmarket-") as market:
            write_usual(name, Path(market))
            fits = [[sys.executable, "-c", _POOLED, market, *own] for own in _NETWORKS.values()]
            runs = [
                [study_cost(experiment, Path(market)), *map(metered, fits)] for _ in range(_REPEATS)
            ]
        ours, *pooled = np.median(runs, axis=0)[:, 0]
        ratios = {
            f"{network} MLP: seconds, ratio": f"{own:.1f}, {ours / own:.1f}"
            for network, own in zip(_NETWORKS, pooled, strict=True)
        }
        table.append({"table": name, "study (s)": f"{ours:.1f}", **ratios})
    return Findings(table)
