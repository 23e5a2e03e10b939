"""The four strategies against outside values, each driven by Flower's own `Strategy.start`."""

import logging
from functools import partial

import numpy as np

from marketplace.experiments.experiment import Experiment, Findings, spread
from marketplace.experiments.harness import harness
from marketplace.report.canvas import canvas, legend_below

# Flower's niid_bench baseline: Fashion-MNIST, Dirichlet 0.5, 50 rounds of 10 epochs, best round.
_OUTSIDE = {"fedavg": 88.09, "fedprox": 88.15, "scaffold": 88.44, "fednova": 88.22}


def _accuracies(overrides: list[str]) -> list[float]:
    logging.getLogger("flwr").setLevel(logging.WARNING)
    with harness(overrides) as bench:
        stock, averaging = bench.market.stock, bench.averaging
        strategy = averaging.strategy_for(bench.trials([stock / stock.sum()], int(stock.sum())))
        result = strategy.start(
            bench.federation.dispatcher.grid, averaging.fresh(1), averaging.rounds
        )
        return [100 * np.ravel(m["score"])[0] for m in result.evaluate_metrics_clientapp.values()]


def outside_values(experiment: Experiment) -> Findings:
    epochs = 10 if experiment.preset == "paper" else 1
    figure, [axes] = canvas(size=(6, 3.6))
    table, details = [], {}
    for name in experiment.only(list(_OUTSIDE)):
        own = [f"strategy={name}", f"training.epochs={epochs}"]
        own += ["strategy.mu=0.01"] if name == "fedprox" else []
        runs = [experiment.overrides(*own, f"seed={seed}") for seed in experiment.seeds]
        details[name] = [experiment.noted(["rounds", o], partial(_accuracies, o)) for o in runs]
        best = np.nanmax(details[name], axis=1)
        gap = f"{best.mean() - _OUTSIDE[name]:+.2f}"
        table.append(
            {"strategy": name, "outside": _OUTSIDE[name], "ours": spread(best), "gap": gap}
        )
        curve = np.mean(details[name], axis=0)
        axes.plot(np.arange(len(curve)) + 1, curve, label=name)
    axes.set(xlabel="round", ylabel="accuracy (%)", ylim=(70, 92))
    legend_below(figure)
    return Findings(table, details, figure)
