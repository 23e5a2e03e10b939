"""Fig. 5: estimators fitted on 70% of the mixtures and tested on the rest."""

import numpy as np
from sklearn.metrics import r2_score

from marketplace.experiments.experiment import Experiment, Findings, spread
from marketplace.experiments.paper.sweeps import sweep
from marketplace.report.canvas import canvas, legend_below
from marketplace.selection.estimators import ESTIMATORS, fit

_DRAWN = ("linear", "pseudo_quadratic", "quadratic", "enhanced")


def estimators(experiment: Experiment) -> Findings:
    figure, panels = canvas(len(experiment.cases), len(_DRAWN), size=(3.2, 2.9))
    table, details = [], {}
    for row, dataset in enumerate(experiment.cases):
        runs = [
            sweep(experiment, "skew", dataset, s, experiment.rows(4000)) for s in experiment.seeds
        ]
        cut = round(0.7 * len(runs[0].scores))  # the mixtures are in random order
        parts = {"fitted": slice(cut), "held out": slice(cut, None)}
        for name in ESTIMATORS:
            guesses = [fit(name, r.points[:cut], r.scores[:cut], r.singles)(r.points) for r in runs]
            found = {
                label: [
                    r2_score(r.scores[part], g[part]) for r, g in zip(runs, guesses, strict=True)
                ]
                for label, part in parts.items()
            }
            details[f"{dataset} {name}"] = found
            table.append(
                {"data": dataset, "estimator": name, **{k: spread(v) for k, v in found.items()}}
            )
            if name in _DRAWN:
                axes = panels[row * len(_DRAWN) + _DRAWN.index(name)]
                for label, part in parts.items():
                    axes.scatter(runs[0].scores[part], guesses[0][part], s=18, label=label)
                axes.axline((np.mean(runs[0].scores),) * 2, slope=1, color="grey", linewidth=0.8)
                axes.set(title=f"{dataset}, {name}", xlabel="accuracy", ylabel="predicted")
    legend_below(figure)
    return Findings(table, details, figure)
