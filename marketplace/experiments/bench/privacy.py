"""What each kind of release gives away, beside what the selector makes of it."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer

from marketplace.audit.releases import run_audit
from marketplace.config.compose import configure
from marketplace.experiments.bench.guarantee import TABLES
from marketplace.experiments.bench.selection import (
    MARKETS,
    best_mixture,
    budget_of,
    rescored,
    studied,
)
from marketplace.experiments.experiment import Experiment, Findings

_RELEASES = {
    "rows": ["release=rows"],
    "groups": [],
    **{f"dp {epsilon}": ["release=dp", f"release.epsilon={epsilon}"] for epsilon in (0.5, 1, 4)},
}


def _leakage(release: list[str], table: bool) -> list[float]:
    """The worst party's share of recovered rows, and its membership AUC."""
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as name:
        folder, file = Path(name), None
        settings = configure(["market=skew", "market.dataset=fashion", *release])
        if table:
            frame = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "label"})
            frame.to_csv(file := folder / "table.csv", index=False)
            bounds = {column: (values.min(), values.max()) for column, values in frame.items()}
            settings = configure(release, {"data.bounds": bounds})
        audits = run_audit(settings, file, folder).values()
        return [max(a.identified for a in audits), max(a.membership_auc or 0 for a in audits)]


def _regret(experiment: Experiment, case: str, seed: int, release: list[str]) -> float:
    study = studied(
        experiment, case, seed, f"budget={budget_of(case)}", "selector=guarded", *release
    )
    best = rescored(experiment, case, seed, best_mixture(experiment, case).tolist())
    return 100 * (best - rescored(experiment, case, seed, study["mixture"]))


def privacy(experiment: Experiment) -> Findings:
    """The cases are the markets on which releases are compared, and the further `TABLES`."""
    table, details, cases = [], {}, experiment.only([*MARKETS, *TABLES])
    markets = [case for case in cases if case in MARKETS]
    for name, release in _RELEASES.items() if markets or not cases else []:
        row = {"release": name}
        for data in ("Fashion", "table"):
            measure = partial(_leakage, release, data == "table")
            recovered, auc = experiment.noted(["audit", data, release], measure)
            row |= {f"{data}: recovered": f"{recovered:.1%}", f"{data}: AUC": f"{auc:.2f}"}
        for case in markets:
            regrets = [_regret(experiment, case, seed, release) for seed in experiment.seeds]
            row[f"regret, {case}"], details[f"{name} {case}"] = f"{np.mean(regrets):.1f}", regrets
        table.append(row)
    further = {case: list(TABLES[case](experiment)) for case in cases if case in TABLES}
    return Findings(table, details, further=further)
