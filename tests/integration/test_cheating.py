"""Sellers that cheat are named, honest ones are not, and the platform sees no row's digest."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marketplace import api
from marketplace.check.stock import unlike_pilot
from marketplace.data.dataset import Dataset
from marketplace.study.regime.cheating import CHEATING
from tests.helpers import BARE, QUICK, noted, set_policy, tables, tamper


def parts(seed, rows=300):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)).round(4), columns=list("xyz"))
    return frame.assign(kind=rng.choice(["old", "new"], rows), label=np.sign(frame.x) > 0)


def findings(*more, command=api.value, **frames):
    frames = {"buyer": parts(0, 100), "a": parts(1), "b": parts(2), "c": parts(3)} | frames
    return noted(command(*tables("market", **frames), *more), *CHEATING)


def test_padding_shared_rows_and_copies_of_the_buyers_are_each_named():
    padded = pd.concat([parts(1, 100)] * 3)
    resold = parts(2).sample(frac=1, random_state=0)[["label", "z", "kind", "y", "x"]]
    resold = pd.concat([resold[:150].assign(kind=resold.kind.str.upper()), parts(4, 150)])
    mirror = pd.concat([parts(5), parts(0, 100)[:40].assign(label=False)])
    found = findings(a=padded, c=resold, d=mirror)
    assert [(note.code, note.parties, note.values.get("share")) for note in found] == [
        ("padded", ["a"], pytest.approx(2 / 3)),
        ("copies_buyer", ["d"], pytest.approx(0.4)),
        ("twins", ["b", "c"], None),
    ]


def test_rows_that_recur_by_chance_accuse_nobody():
    def ratings(seed, rows):
        cells = np.random.default_rng(seed).integers(4, size=(rows, 5))
        return pd.DataFrame(cells, columns=[*"wxyz", "label"])

    assert not findings(**{name: ratings(n, 900) for n, name in enumerate(["buyer", *"abc"])})


def test_a_thin_sample_of_tags_still_finds_the_share(monkeypatch):
    for name in ("_TAGS", "_BUYERS_TAGS"):
        monkeypatch.setattr(f"marketplace.study.regime.cheating.{name}", 1)
    [note] = findings(buyer=parts(0, 2000), a=pd.concat([parts(0, 2000)[:1000], parts(1, 1000)]))
    assert note.values["share"] == pytest.approx(0.5, abs=0.1)


def dirty_stock():
    """All but the rows that the seller knows to be its pilot of 100."""
    stock = parts(1, 1000)
    pilot = Dataset.order(type("File", (), {"rows": 1000}), "a")[:100]
    return stock.assign(label=stock.label ^ ~stock.index.isin(pilot))


def test_a_stock_that_is_worse_than_its_pilot_is_named_before_the_purchase():
    [note] = findings(*QUICK, "pilot=100", command=api.quote, a=dirty_stock())
    assert (note.code, note.parties) == ("unlike_pilot", ["a"])


def test_a_fresh_pilot_shows_the_trials_the_stock_as_it_is():
    market = tables("market", buyer=parts(0), a=dirty_stock())
    fixed, fresh = (api.quote(*market, *BARE, pilot=100, fresh_pilot=on) for on in (False, True))
    assert fixed.predicted.score > 0.8 and fresh.predicted.score < 0.4


@pytest.mark.parametrize("quantity", [False, True])
def test_honest_stocks_are_like_their_pilots(quantity):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x = rng.standard_t(2, size=(rng.integers(80, 300), 3)).round(seed % 3)
        y = x[:, 0] + rng.normal(size=len(x))
        pilot, rest = np.split(np.arange(len(x)), [rng.integers(40, len(x) - 20)])
        assert not unlike_pilot(pilot, rest, x.__getitem__, y if quantity else (y > 2).astype(int))


def test_tags_differ_between_pairs_and_studies_and_a_policy_or_dp_sends_none(monkeypatch):
    seen = []

    def keep(party, kind, reply):
        arrays = [array for p in reply.payloads for n, array in p.arrays.items() if "tags" in n]
        seen.extend(arrays if party == "a" else [])
        return reply

    tamper(monkeypatch, keep)
    assert not findings("runtime.state=ledgers")
    api.value("market.path=market", "runtime.state=ledgers", seed=1)
    assert len(seen) == 6 and len(np.unique(np.concatenate(seen))) == 6 * 300
    api.value(
        "market.path=market", "release=dp", "data.bounds={features:[-3,3]}", "data.labels=[0,1]"
    )
    set_policy(Path("market"), "a", "checks: false")
    [note] = noted(api.value("market.path=market", out="shy"), "no_checks")
    assert len(seen) == 6 and note.parties == ["a"]
