"""What federation costs: a network trained across sellers, and on the same rows in one place."""

from functools import partial

import numpy as np

from marketplace.data.encoder import model_inputs
from marketplace.experiments.bench.plain import plain_pooled
from marketplace.experiments.bench.tables import dealt, natural_tables, usual_score
from marketplace.experiments.experiment import Experiment, Findings, Row, spread
from marketplace.experiments.harness import harness
from marketplace.learning.learners import agreed_learner

_IMAGES = {
    "skew": ["market=skew"],
    "pairs": ["market=pairs"],
    "cnn": ["market=skew", "model=cnn"],
    "resnet18": ["market=skew", "model=resnet18"],
}
_IMAGE_BUDGET, _TABLE_BUDGET = 5_000, 3_000


def _scores(overrides: list[str], most: int, **values: object) -> dict[str, float]:
    """Points on all of the buyer's rows, after an even purchase of `budget`, or else of `most`."""
    with harness(overrides, **values) as bench:
        budget = bench.settings.budget or min(most, int(bench.market.stock.sum()))
        [trial] = bench.trials([bench.market.even], budget)
        [federated] = bench.weights([trial])
        [buyer] = [worker.data for worker in bench.workers if worker.role == "buyer"]
        layout, learner = bench.agreement.layout, agreed_learner(bench.agreement)
        assert buyer.labels is not None
        x, y = model_inputs(buyer, np.arange(buyer.rows), layout), buyer.labels.under(layout)
        models = {"federated": federated, "pooled": plain_pooled(bench, trial)}
        return {k: 100 * usual_score(y, learner.predict(w, x))[1] for k, w in models.items()}


def _row(name: str, runs: list[dict[str, float]]) -> Row:
    cells = {key: spread([run[key] for run in runs], 1) for key in runs[0]}
    gaps = [run["pooled"] - run["federated"] for run in runs]
    return {"market": name, **cells, "behind by": spread(gaps, 1)}


def pooled(experiment: Experiment) -> Findings:
    cases, runs = experiment.only([*_IMAGES, "tables"]), dict[str, list[dict[str, float]]]()
    for case in (case for case in cases if case in _IMAGES):
        own = [*_IMAGES[case], "market.dataset=fashion", "market.buyer_rows=10000"]
        for seed in experiment.seeds:
            overrides = experiment.overrides(*own, f"seed={seed}")
            measure = partial(_scores, overrides, _IMAGE_BUDGET)
            runs.setdefault(case, []).append(experiment.noted(["pooled", overrides], measure))
    if "tables" in cases:
        for name, table in natural_tables(experiment.model_copy(update={"cases": []})):
            for seed in experiment.seeds:  # Each seed takes another source as the buyer.
                overrides = experiment.overrides("model=mlp", f"seed={seed}")
                with dealt(table, sorted(table.sources)[seed % len(table.sources)]) as folder:
                    scores = _scores(overrides, _TABLE_BUDGET, **{"market.path": folder})
                runs.setdefault(name, []).append(scores)
    return Findings([_row(name, own) for name, own in runs.items()], runs)
