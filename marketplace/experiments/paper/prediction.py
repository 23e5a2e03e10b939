"""Fig. 1, 5 and 9: how well trials predict other mixtures and larger budgets."""

import numpy as np
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import r2_score

from marketplace.experiments.experiment import Experiment, Findings, spread
from marketplace.experiments.paper.sweeps import Sweep, sweep, sweeps
from marketplace.report.canvas import canvas, legend_below
from marketplace.selection.estimators import ESTIMATORS, fit, project_scale

_DRAWN = ("linear", "pseudo_quadratic", "quadratic", "enhanced")


def _ladders(experiment: Experiment, dataset: str) -> tuple[list[int], list[list[Sweep]]]:
    """The paper's three budgets, and for each seed a sweep at each of them."""
    budgets = [experiment.rows(rows) for rows in (4_000, 8_000, 15_000)]
    if dataset == "mnist" and experiment.preset == "quick":  # the 5,000 rows that need no download
        dataset, budgets = "mnist5k", [240, 480, 900]
    ladders = [
        [sweep(experiment, "skew", dataset, s, n) for n in budgets] for s in experiment.seeds
    ]
    return budgets, ladders


def persistence(experiment: Experiment) -> Findings:
    """Fig. 1: whether good mixtures stay good as the budget grows."""
    figure, panels = canvas(1, len(experiment.cases), size=(5.4, 3.2))
    table, details = [], {}
    for axes, dataset in zip(panels, experiment.cases, strict=True):
        budgets, ladders = _ladders(experiment, dataset)
        scores = np.array([[run.scores for run in ladder] for ladder in ladders])
        details[dataset] = found = {
            "Spearman, least and greatest budget": [
                spearmanr(s[0], s[-1]).statistic for s in scores
            ],
            "points lost by the early best": [
                100 * (s[-1].max() - s[-1, s[0].argmax()]) for s in scores
            ],
        }
        table.append({"data": dataset, **{name: spread(values) for name, values in found.items()}})
        ranked = np.argsort(-scores[0, 0])
        for number in ranked[np.linspace(0, len(ranked) - 1, 6).astype(int)]:
            label = str(ladders[0][0].points.mixtures[number].tolist())
            axes.plot(budgets, scores[0, :, number], marker="o", label=label)
        axes.set(title=dataset, xlabel="budget", ylabel="accuracy")
        axes.legend(title="mixture", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return Findings(table, details, figure)


def estimators(experiment: Experiment) -> Findings:
    """Fig. 5: estimators fitted on 70% of the mixtures and tested on the rest."""
    figure, panels = canvas(len(experiment.cases), len(_DRAWN), size=(3.2, 2.9))
    table, details = [], {}
    for row, dataset in enumerate(experiment.cases):
        runs = sweeps(experiment, "skew", dataset)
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


def projection(experiment: Experiment) -> Findings:
    """Fig. 9: fits at two budgets, projected to a third by eq. 8."""
    figure, panels = canvas(1, len(experiment.cases), size=(3.6, 3.2))
    table, details = [], {}
    for axes, dataset in zip(panels, experiment.cases, strict=True):
        budgets, ladders = _ladders(experiment, dataset)
        found: dict[str, list[float]] = {}
        for seed, (*trials, unseen) in zip(experiment.seeds, ladders, strict=True):
            small, large = (
                fit("enhanced", r.points, r.scores, r.singles)(r.points) for r in trials
            )
            guess = project_scale(small, large, (budgets[0], budgets[1]), unseen.points.sizes)
            axes.scatter(unseen.scores, guess, s=14, label=f"seed {seed}")
            # The control takes the fit at the larger trial budget as it is.
            for name, values in (("", guess), (" without eq. 8", large)):
                correlation = pearsonr(unseen.scores, values).statistic
                error = 100 * np.abs(unseen.scores - values).mean()
                found.setdefault(f"Pearson{name}", []).append(correlation)
                found.setdefault(f"error in points{name}", []).append(error)
        details[dataset] = found
        table.append({"data": dataset, **{name: spread(values) for name, values in found.items()}})
        axes.axline((unseen.scores.mean(),) * 2, slope=1, color="grey", linewidth=0.8)
        axes.set(title=dataset, xlabel=f"accuracy at {budgets[-1]:,} rows", ylabel="projected")
    legend_below(figure)
    return Findings(table, details, figure)
