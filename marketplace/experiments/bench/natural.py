"""Real tables, with each source in turn as the buyer: the delivered model, and the verdict.

A buyer keeps a few of its rows, and the rest, which no study sees, give the true scores.
"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.config.compose import configure
from marketplace.data.encoder import model_inputs
from marketplace.data.folder import BUYER
from marketplace.data.reader import read
from marketplace.errors import RefusedError
from marketplace.experiments.bench import rivals
from marketplace.experiments.bench.tables import natural_tables, typed_sources, usual_score
from marketplace.experiments.experiment import Experiment, Findings, Row
from marketplace.files import file_name
from marketplace.learning.blend.blender import Blender
from marketplace.learning.delivered import open_delivered
from marketplace.learning.metrics import get_metric
from marketplace.runtime.launch import launch
from marketplace.seeds import derive, generator
from marketplace.split import Split
from marketplace.study.regime.cheating import CHEATING
from marketplace.study.result import load_result

# The buyer's rows, and the true gain above which the verdict should be `buy`.
_CLEAR_GAINS = {100: 0.10, 400: 0.05}
_BUDGET, _FEWEST_UNSEEN = 3_000, 200
_ASIDE = 3  # One buyer in this many had no part in choosing the method's constants.
_WORTH = 1_000  # rows for 0.01 of the score, so that any real gain would pay for a purchase


@dataclass(frozen=True)
class _Case:
    table: str
    sources: dict[str, pd.DataFrame]
    buyer: str
    own_rows: int
    seed: int
    aside: bool

    def split(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The buyer's own rows, and its unseen ones."""
        rows = self.sources[self.buyer]
        order = generator(self.seed, "natural", self.buyer).permutation(len(rows))
        return rows.iloc[order[: self.own_rows]], rows.iloc[order[self.own_rows :]]

    def sellers(self, shuffled: bool) -> dict[str, pd.DataFrame]:
        rng = generator(self.seed, "shuffle")
        return {
            file_name(name): rows.assign(label=rng.permutation(rows.label)) if shuffled else rows
            for name, rows in self.sources.items()
            if name != self.buyer
        }


def _cases(experiment: Experiment) -> Iterator[_Case]:
    """Buyers are counted through all tables, so `cases` does not change which are set aside."""
    count = 0
    for name, table in natural_tables(experiment.model_copy(update={"cases": []})):
        sources = typed_sources(table)
        for buyer, rows in sorted(sources.items()):
            sizes = [size for size in _CLEAR_GAINS if len(rows) >= size + _FEWEST_UNSEEN]
            count += bool(sizes)
            for size in sizes if name in (experiment.cases or [name]) else []:
                for seed in experiment.seeds:
                    yield _Case(name, sources, buyer, size, seed, count % _ASIDE == 0)


def _study(experiment: Experiment, case: _Case, shuffled: bool) -> Row:
    (own, unseen), sellers = case.split(), case.sellers(shuffled)
    metric = rivals.metric_of(pd.concat(case.sources.values()).label)
    values: dict[str, object] = {"budget": min(_BUDGET, sum(map(len, sellers.values())))}
    if shuffled:
        values |= {"worth": _WORTH, "prices": dict.fromkeys(sellers, 1)}
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as scratch:
        market, out = Path(scratch, "market"), Path(scratch, "out")
        (market / "sellers").mkdir(parents=True)
        for name, rows in {"buyer": own, **{f"sellers/{n}": r for n, r in sellers.items()}}.items():
            rows.to_parquet(market / f"{name}.parquet", index=False)
        unseen.to_parquet(Path(scratch, "unseen.parquet"), index=False)
        asked = "model=auto", "own_rows=true", f"metric={metric}", f"seed={case.seed}"
        settings = configure(
            experiment.overrides(*asked), values | {"market.path": market, "out": out}
        )
        try:
            result = load_result(launch("run", settings))
        except RefusedError as error:
            if error.party != BUYER:
                raise
            return {"refused": str(error)}  # A small sample may all but lack a rare class.
        truth = _true_scores(
            out, market / "buyer.parquet", Path(scratch, "unseen.parquet"), case.seed
        )
    found = result.model_dump(
        include={
            "rows",
            "baseline",
            "predicted",
            "gain",
            "verdict",
            "declined",
            "achieved",
            "blend",
        }
    )
    found["accused"] = [note.code for note in result.notes if note.code in CHEATING]
    if shuffled or result.rows is None:
        return found | truth
    bought = [sellers[name].sample(rows, random_state=0) for name, rows in result.rows.items()]
    pooled = rivals.pooled_score(pd.concat([own, *bought]), unseen, metric)
    return found | truth | {"alone": rivals.scores_alone(own, unseen, metric), "pooled": pooled}


def _true_scores(out: Path, own: Path, unseen: Path, seed: int) -> dict[str, float]:
    """Those of the delivered model, and of the buyer's own, refitted with other random draws."""
    model = open_delivered(out)
    layout, parts = model.card.layout, []
    for data in (read(path, model.card.reading) for path in (own, unseen)):
        assert data.labels is not None
        x = model_inputs(data, np.arange(data.rows), model.layout, missing=True)
        parts.append((x, data.labels.under(layout)))
    (x, y), metric = parts[1], get_metric(load_result(out).metric or "")
    split = Split(len(parts[0][1]))
    alone, _ = Blender(*parts[0], split, model.layout, metric, derive(seed, "blend")).blend({})
    outputs = {"delivered": model.outputs(x), "own": alone.outputs(x, {}, model.task)}
    return {name: usual_score(y, found)[1] for name, found in outputs.items()}


def _share(runs: list[Row], holds: Callable[[Row], bool]) -> str:
    return f"{sum(map(holds, runs))}/{len(runs)}"


def _signed(summarise: Callable[[list[float]], float], leads: list[float]) -> str:
    return f"{summarise(leads):+.3f}" if leads else ""


def _summary(name: str, everything: list[Row]) -> Row:
    finished = [run for run in everything if "refused" not in run]
    runs = [run for run in finished if not run["shuffled"]]
    leads = [run["delivered"] - max(run["alone"].values()) for run in runs]

    def gain(run: Row) -> float:
        return run["delivered"] - run["own"]

    def buys(run: Row) -> bool:
        return run["verdict"] == "buy"

    return {
        "buyers": name,
        "studies": len(runs),
        "refused": len(everything) - len(finished),
        "over alone": _signed(np.mean, leads),
        "at worst": _signed(min, leads),
        "over pooled": _signed(np.mean, [run["delivered"] - run["pooled"] for run in runs]),
        "buy, no gain": _share([run for run in runs if gain(run) <= 0], buys),
        "buy, clear gain": _share([r for r in runs if gain(r) > _CLEAR_GAINS[r["own_rows"]]], buys),
        "score held": _share(
            runs, lambda r: r["predicted"]["low"] <= r["delivered"] <= r["predicted"]["high"]
        ),
        "gain held": _share(runs, lambda r: r["gain"]["low"] <= gain(r) <= r["gain"]["high"]),
        "accused": _share(runs, lambda run: bool(run["accused"])),
        "shuffled, bought": _share(
            [run for run in finished if run["shuffled"]], lambda run: any(run["rows"].values())
        ),
    }


def natural(experiment: Experiment) -> Findings:
    """The first buyer of each table and size also meets sellers whose labels are shuffled."""
    runs, met = [], set()
    for case in _cases(experiment):
        about = {key: getattr(case, key) for key in ("table", "buyer", "own_rows", "seed", "aside")}
        kind = case.table, case.own_rows, case.seed
        for shuffled in [False] if kind in met else [False, True]:
            key = ["natural", *map(str, about.values()), str(shuffled), experiment.extra]
            found = experiment.noted(key, partial(_study, experiment, case, shuffled))
            runs.append(about | {"shuffled": shuffled} | found)
        met.add(kind)
    groups = {name: [r for r in runs if r["table"] == name] for name in (r["table"] for r in runs)}
    groups |= {f"{n} own rows": [r for r in runs if r["own_rows"] == n] for n in _CLEAR_GAINS}
    groups["tuned on"] = [run for run in runs if not run["aside"]]
    groups |= {"set aside": [run for run in runs if run["aside"]], "all": runs}
    return Findings([_summary(name, own) for name, own in groups.items() if own], runs)
