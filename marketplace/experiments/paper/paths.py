"""Fig. 6: where the paper's selector leads, and what is gained on the way."""

import itertools
from functools import partial

import numpy as np
from matplotlib.ticker import MaxNLocator

from marketplace.experiments.experiment import Experiment, Findings, spread
from marketplace.experiments.harness import harness, throwaway
from marketplace.experiments.paper.sweeps import settings_of
from marketplace.report.canvas import COLOURS, canvas, legend_below

_STARTS = {"skew": "{a:0.08,b:0.06,c:0.86}", "mislabel": "{a:1,b:1,c:1}"}


def _ascent(overrides: list[str], budget: int) -> dict[str, np.ndarray]:
    result = throwaway("run", overrides)
    path = np.array([list(mixture.values()) for mixture in result.path or []])
    with harness(overrides) as bench:
        return {"path": path, "scores": bench.scores(path[[0, -1]], budget, repeats=2)}


def ascents(experiment: Experiment) -> Findings:
    figure, panels = canvas(len(experiment.cases), len(_STARTS))
    table, details, budget = [], {}, experiment.rows(15_000)
    own = ["selector=paper", f"budget={budget}", f"pilot={experiment.rows(8_000)}"]
    for axes, (dataset, market) in zip(
        panels, itertools.product(experiment.cases, _STARTS), strict=True
    ):
        start = f"selector.start={_STARTS[market]}"
        every = [settings_of(experiment, market, dataset, s, *own, start) for s in experiment.seeds]
        runs = [experiment.noted(["ascent", o], partial(_ascent, o, budget)) for o in every]
        ends = np.array([run["path"][-1] for run in runs]).T
        before, after = 100 * np.array([run["scores"] for run in runs]).T
        details[f"{dataset} {market}"] = runs
        table.append(
            {"data": dataset, "market": market}
            | {name: spread(shares) for name, shares in zip("abc", ends, strict=True)}
            | {"accuracy before": spread(before, 1), "after": spread(after, 1)}
        )
        for run in runs:  # every seed, since they differ widely
            axes.set_prop_cycle(color=COLOURS)
            axes.plot(run["path"], marker=".", label=list("abc") if run is runs[0] else None)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(title=f"{dataset}, {market}", xlabel="step", ylabel="share", ylim=(-0.03, 1.03))
    legend_below(figure)
    return Findings(table, details, figure)
