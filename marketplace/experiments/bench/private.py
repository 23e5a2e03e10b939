"""The studies of `bench natural` at epsilon 8, beside the exact ones.

All are quoted and bought with each seller's own noise. Where the sellers of a table in `tables=DIR`
can fill the budget, the same study is also run exactly, and with shared noise.
"""

from dataclasses import replace

import numpy as np

from marketplace.experiments.bench.markets import all_markets
from marketplace.experiments.bench.natural import BUDGET, cases_of, gain_of, held, measured
from marketplace.experiments.bench.tables import natural_tables
from marketplace.experiments.experiment import Experiment, Findings, Row


def _kept(name: str, runs: list[dict[str, Row]]) -> Row:
    """Each entry of `runs` has one study under each kind of noise."""
    gains = {noise: np.mean([gain_of(own[noise]) for own in runs]) for noise in runs[0]}
    seconds = {noise: sum(own[noise]["seconds"] for own in runs) for noise in runs[0]}
    return {
        "table": name,
        "studies": len(runs),
        "exact gain": f"{gains['none']:+.3f}",
        "own noise": f"{gains['own']:+.3f}",
        "shared noise": f"{gains['shared']:+.3f}",
        "kept, own": f"{gains['own'] / gains['none']:.0%}",
        "kept, shared": f"{gains['shared'] / gains['none']:.0%}",
        "time": f"{seconds['own'] / seconds['none']:.2f}",
    }


def private(experiment: Experiment) -> Findings:
    given = {name for name, _ in natural_tables(experiment.model_copy(update={"cases": []}))}
    runs, compared = [], dict[str, list[dict[str, Row]]]()
    for market, _, cases in cases_of(experiment, all_markets(experiment)):
        for case in cases:
            runs.append(own := measured(experiment, replace(case, noise="own")))
            if market.name in given and sum(own.get("rows", {}).values()) == BUDGET:
                exact = measured(experiment, replace(case, noise="none"))
                shared = measured(experiment, replace(case, noise="shared"))
                found = {"none": exact, "own": own, "shared": shared}
                compared.setdefault(market.name, []).append(found)
    compared["all"] = [own for table in compared.values() for own in table]
    finished = [run for run in runs if "refused" not in run]
    kinds = {
        k: [r for r in finished if r["kind"] == k] for k in dict.fromkeys(r["kind"] for r in runs)
    }
    quotes = [
        {"buyers": name, "studies": len(own)} | held(own)
        for name, own in (kinds | {"all": finished}).items()
    ]
    table = [_kept(name, own) for name, own in compared.items() if own]
    return Findings(table, {"own": runs, "compared": compared["all"]}, further={"quotes": quotes})
