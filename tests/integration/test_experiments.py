import json
import sys
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from marketplace.config.compose import choices
from marketplace.data.public import _DEBIAN_FASHION, load
from marketplace.errors import MarketError
from marketplace.experiments.bench import lineup, markets
from marketplace.experiments.bench.growth import metered
from marketplace.experiments.paper import fedwad
from marketplace.experiments.paper.sweeps import grid
from marketplace.experiments.paper.unlabelled import daved
from tests.helpers import blobs, patients
from tests.unit.check.test_codes import patients as coded_patients

pytestmark = pytest.mark.usefixtures("rough_verdicts")
TINY = "cases=[digits]", "seeds=[0]", "mixtures=8", "scale=0.013", "training.rounds=2"


def dealt(cli, *settings):
    assert cli("simulate", *settings, "out=m")[0] == 0
    return {path.stem: dict(np.load(path)) for path in Path("m").rglob("*.npz")}


def scikit_learns_score(cli, *market):
    parties = dealt(cli, *market)
    buyer = parties.pop("buyer")
    x, y = (np.concatenate([party[key] for party in parties.values()]) for key in "xy")
    pooled = LogisticRegression(max_iter=500).fit(x.reshape(-1, 64) / 255, y)
    return 100 * pooled.score(buyer["x"].reshape(-1, 64) / 255, buyer["y"])


@pytest.mark.parametrize("name", sorted(set(choices("market")) - {"folder", "table"}))
def test_no_row_is_dealt_twice(cli, name):
    rows = [row.tobytes() for party in dealt(cli, f"market={name}").values() for row in party["x"]]
    assert len(set(rows)) == len(rows) > 600


def test_the_messy_market_is_as_described(cli):
    source, parties = load("digits"), dealt(cli, "market=messy")
    truth = dict(zip(map(bytes, source.x), source.y, strict=True))
    assert set(parties["buyer"]["y"]) == {0, 2, 4, 5, 7, 9} and set(parties["c"]["y"]) == {5, 7, 9}
    wrong = {
        n: np.mean([truth[bytes(row)] for row in p["x"]] != p["y"]) for n, p in parties.items()
    }
    assert wrong == pytest.approx(
        {"a": 0, "b": 0, "c": 0.6, "d": 0, "e": 0.6, "buyer": 0}, abs=0.01
    )


@pytest.mark.parametrize("name", ["fig1", "fig3", "fig4", "fig5", "fig6", "fig7", "fig9", "table2"])
def test_each_experiment_writes_a_figure_and_its_numbers(cli, name):
    status, _, errors = cli("reproduce", name, *TINY, "trials=6", "market.rows=200")
    assert status == 0, errors
    assert json.loads(Path(f"results/{name}.json").read_text())["table"][0]["data"] == "digits"
    assert Path(f"results/{name}.png").stat().st_size > 5_000


@pytest.mark.skipif(not _DEBIAN_FASHION.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_the_benchmark_compares_equal_answers(cli):
    status, printed, _ = cli("bench", "cases=[mlp]", "training.rounds=1", "market.rows=1500")
    assert status == 0 and "updates within 0." in printed


def test_the_outside_values_are_set_against_a_training_as_good_as_scikit_learns(cli):
    market = (
        "market=dirichlet",
        "market.dataset=digits",
        "market.buyer_rows=400",
        "market.sellers=4",
    )
    small = "model=linear", "training.rounds=12", "training.lr=0.03", "training.batch_size=16"
    status, _, errors = cli("reproduce", "aggregators", *market, *small)
    assert status == 0, errors
    found = json.loads(Path("results/aggregators.json").read_text())
    expected = scikit_learns_score(cli, *market)
    assert len(found["table"]) == 4
    for row in found["table"]:
        assert float(row["ours"]) == pytest.approx(expected, abs=3), row
        assert float(row["ours"]) - float(row["gap"]) == pytest.approx(row["outside"], abs=0.02)


def test_the_grid_search_is_at_the_users_budget(cli):
    small = "market.dataset=digits", "budget=150", "trials=4", "training.rounds=1"
    status, _, errors = cli("bench", "grid", "cases=[skew]", *small)
    assert status == 0, errors
    [row] = json.loads(Path("results/grid.json").read_text())["table"]
    assert (row["budget"], row["grid points"]) == (150, 66)


def test_the_pooled_baseline_is_as_good_as_scikit_learns_and_the_default_is_near_it(cli):
    market = "market=pairs", "market.dataset=digits", "market.buyer_rows=600"
    status, _, errors = cli(
        "bench", "pooled", "cases=[pairs]", "seeds=[0]", *market, "model=linear"
    )
    assert status == 0, errors
    [found] = json.loads(Path("results/pooled.json").read_text())["details"]["pairs"]
    assert found["pooled"] == pytest.approx(scikit_learns_score(cli, *market), abs=1.5)
    assert found["federated"] > found["pooled"] - 1.5


def test_a_commands_peak_memory_is_its_own():
    ballast = np.ones(40_000_000)  # 320 MB in this process
    idle, busy = (metered([sys.executable, "-c", f"b'x' * {n}"])[1] for n in (0, 200_000_000))
    assert idle < 50 and 200 < busy < 250 < ballast.nbytes / 1e6


def test_a_metered_command_that_fails_says_why():
    with pytest.raises(MarketError, match="division by zero"):
        metered([sys.executable, "-c", "1 / 0"])


def test_the_grid_has_every_mixture_in_tenths():
    assert len(np.unique(grid(3), axis=0)) == 66 and grid(3).sum(axis=1) == pytest.approx(1)


def test_fedwad_approaches_the_exact_distance_from_above():
    rng = np.random.default_rng(0)
    seller, buyer = blobs(rng, 60, [0, 1]), blobs(rng, 60)
    early, late = (fedwad.fedwad(iterations=n)([seller], buyer) for n in (1, 20))
    assert fedwad.exact([seller], buyer) <= late < early


def test_daved_weighs_the_rows_in_the_buyers_direction():
    assert daved(np.repeat(np.eye(3), 2, axis=0), np.eye(3)[1:2]).argmax() in (2, 3)


def test_real_tables_are_judged_on_the_rows_that_the_buyer_did_not_keep(cli):
    sources = {"buyer, large": patients(1, 300), "b": patients(2, 150), "c": patients(3, 150)}
    Path("tables").mkdir()
    pd.concat(sources, names=["source"]).reset_index(0).to_csv("tables/clinics.csv", index=False)
    quick = "trials=2", "training.rounds=3", "model.args.trees=4"
    status, _, errors = cli("bench", "natural", "tables=tables", "cases=[clinics]", *quick)
    assert status == 0, errors
    found = json.loads(Path("results/natural.json").read_text())
    honest, shuffled, _ = found["details"]
    assert (honest["baseline"]["rows"], sum(honest["rows"].values())) == (100, 300)
    assert honest["delivered"] == pytest.approx(max(honest["alone"].values()), abs=0.02)
    assert shuffled["rows"] == {"b": 0, "c": 0}
    assert shuffled["delivered"] == pytest.approx(shuffled["own"], abs=0.005)
    assert found["table"][-2]["shuffled, bought"] == "0/1"


def test_a_buyer_that_cannot_be_scored_is_counted_and_does_not_end_the_benchmark(cli):
    sources = {"a": patients(1, 300).assign(label="Well"), "b": patients(2, 150)}
    Path("tables").mkdir()
    pd.concat(sources, names=["source"]).reset_index(0).to_csv("tables/clinics.csv", index=False)
    status, _, errors = cli(
        "bench", "natural", "tables=tables", "cases=[clinics]", "trials=2", "training.rounds=3"
    )
    assert status == 0, errors
    found = json.loads(Path("results/natural.json").read_text())
    assert (found["table"][-2]["studies"], found["table"][-2]["refused"]) == (0, 2)
    assert "AUC is undefined" in found["details"][0]["refused"]


def test_no_study_sees_a_person_or_a_day_of_the_rows_that_give_its_true_score():
    for market in chain(markets.of_people(), markets.in_time()):
        own, unseen, sellers = market.cut(
            max(market.sources, key=lambda n: len(market.sources[n])), 100, 0
        )
        seen = [own, *sellers.values()]
        assert 80 < len(own) <= 100 and len(unseen) > 200
        if market.time is not None:
            assert (
                max(market.time(rows).max() for rows in seen if len(rows))
                < market.time(unseen).min()
            )
        elif market.kind == "grouped":
            assert set(pd.concat(seen)[market.group]).isdisjoint(unseen[market.group])
        else:
            assert market.group not in own


def test_altered_tables_are_set_before_the_check_and_before_match(cli, monkeypatch):
    sources = {name: coded_patients(seed) for seed, name in enumerate("abc")}
    monkeypatch.setattr(
        lineup, "all_markets", lambda _: [markets.Market("wards", "independent", sources)]
    )
    assert cli("bench", "lineup", "seeds=[0]", "studies=1")[0] == 0
    found = json.loads(Path("results/lineup.json").read_text())
    named = {row["fault"]: row["named"] for row in found["table"]}
    assert (named["another name"], named["shifted codes"]) == ("5 of 5", "2 of 2")
    assert (
        found["table"][-1]["match: right"] > 10
        and found["unaltered"][0]["findings about codes"] == 0
    )
