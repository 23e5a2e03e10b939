"""How often `predict` warns of a real buyer's unseen rows, as they are and with a planted fault."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.config.compose import configure
from marketplace.data.drift import Drift
from marketplace.data.table import TableData
from marketplace.data.unseen import read_in_memory
from marketplace.experiments.bench.markets import all_markets
from marketplace.experiments.bench.natural import Case, cases_of
from marketplace.experiments.experiment import Experiment, Row
from marketplace.files import file_name
from marketplace.learning.delivered import Delivered, open_delivered
from marketplace.runtime.launch import launch
from marketplace.seeds import generator
from marketplace.wording import counted

_SIZES, _DRAWS = (1, 10, 100, 1_000), 10
_SOLD = 1_000  # rows of each seller
_QUICK = "model=linear", "training.rounds=2"  # What a model keeps of its rows is the same.


def _model(case: Case) -> tuple[Delivered, pd.DataFrame]:
    """With the unseen rows, in the order of their table."""
    own, unseen, sellers = case.market.cut(case.buyer, case.own_rows, case.seed)
    sold = {
        file_name(name): rows.sample(min(len(rows), _SOLD), random_state=0).sort_index()
        for name, rows in sellers.items()
        if len(rows) >= 10
    }
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as scratch:
        (Path(scratch, "market") / "sellers").mkdir(parents=True)
        for name, rows in {"buyer": own, **{f"sellers/{n}": r for n, r in sold.items()}}.items():
            rows.to_parquet(Path(scratch, "market", f"{name}.parquet"), index=False)
        values: dict[str, object] = {"mixture": dict.fromkeys(sold, 1), "budget": 10 * len(sold)}
        places = {"market.path": "market", "out": "out", "runtime.state": "state"}
        values |= {key: Path(scratch, name) for key, name in places.items()}
        out = launch("train", configure(["market=folder", *_QUICK, *case.market.settings], values))
        return open_delivered(out), unseen.sort_index()


def _faults(values: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    """Those that suit a column."""
    numeric = values.dtype.kind == "f"
    filled = values[~np.isnan(values)] if numeric else values[values != ""]
    if len(filled) < 0.8 * len(values):
        return
    codes, counts = np.unique(filled, return_counts=True)
    gone = rng.random(len(values)) < 0.95
    yield "95% empty", np.where(gone, np.nan, values) if numeric else np.where(gone, "", values)
    if numeric and len(codes) > 10:
        yield "times 12", values * 12
        yield "times 2.2", values * 2.2
        yield "divided by 100", values / 100
        yield "shifted by 5 deviations", values + 5 * filled.std()
    if not numeric:
        yield "other codes", np.char.add("code ", values)
    if len(codes) == 2 and counts.min() < len(filled) / 4:
        flipped = np.where(values == codes[0], codes[1], codes[0])
        yield "an uneven flag flipped", np.where(np.isin(values, codes), flipped, values)


def trials(model: Delivered, unseen: pd.DataFrame, dated: bool, seed: int) -> list[Row]:
    """A fault counts as found if its column is named, and was not without it."""
    reading, layout, rng = model.card.reading, model.layout, generator(seed, "drift")
    data, found = read_in_memory(unseen, reading, model.card.layout), []
    assert isinstance(data, TableData)
    columns = {name: data.column(name) for name in data.columns if name not in data.free_text}

    def named(cells: dict[str, np.ndarray], rows: np.ndarray) -> set[str]:
        watch = Drift(layout, model.blend.scaling if model.blend else None, reading)
        watch.add(TableData(data.path, {n: own[rows] for n, own in cells.items()}, None, len(rows)))
        return set(map(str.lower, watch.findings()))

    fresh = "later dates" if dated else "fresh rows"
    for size in (size for size in _SIZES if size <= data.rows and columns):
        for _ in range(_DRAWS):
            rows = rng.choice(data.rows, size, replace=False)
            run = rng.integers(data.rows - size + 1) + np.arange(size)
            said, name = named(columns, rows), str(rng.choice(list(columns)))
            warned = {f"none: {fresh}": said, f"none: {fresh}, in a run": named(columns, run)}
            for fault, values in _faults(columns[name], rng):
                warned[fault] = named(columns | {name: values}, rows) & {name} - said
            found += [{"fault": f, "rows": size, "named": sorted(own)} for f, own in warned.items()]
    return found


def _trials(case: Case) -> list[Row]:
    return trials(*_model(case), case.market.kind == "dated", case.seed)


def shares(found: list[Row]) -> list[Row]:
    """For each fault and number of rows, the share of the files with a warning."""
    warned = pd.DataFrame(found).assign(named=lambda own: own.named.map(bool))
    return [
        {"fault": fault}
        | {counted(size, "row"): "" for size in _SIZES}
        | {counted(n, "row"): f"{w.mean():.1%} of {len(w)}" for n, w in own.groupby("rows").named}
        for fault, own in warned.groupby("fault")
    ]


def drift(experiment: Experiment) -> tuple[list[Row], list[Row]]:
    """The table, and each trial."""
    every, found = experiment.model_copy(update={"cases": []}), []
    markets = (market for market in all_markets(every) if market.kind != "id removed")
    for market, seed, cases in cases_of(every, markets):
        for case in cases:
            key = "drift", market.name, case.buyer, case.own_rows, seed
            own = experiment.noted(key, partial(_trials, case))
            found += [{"table": market.name, "buyer": case.buyer} | trial for trial in own]
    return shares(found), found
