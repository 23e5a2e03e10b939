"""Fig. 1 and 9: what happens to a mixture as the budget grows."""

import numpy as np
from scipy.stats import pearsonr, spearmanr

from marketplace.lab.experiment import Experiment, Findings, spread
from marketplace.lab.paper.sweeps import Sweep, sweep
from marketplace.report.canvas import canvas
from marketplace.selection.estimators import fit, project_scale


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
    figure, panels = canvas(1, len(experiment.cases))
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
        axes.legend(fontsize=7)
    return Findings(table, details, figure)


def projection(experiment: Experiment) -> Findings:
    figure, panels = canvas(1, len(experiment.cases), size=(3.6, 3.2))
    table, details = [], {}
    for axes, dataset in zip(panels, experiment.cases, strict=True):
        budgets, ladders = _ladders(experiment, dataset)
        pairs = []
        for *trials, unseen in ladders:
            small, large = (
                fit("enhanced", r.points, r.scores, r.singles)(r.points) for r in trials
            )
            guess = project_scale(small, large, (budgets[0], budgets[1]), unseen.points.sizes)
            pairs.append((unseen.scores, guess))
            axes.scatter(*pairs[-1], s=14)
        details[dataset] = found = {
            "Pearson": [pearsonr(*pair).statistic for pair in pairs],
            "error in points": [100 * np.abs(true - guess).mean() for true, guess in pairs],
        }
        table.append({"data": dataset, **{name: spread(values) for name, values in found.items()}})
        axes.axline((pairs[0][0].mean(),) * 2, slope=1, color="grey", linewidth=0.8)
        axes.set(title=dataset, xlabel=f"accuracy at {budgets[-1]:,} rows", ylabel="projected")
    return Findings(table, details, figure)
