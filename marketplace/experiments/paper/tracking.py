"""Fig. 3, 4, 7 and 10 to 13: how closely distance tracks accuracy."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import spearmanr

from marketplace.experiments.experiment import Experiment, Findings, spread
from marketplace.experiments.paper.sweeps import Sweep, sweeps
from marketplace.report.canvas import canvas, legend_below

_VARIANTS = {
    "FedAvg": ["strategy=fedavg"],
    "FedProx 0.1": [],
    "FedProx 0.3": ["strategy=fedprox", "strategy.mu=0.3"],
    "SCAFFOLD": ["strategy=scaffold"],
    "FedNova": ["strategy=fednova"],
}


def _scatter(axes: Axes, distances: np.ndarray, run: Sweep, title: str, measure: str) -> None:
    sources = (run.points.mixtures > 0).sum(axis=1)
    for count in (1, 2, 3):
        chosen = sources == count
        axes.scatter(distances[chosen], run.scores[chosen], s=18, label=f"{count} of 3 sellers")
    axes.set(title=title, xlabel=measure, ylabel="accuracy")


def combined_against_aggregated(experiment: Experiment) -> Findings:
    markets = ["skew"] if experiment.name == "fig3" else ["mislabel", "imbalance"]
    figure, panels = canvas(len(experiment.cases), 2 * len(markets), size=(3.6, 2.9))
    axes, table, details = iter(panels), [], {}
    for dataset, market in itertools.product(experiment.cases, markets):
        runs = sweeps(experiment, market, dataset)
        row = {"data": dataset, "market": market}
        for name in ("CombineWad", "AggWad"):
            distances = [
                r.points.distances if name == "CombineWad" else r.points.mixtures @ r.singles
                for r in runs
            ]
            found = [spearmanr(d, r.scores).statistic for d, r in zip(distances, runs, strict=True)]
            row[name], details[f"{dataset} {market} {name}"] = spread(found), found
            _scatter(next(axes), distances[0], runs[0], f"{dataset}, {market}", name)
        table.append(row)
    legend_below(figure)
    return Findings(table, details, figure)


def by_aggregator(experiment: Experiment) -> Findings:
    figure, panels = canvas(len(experiment.cases), len(_VARIANTS), size=(3, 2.7), sharey="row")
    table, details = [], {}
    for axes, (dataset, name) in zip(
        panels, itertools.product(experiment.cases, _VARIANTS), strict=True
    ):
        runs = sweeps(experiment, "skew", dataset, *_VARIANTS[name])
        found = {
            "Spearman": [spearmanr(run.points.distances, run.scores).statistic for run in runs],
            "best accuracy": [run.scores.max() for run in runs],
            "training loss": [np.nanmedian(run.losses) for run in runs],
        }
        details[f"{dataset} {name}"] = found
        table.append(
            {"data": dataset, "strategy": name, **{k: spread(v) for k, v in found.items()}}
        )
        _scatter(axes, runs[0].points.distances, runs[0], f"{dataset}, {name}", "CombineWad")
    legend_below(figure)
    return Findings(table, details, figure)
