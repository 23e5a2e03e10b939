"""A random few of each table's studies of `bench natural`, at epsilon 8 and exactly.

All are quoted and bought with each seller's own noise. Where the sellers can fill the budget, the
same study is also run exactly, and with shared noise.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from marketplace.experiments.bench.markets import all_markets
from marketplace.experiments.bench.natural import (
    BUDGET,
    by_table_and_kind,
    cases_of,
    held,
    lead,
    measured,
)
from marketplace.experiments.bench.verdicts import ratio
from marketplace.experiments.experiment import Experiment, Findings, Row

_Noises = dict[str, Row]  # one study under each kind of noise


def _kept(name: str, studies: list[_Noises]) -> Row:
    runs = {noise: [study[noise] for study in studies] for noise in studies[0]}
    gains = {noise: np.array([lead(r, r["own"]) for r in own]) for noise, own in runs.items()}
    seconds = {noise: sum(run["seconds"] for run in own) for noise, own in runs.items()}
    return {
        "buyers": name,
        "studies": len(studies),
        "exact gain": f"{gains['none'].mean():+.3f}",
        "own noise": f"{gains['own'].mean():+.3f}",
        "shared noise": f"{gains['shared'].mean():+.3f}",
        "kept, own": ratio(gains["own"], gains["none"]),
        "kept, shared": ratio(gains["shared"], gains["none"]),
        "time, own": f"{seconds['own'] / seconds['none']:.2f}",
        "time, shared": f"{seconds['shared'] / seconds['none']:.2f}",
    }


def _studies(experiment: Experiment) -> Iterator[_Noises]:
    for _, _, cases in cases_of(experiment, all_markets(experiment)):
        for case in cases:
            own = measured(experiment, replace(case, noise="own"))
            if sum((own.get("rows") or {}).values()) == BUDGET:
                exact = measured(experiment, replace(case, noise="none"))
                shared = measured(experiment, replace(case, noise="shared"))
                yield {"none": exact, "own": own, "shared": shared}
            elif "refused" not in own:
                yield {"own": own}


def _groups(studies: list[_Noises]) -> dict[str, list[_Noises]]:
    groups = by_table_and_kind(studies, lambda study: study["own"])
    return groups | ({"all": studies} if studies else {})


def private(experiment: Experiment) -> Findings:
    studies = list(_studies(experiment))
    compared = _groups([study for study in studies if "none" in study])
    quotes = [
        {"buyers": name, "studies": len(own)} | held([study["own"] for study in own])
        for name, own in _groups(studies).items()
    ]
    table = [_kept(name, own) for name, own in compared.items()]
    return Findings(table, studies, further={"quotes": quotes})
