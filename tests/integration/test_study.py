"""Whole studies on the embedded runtime, as a user runs them."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from marketplace import api
from marketplace.sales import read_sales
from marketplace.seeds import generator
from seller_client.sampler import RowSampler
from tests.helpers import BARE, QUICK, answer, blobs, codes, on, result_in, write_market


def test_the_demo(cli):
    status, printed, _ = cli("run", "out=demo")
    result = result_in("demo")
    assert status == 0 and " 1,444 rows" in printed
    assert result["format"] == 5 and result["trials"] == 40 and result["exchanges"] == 5 * 45 + 11
    assert result["models"] == ["mlp"] and result["verdict"] == "buy"
    assert result["rows"]["c"] == 0  # its labels are no better than a guess
    assert result["gain"]["low"] > 0.03
    assert result["achieved"]["score"] > result["achieved"]["own"] + 0.05
    assert (
        result["predicted"]["low"] < result["predicted"]["score"] < result["predicted"]["high"] < 1
    )
    assert result["achieved"]["score"] > 0.8
    assert result["cost"] is None and result["reachable"] is None
    assert all(Path("demo", n).exists() for n in ("report.html", "model.safetensors", "study.db"))


@pytest.mark.parametrize("choice", ["selector=paper", "strategy=auto"])
@pytest.mark.usefixtures("rough_verdicts")
def test_doubling_the_trials_adds_no_exchanges(market, choice):
    few, many = (api.run(*on(market), *QUICK, choice, trials=count) for count in (12, 24))
    assert few.trials < many.trials and few.exchanges == many.exchanges


@pytest.mark.parametrize("ending", ["csv"])
@pytest.mark.usefixtures("rough_verdicts")
def test_splitting_a_wave_changes_only_the_exchanges(market):
    asked = *on(market), *QUICK, "strategy=scaffold", "budget=450"
    whole, split = api.run(*asked), api.run(*asked, "runtime.message_mb=0.001", out="split")
    assert split.exchanges > whole.exchanges
    assert (split.rows, split.achieved) == (whole.rows, whole.achieved)


def test_achieved_is_the_models_accuracy_on_rows_that_selection_never_saw(market, cli):
    first = api.run(*on(market), *BARE, budget=450, out="first")
    x, y = np.load(market / "buyer.npz").values()
    held = generator("order", "buyer").permutation(len(y))[200:]
    guesses = np.array(cli("predict", "first", market / "buyer.npz")[1].split(), dtype=int)
    assert first.achieved.score == pytest.approx(np.mean(guesses[held] == y[held]))
    y[held], x[held] = 0, 5.0
    np.savez(market / "buyer.npz", x=x, y=y)
    second = api.run(*on(market), *BARE, budget=450, out="second")
    assert (second.history, second.predicted) == (first.history, first.predicted)
    assert second.achieved != first.achieved


@pytest.mark.usefixtures("rough_verdicts")
def test_the_buyer_gets_the_model_and_each_seller_its_statement(market):
    (market / "prices.yaml").write_text("a: 0.5\nb: 0.25\nc: 0.1\n")
    result = api.run(*on(market), *BARE, spend=80, out="out")
    [delivered] = Path("out/parties/buyer").rglob("model.safetensors")
    assert delivered.read_bytes() == Path("out/model.safetensors").read_bytes()
    assert 75 < result.cost <= 80 and len(result.frontier) > 3
    for name, seller in result.sellers.items():
        [file] = Path("out/parties", name).rglob("statement.json")
        statement = json.loads(file.read_text())
        assert statement["payment"] == pytest.approx(result.rows[name] * seller.price)
    total = sum(seller.statement.contribution for seller in result.sellers.values())
    assert total == pytest.approx(result.predicted.score - 1 / 4, abs=0.02)


def test_targets(market, cli):
    reached = api.run(*on(market), "trials=12", "training.rounds=4", "model=mlp", target=0.8)
    assert reached.reachable and reached.achieved.score > 0.79 and sum(reached.rows.values()) < 600
    status, printed, _ = cli("run", *on(market), *QUICK, "target=0.9999", "out=out")
    result = result_in("out")
    assert status == 0 and "out of reach" in printed
    assert result["reachable"] is False and result["rows"] is None and result["achieved"] is None
    assert result["best_reachable"]["predicted"]["score"] < 0.9999
    assert not Path("out/model.safetensors").exists()


@pytest.mark.usefixtures("rough_verdicts")
def test_train_buys_only_from_the_named_sellers(market, cli):
    assert (
        cli("train", *on(market), *QUICK, "mixture={a:0.25,b:0.75}", "budget=200", "out=o")[0] == 0
    )
    result = result_in("o")
    assert result["rows"] == {"a": 50, "b": 150, "c": 0} and result["predicted"] is None


def test_value_trains_nothing_and_respects_stock(market):
    assert api.value(*on(market)).rows is None
    small, large = (api.value(*on(market), budget=n, out=f"v{n}") for n in (200, 850))
    assert min(small.rows, key=small.rows.get) == "c" and large.rows == {
        "a": 300,
        "b": 300,
        "c": 250,
    }
    assert small.trials == 0 and not Path("v200/model.safetensors").exists()


def test_regression_predicts_in_the_buyers_units(tmp_path):
    rng = np.random.default_rng(0)
    x = [blobs(rng, 300)[0] for _ in range(3)]
    rows = [
        (own, 1000 + 50 * own[:, 0] + rng.normal(0, noise, 300))
        for own, noise in zip(x, (5, 200, 5), strict=True)
    ]
    market = write_market(tmp_path / "m", {"good": rows[0], "noisy": rows[1]}, rows[2])
    result = api.run(*on(market), "model=linear", "trials=12", budget=200, out="out")
    assert result.metric == "mse" and result.mixture["good"] > 0.85
    assert 0 < result.predicted.low < result.predicted.high and result.achieved.score < 100
    assert api.predict("out", market / "buyer.npz") == pytest.approx(rows[2][1], abs=40)


def test_an_unlabelled_buyer_gets_the_nearest_mixture(tmp_path):
    rng = np.random.default_rng(0)
    sellers = {"near": blobs(rng, 300, [0, 1]), "far": blobs(rng, 300, [2, 3])}
    market = write_market(tmp_path / "m", sellers, blobs(rng, 200, [0, 1])[:1])
    result = api.run(*on(market), *QUICK, budget=200)
    assert result.mixture["near"] > 0.85 and result.trials == 0
    assert result.achieved is None and result.predicted is None


@pytest.mark.parametrize("release", ["rows", "groups"])
def test_a_single_seller_sells_its_best_rows_to_an_unlabelled_buyer(tmp_path, monkeypatch, release):
    drawn, draw = [], RowSampler._draw
    monkeypatch.setattr(RowSampler, "_draw", lambda *job: drawn.append(draw(*job)) or drawn[-1])
    rng = np.random.default_rng(0)
    x, y = blobs(rng, 400)
    market = write_market(tmp_path / "m", {"only": (x, y)}, blobs(rng, 200, [0, 1])[:1])
    api.run(*on(market), "model=linear", f"release={release}", budget=120, out="out")
    [scores] = Path("out/parties/only").rglob("row_scores.csv")
    ranked = np.loadtxt(scores, delimiter=",", skiprows=1)[:, 0].astype(int)
    assert np.mean(y[ranked[-120:]] < 2) > 0.8  # half of all rows are
    wanted = x[y < 2]  # The rows of lowest gradient would crowd into a part of these.
    offsets = [
        np.linalg.norm(x[r].mean(axis=0) - wanted.mean(axis=0)) for r in (drawn[-1], ranked[-120:])
    ]
    assert np.mean(y[drawn[-1]] < 2) > 0.8 and offsets[0] < offsets[1]


@pytest.mark.parametrize("release", ["rows", "groups"])
def test_row_scores_find_corrupted_rows(tmp_path, release):
    rng = np.random.default_rng(0)
    x, y = blobs(rng, 600)
    bad = rng.random(600) < 0.2
    x[bad] += 2
    market = write_market(tmp_path / "m", {"a": (x, y), "b": blobs(rng, 600)}, blobs(rng, 600))
    api.value(*on(market), f"release={release}", out="out")
    [scores] = Path("out/parties/a").rglob("row_scores.csv")
    rows, gradients = np.loadtxt(scores, delimiter=",", skiprows=1).T
    assert roc_auc_score(bad[rows.astype(int)], gradients) > 0.9


@pytest.mark.usefixtures("rough_verdicts")
def test_diverging_trials_are_recorded_and_count_against_their_aggregator(market):
    unstable = "strategy=auto", "strategy.mu=1e9", "trials=16"  # overshoots under FedProx alone
    result = api.run(*on(market), *QUICK, *unstable, budget=450)
    fedprox = result.aggregators["fedprox"]
    assert fedprox.diverged == fedprox.trials > 0 and result.strategy != "fedprox"
    assert {t.strategy for t in result.history if t.diverged} == {"fedprox"}
    assert result.achieved.score > 0.5 and "diverged" in codes(result)


@pytest.mark.usefixtures("rough_verdicts")
def test_a_far_extrapolation_is_said(market):
    far, near = (api.run(*on(market), *QUICK, budget=600, pilot=n) for n in (20, 300))
    assert ["extrapolates" in codes(r) for r in (far, near)] == [True, False]


@pytest.mark.usefixtures("rough_verdicts")
def test_one_seller_is_a_market_too(tmp_path):
    rng = np.random.default_rng(0)
    market = write_market(tmp_path / "m", {"only": blobs(rng, 300)}, blobs(rng, 100))
    assert api.run(*on(market), *QUICK, trials=12, budget=100).rows == {"only": 100}


@pytest.mark.usefixtures("rough_verdicts")
def test_multirun_gives_each_study_a_folder(market, cli):
    assert cli("run", *on(market), *QUICK, "--multirun", "seed=1,2", "out=sweep")[0] == 0
    assert answer(result_in("sweep/0")) != answer(result_in("sweep/1"))
    assert answer(result_in("sweep/1")) == answer(api.run(*on(market), *QUICK, seed=2).model_dump())


@pytest.mark.parametrize("own_rows", [True, False])
def test_without_a_budget_nothing_is_bought_unless_the_verdict_is_buy(tmp_path, own_rows, cli):
    rng = np.random.default_rng(0)
    sellers = {name: (blobs(rng, 300)[0], rng.integers(4, size=300)) for name in "ab"}
    market = write_market(tmp_path / "m", sellers, blobs(rng, 200), {"a": 1, "b": 1})
    status, printed, _ = cli("run", *on(market), *QUICK, f"own_rows={own_rows}", "out=out")
    result = api.load_result("out")
    assert status == 0 and result.verdict != "buy" and not read_sales(Path("out"))
    if own_rows:
        assert (result.rows, result.cost, result.declined.budget) == ({"a": 0, "b": 0}, 0, 300)
        assert len(api.predict("out", market / "buyer.npz")) == 200
    else:  # Without a verdict, the buyer decides.
        assert result.status == "quoted" and "accept out" in printed
        assert api.accept("out").cost == sum(s.payment for s in read_sales(Path("out"))) == 300


@pytest.mark.parametrize("ending", ["csv"])
@pytest.mark.usefixtures("rough_verdicts")
def test_a_number_of_rows_is_bought_whatever_the_verdict(market):
    result = api.run(*on(market), *QUICK, budget=450)
    assert result.verdict != "buy" and sum(result.rows.values()) == 450
    assert result.models == ["mlp", "trees"] and result.baseline.rows == 400


@pytest.mark.usefixtures("rough_verdicts")
def test_train_does_not_choose_how_many_priced_rows_to_buy(market):
    with pytest.raises(api.InputError, match="budget= or spend="):
        api.train(*on(market), mixture={"a": 1}, prices={"a": 1, "b": 1, "c": 1})
