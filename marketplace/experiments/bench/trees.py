"""Federated trees against scikit-learn on the pooled rows, and against FedXgbBagging.

One source of a table is the buyer, and the whole stock of all others is bought. Every model is
scored on all of the buyer's rows. Times cover training alone, on one thread, with the rows loaded.
"""

import importlib.util
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from marketplace.data.encoder import model_inputs
from marketplace.errors import InputError
from marketplace.experiments.bench.rivals import sentences
from marketplace.experiments.bench.tables import (
    dealt,
    frames,
    natural_tables,
    typed_sources,
    usual_score,
)
from marketplace.experiments.experiment import Experiment, Findings, Row
from marketplace.experiments.harness import Harness, harness
from marketplace.learning.learners import get_learner
from marketplace.party.policy import Policy
from marketplace.seeds import generator
from seller_client import Seller
from seller_client.tallies import Tallies

T = TypeVar("T")
_REPEATS = 3  # of each timed training; the fastest counts
# XGBoost's rate in Flower's quickstart, and a lower one, since the sellers' trees are added up.
# Each table is credited with whichever did better on it.
_ETAS = (0.1, 0.03)


def _fastest(work: Callable[[], T]) -> tuple[T, float, float]:
    """The result, and the least seconds on the clock and of the processor."""
    times = []
    for _ in range(_REPEATS):
        wall, processor = time.perf_counter(), time.process_time()
        result = work()
        times.append((time.perf_counter() - wall, time.process_time() - processor))
    wall, processor = np.min(times, axis=0).tolist()
    return result, wall, processor


@dataclass(frozen=True)
class _Rows:
    """The sellers' rows and the buyer's, as the baselines read them."""

    x: list[pd.DataFrame]
    y: list[np.ndarray]
    new: pd.DataFrame
    truth: np.ndarray
    outputs: int

    @classmethod
    def of(cls, bench: Harness) -> "_Rows":
        layout, parties = bench.agreement.layout, [worker.data for worker in bench.workers]
        *x, new = frames(parties, layout)
        *y, truth = (party.labels.under(layout) for party in parties if party.labels)
        return cls(x, y, new, truth, layout.outputs)


def _ours(bench: Harness, truth: np.ndarray) -> Row:
    """The time and score with exact histograms, and the score under a kit's default `min_bin`."""
    spec, layout, stock = bench.agreement.model, bench.agreement.layout, bench.market.stock
    learner, buyer = get_learner(spec)(spec, layout), bench.workers[-1].data
    new = model_inputs(buyer, np.arange(buyer.rows), layout, learner.reads_missing)
    everything = bench.trials([stock / stock.sum()], int(stock.sum()))
    sellers = [worker for worker in bench.workers if isinstance(worker, Seller)]

    def train() -> np.ndarray:
        return bench.weights(everything)[0]

    exchanges, logged = bench.federation.store.exchanges(), len(sellers[0].ledger.sent())
    weights, wall, processor = _fastest(train)
    exchanges = (bench.federation.store.exchanges() - exchanges) // _REPEATS
    sent = sum(entry["size"] for entry in sellers[0].ledger.sent()[logged:]) / _REPEATS
    for seller in sellers:
        seller.tallies = Tallies(seller.sampler, Policy(min_update=1), seller.masks)
    metric, score = usual_score(truth, learner.predict(weights, new))
    merged = usual_score(truth, learner.predict(train(), new))[1]
    costs = {"wall": wall, "processor": processor, "exchanges": exchanges, "megabytes": sent / 1e6}
    return {"metric": metric, "ours": score, "merged": merged, **costs}


def _pooled(rows: _Rows) -> Row:
    x, y = pd.concat(rows.x), np.concatenate(rows.y)
    kind = HistGradientBoostingRegressor if rows.outputs == 1 else HistGradientBoostingClassifier
    model, wall, processor = _fastest(lambda: kind(random_state=0).fit(x, y))
    outputs = np.zeros((len(rows.new), rows.outputs))
    if rows.outputs == 1:
        outputs[:, 0] = model.predict(rows.new)
    else:
        outputs[:, model.classes_] = model.predict_proba(rows.new)
    score = usual_score(rows.truth, outputs)[1]
    return {"pooled": score, "pooled wall": wall, "pooled processor": processor}


def _bagged(rows: _Rows) -> Row:
    from marketplace.experiments.bench.bagging import bagged_outputs

    outputs = {e: bagged_outputs(rows.x, rows.y, rows.new, rows.outputs, e) for e in _ETAS}
    return {f"bagged {eta}": usual_score(rows.truth, own)[1] for eta, own in outputs.items()}


def _line(name: str, metric: str, mean: pd.Series) -> Row:
    return {
        "table": name,
        "score": metric,
        "trees": f"{mean['ours']:.3f}",
        f"min_bin {Policy().min_bin}": f"{mean['merged']:.3f}",
        "pooled": f"{mean['pooled']:.3f}",
        "bagging": f"{mean['bagged']:.3f}",
        "seconds": f"{mean['wall']:.2f} / {mean['pooled wall']:.2f}",
        "ratio": f"{mean['ratio']:.1f}",
        "CPU ratio": f"{mean['processor ratio']:.1f}",
        "exchanges": f"{mean['exchanges']:.0f}",
        "MB a seller": f"{mean['megabytes']:.1f}",
    }


def trees(experiment: Experiment) -> Findings:
    if importlib.util.find_spec("xgboost") is None:
        raise InputError("this benchmark needs XGBoost; run: pip install 'fedmarket[bench]'")
    overrides, details = experiment.overrides("model=trees"), []
    for name, table in natural_tables(experiment):
        if any(sentences(rows) for rows in typed_sources(table).values()):
            continue
        sources = generator("buyers", name).permutation(list(table.sources)).tolist()
        for buyer in dict.fromkeys(sources[seed % len(sources)] for seed in experiment.seeds):
            print(name, buyer, file=sys.stderr)
            with (
                dealt(table, buyer) as folder,
                harness(overrides, **{"market.path": folder}) as bench,
                threadpool_limits(1),
            ):
                rows = _Rows.of(bench)
                found = _ours(bench, rows.truth) | _pooled(rows) | _bagged(rows)
            details.append({"table": name, "buyer": buyer, **found})
    by_table = pd.DataFrame(details).groupby("table")
    means, metrics = by_table.mean(numeric_only=True), by_table["metric"].first()
    means["bagged"] = means[[f"bagged {eta}" for eta in _ETAS]].max(axis=1)
    means["ratio"] = means["wall"] / means["pooled wall"]
    means["processor ratio"] = means["processor"] / means["pooled processor"]
    lines = [_line(str(name), metrics[name], mean) for name, mean in means.iterrows()]
    return Findings([*lines, _line("mean", "", means.mean())], details)
