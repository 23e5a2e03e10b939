"""Real tables, with each source in turn as the buyer: the delivered model, and the verdict.

A buyer keeps a few of its rows, and the rest, which no study sees, give the true scores.
"""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import pandas as pd

from buyer_client import Buyer
from marketplace.config.compose import configure
from marketplace.data.encoder import model_inputs
from marketplace.data.folder import BUYER
from marketplace.data.reader import read
from marketplace.errors import RefusedError
from marketplace.experiments.bench import rivals
from marketplace.experiments.bench.keeper import kept_score
from marketplace.experiments.bench.markets import Market, all_markets
from marketplace.experiments.bench.verdicts import buys, gain_held, share, true_gain, verdicts
from marketplace.experiments.experiment import Experiment, Findings, Row
from marketplace.files import file_name, write_model
from marketplace.learning.delivered import inputs_for, open_delivered
from marketplace.learning.modelfile import load_model
from marketplace.party.officer import sum_key
from marketplace.party.policy import kit_policy, local_policy
from marketplace.runtime.launch import accept, launch
from marketplace.seeds import generator
from marketplace.study.plan import Plan
from marketplace.study.regime.cheating import CHEATING
from marketplace.study.result import load_result
from marketplace.study.store import PLAN, STORE_FILE, Store

# The buyer's rows, and the true gain above which the verdict should be `buy`.
_CLEAR_GAINS = {100: 0.10, 400: 0.05}
BUDGET, EPSILON = 3_000, 8
_FEWEST_UNSEEN = 200
_WORTH = 1_000  # rows for 0.01 of the score, so that any real gain would pay for a purchase
SMALL_QUOTE = 400  # rows, beside which the largest offer lies far beyond the trials
_KEPT = {"rows", "design", "baseline", "predicted", "gain", "verdict", "achieved", "blend"}
_KEPT |= {"measured_gain"}
_Study = TypeVar("_Study")


@dataclass(frozen=True)
class Case:
    market: Market
    buyer: str
    own_rows: int | None  # None where the table says which rows are unseen
    seed: int
    shuffled: bool = False  # whether the sellers' labels are
    quoted: int | None = None  # the budget of a quote whose largest offer is then bought
    # In `bench private`: exact, or at epsilon 8 with each seller's own noise or with shared noise.
    noise: Literal["none", "own", "shared"] | None = None
    swapped: bool = False  # whether the sellers' classes are, or their quantities reversed
    keeps: bool = False  # whether a buyer that keeps five quotes is tried too


def cases_of(
    experiment: Experiment, markets: Iterable[Market]
) -> Iterator[tuple[Market, int, list[Case]]]:
    """For each seed and each of the markets that is asked for, all its buyers and sizes.

    With `studies`, so many of those are drawn.
    """
    known = {market.name: market for market in markets}
    for seed, name in product(experiment.seeds, experiment.only(list(known)) or known):
        market, cases = known[name], []
        for buyer, rows in sorted(market.sources.items()):
            spare = len(rows) / (2 if market.kind == "dated" else 1) - _FEWEST_UNSEEN
            sizes = [None] if "part" in rows else [own for own in _CLEAR_GAINS if own <= spare]
            cases += [Case(market, buyer, size, seed) for size in sizes]
        if experiment.studies is not None:
            drawn = generator(seed, name).permutation(len(cases))[: experiment.studies]
            cases = [cases[index] for index in drawn]
        yield market, seed, cases


def _study(experiment: Experiment, case: Case) -> Row:
    market, rng = case.market, generator(case.seed, "shuffle")
    own, unseen, sellers = market.cut(case.buyer, case.own_rows, case.seed)
    sellers = {file_name(name): rows for name, rows in sellers.items() if len(rows) >= 10}
    values: dict[str, object] = {
        "budget": min(case.quoted or BUDGET, sum(map(len, sellers.values())))
    }
    if case.shuffled:
        values |= {"worth": _WORTH, "prices": dict.fromkeys(sellers, 1)}
        for name, rows in sellers.items():
            outcome = rows.filter(["label", "event", "exposure"]).iloc[rng.permutation(len(rows))]
            sellers[name] = rows.assign(**outcome.set_axis(rows.index))
    if case.swapped:
        values |= {"worth": _WORTH, "prices": dict.fromkeys(sellers, 1)}
        every = np.unique(pd.concat(sellers.values()).label)
        others = np.roll(every, 1) if market.metric in ("accuracy", "roc_auc") else every[::-1]
        turned = dict(zip(every, others, strict=True))
        sellers = {name: own.assign(label=own.label.map(turned)) for name, own in sellers.items()}
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as scratch:
        folder, out = Path(scratch, "market"), Path(scratch, "out")
        (folder / "sellers").mkdir(parents=True)
        for name, rows in {"buyer": own, **{f"sellers/{n}": r for n, r in sellers.items()}}.items():
            rows.to_parquet(folder / f"{name}.parquet", index=False)
        unseen.to_parquet(Path(scratch, "unseen.parquet"), index=False)
        asked = "model=auto", "own_rows=true", *market.settings, f"seed={case.seed}"
        values |= {"market.path": folder, "out": out, "runtime.state": out / "parties"}
        values |= {"privacy.epsilon": EPSILON} if case.noise in ("own", "shared") else {}
        if case.noise == "shared":
            _make_peers(list(sellers), folder, out / "parties")
        settings, began = configure(experiment.overrides(*asked), values), time.process_time()
        try:
            result = load_result(launch("run", settings, step="quote" if case.quoted else "buy"))
            if case.quoted:
                accept(out, len(result.offers()) - 1, ())
                result = load_result(out)
        except RefusedError as error:
            if error.party != BUYER:
                raise
            return {"refused": str(error)}  # A small sample may all but lack a rare class.
        seconds = time.process_time() - began
        truth = true_scores(out, folder / "buyer.parquet", Path(scratch, "unseen.parquet"))
        if case.keeps:
            truth["kept"] = kept_score(settings, Path(scratch), Path(scratch, "unseen.parquet"))
    found = result.model_dump(include=_KEPT) | truth | {"seconds": seconds}
    found["accused"] = [note.code for note in result.notes if note.code in CHEATING]
    if case.shuffled or case.swapped or case.noise or result.rows is None:
        return found
    bought = [sellers[name].sample(rows, random_state=0) for name, rows in result.rows.items()]
    own, unseen, pooled = map(market.for_rivals, (own, unseen, pd.concat([own, *bought])))
    return found | {
        "alone": rivals.scores_alone(own, unseen, market.metric),
        "pooled": rivals.pooled_score(pooled, unseen, market.metric),
    }


def _make_peers(sellers: list[str], market: Path, state: Path) -> None:
    keys = {name: sum_key(state / name) for name in sellers}
    for name in sellers if len(sellers) > 1 else ():
        peers = {other: key for other, key in keys.items() if other != name}
        rules = {"peers": peers, "share_noise": True, "unpriced": "free", "free_rows": "all"}
        policy = kit_policy().model_copy(update=rules)
        write_model(market / "policies" / f"{name}.yaml", policy)


def true_scores(out: Path, own: Path, unseen: Path) -> dict[str, float]:
    """Those of the delivered model, of the buyer's own, and of the better purchased one alone."""
    model, metric = open_delivered(out), load_result(out).metric or ""
    with closing(Store(out / STORE_FILE)) as store:
        agreement = store.require(PLAN, Plan).agreement
    policy = local_policy(None, model.card.reading)
    with closing(Buyer(BUYER, own, policy, out / "parties" / BUYER)) as buyer:
        alone = buyer.own_rows(agreement).finish({}, {})
    data = read(unseen, model.card.reading)
    assert data.labels is not None
    x = model_inputs(data, np.arange(data.rows), model.layout, missing=True)
    score = partial(
        rivals.score_of, metric, data.labels.under(model.layout), model.layout.target_scale
    )
    files = [load_model(path) for path in out.glob("*.safetensors") if path.stem != "blend"]
    purchased = [
        score(learner.predict(weights, inputs_for(learner, x))) for learner, weights, _ in files
    ]
    return {
        "delivered": score(model.with_offsets(model.outputs(x))),
        "own": score(alone.outputs(x, {}, model.task) + alone.offsets),
        "purchased": (min if metric == "poisson_deviance" else max)(purchased),
    }


def _signed(summarise: Callable[[list[float]], float], leads: list[float]) -> str:
    return f"{summarise(leads):+.3f}" if leads else ""


def lead(run: Row, rival: float) -> float:
    """A deviance leads by the share that it is lower."""
    return 1 - run["delivered"] / rival if run["kind"] == "counts" else run["delivered"] - rival


def held(runs: list[Row]) -> Row:
    """How often the verdicts and the intervals of these studies were right."""

    def clear(run: Row) -> bool:
        return lead(run, run["own"]) > _CLEAR_GAINS.get(run["own_rows"], _CLEAR_GAINS[100])

    return {
        "buy, no gain": share([run for run in runs if true_gain(run) <= 0], buys),
        "buy, clear gain": share(list(filter(clear, runs)), buys),
        "score held": share(
            runs, lambda r: r["predicted"]["low"] <= r["delivered"] <= r["predicted"]["high"]
        ),
        "gain held": share(runs, gain_held),
    }


def _summary(name: str, everything: list[Row]) -> Row:
    finished = [run for run in everything if "refused" not in run]
    runs = [run for run in finished if not (run["shuffled"] or run["swapped"])]
    leads = [min(lead(run, own) for own in run["alone"].values()) for run in runs]
    either = [min(lead(run, run["own"]), lead(run, run["purchased"])) for run in runs]

    return {
        "buyers": name,
        "studies": len(runs),
        "refused": len(everything) - len(finished),
        "over alone": _signed(np.mean, leads),
        "at worst": _signed(min, leads),
        "over either": _signed(np.mean, either),
        "over pooled": _signed(np.mean, [lead(run, run["pooled"]) for run in runs]),
        **held(runs),
        "accused": share(runs, lambda run: bool(run["accused"])),
        "shuffled, bought": share(
            [run for run in finished if run["shuffled"]], lambda run: any(run["rows"].values())
        ),
    }


def measured(experiment: Experiment, case: Case) -> Row:
    about = {"table": case.market.name, "kind": case.market.kind}
    about |= {key: own for key, own in vars(case).items() if key != "market"}
    key = ["natural", *map(str, about.values()), experiment.extra]
    return about | experiment.noted(key, partial(_study, experiment, case))


def by_table_and_kind(
    studies: list[_Study], run_of: Callable[[_Study], Row]
) -> dict[str, list[_Study]]:
    return {
        name: [study for study in studies if run_of(study)[key] == name]
        for key in ("table", "kind")
        for name in dict.fromkeys(run_of(study)[key] for study in studies)
    }


def summarised(experiment: Experiment, cases: Iterable[Case]) -> Findings:
    """Run these studies, and sum them up by table, by kind and by size."""
    runs = [measured(experiment, case) for case in cases]
    usual = [run for run in runs if not run["quoted"]]
    groups = by_table_and_kind(usual, lambda run: run)
    groups |= {f"{n} own rows": [r for r in usual if r["own_rows"] == n] for n in _CLEAR_GAINS}
    groups |= {"all": usual, "largest offers": [run for run in runs if run["quoted"]]}
    table, quotes = (
        [of(n, own) for n, own in groups.items() if own] for of in (_summary, verdicts)
    )
    return Findings(table, runs, further={"verdicts": quotes})


def natural(experiment: Experiment) -> Findings:
    """A table's first buyer also meets shuffled labels, and its last also buys a far offer.

    With `free_rows`, the first also keeps five quotes, and the last also meets swapped labels.
    """
    cases: list[Case] = []
    sampled = any(own.startswith("free_rows=") for own in experiment.extra)
    for market, _, own in cases_of(experiment, all_markets(experiment)):
        cases += [replace(case, keeps=sampled and case is own[0]) for case in own]
        cases += [replace(first, shuffled=True) for first in own[:1]]
        cases += [replace(last, quoted=SMALL_QUOTE) for last in own[-1:]]
        # A time that is censored, or a count with its exposure, has no reverse.
        if sampled and not {"event", "exposure"} & set(next(iter(market.sources.values()))):
            cases += [replace(last, swapped=True) for last in own[-1:]]
    return summarised(experiment, cases)
