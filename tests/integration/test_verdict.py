"""Whole studies in which the buyer's side finishes the model, judged on rows that none has seen."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from sklearn.ensemble import RandomForestClassifier

from marketplace import api
from marketplace.config.reading import ReadOptions
from marketplace.data.reader import read
from marketplace.federation.envelope import Envelope
from tests.helpers import (
    QUICK,
    answer,
    codes,
    first_model_alone,
    noted,
    result_in,
    set_policy,
    tables,
    tamper,
)

SMALL = ("trials=4", "model.args.trees=12", "training.rounds=8", "training.lr=0.2")


def machines(seed, rows, shuffled=False):
    """A few dozen rows teach little of this label, and some hundreds teach most of it."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 8)), columns=list("abcdefgh"))
    worn = (frame.a * (frame.b + frame.c - frame.d) > 0).to_numpy()
    return frame.assign(label=np.where(rng.permutation(worn) if shuffled else worn, "worn", "fine"))


BUYER, FRESH = machines(0, 100), machines(1, 2000)


def market(shuffled=False, buyer=BUYER):
    return tables("m", buyer=buyer, x=machines(2, 600, shuffled), y=machines(3, 600, shuffled))


def rare_market():
    rare = {n: machines(s, 400) for s, n in enumerate(["buyer", "x"])}
    rare = {n: f.assign(label=np.where(f.a > 1.7, "worn", "fine")) for n, f in rare.items()}
    return tables("m", **rare)


def fresh_score(study="out"):
    return api.load_model(study).score(FRESH, FRESH.label)


def test_useful_rows_are_bought_and_the_scores_come_true():
    result = api.run(*market(), *SMALL, budget=1200, out="out")
    alone = RandomForestClassifier(random_state=0).fit(BUYER.drop(columns="label"), BUYER.label)
    score = fresh_score()
    assert (result.verdict, result.models) == ("buy", ["mlp", "trees"])
    assert score > alone.score(FRESH.drop(columns="label"), FRESH.label) + 0.15
    assert result.predicted.low < score < result.predicted.high
    assert result.gain.score == pytest.approx(result.predicted.score - result.baseline.own.score)
    assert result.baseline.constant == BUYER.label.value_counts(normalize=True).max()
    assert sum(result.blend.values()) == pytest.approx(1)
    assert sum(group.rows for group in result.errors) == result.achieved.rows == 50
    assert load_file("out/model.safetensors")["1.weight"].shape == torch.Size([64, 8])


def test_shuffled_labels_are_not_bought_at_any_price_and_the_buyer_keeps_its_own_model():
    buyer = machines(0, 300)
    asked = {"prices": {"x": 0.001, "y": 0.001}, "worth": 1e6, "out": "out"}
    result = api.run(*market(shuffled=True, buyer=buyer), *SMALL, **asked)
    assert result.verdict != "buy"
    assert (result.rows, result.cost, result.gain.score) == ({"x": 0, "y": 0}, 0, 0)
    assert [seller.statement.payment for seller in result.sellers.values()] == [0, 0]
    assert result.declined.budget > 0 and result.models == []
    assert all(member.startswith("own ") for member in result.blend)
    assert result.baseline.own.low - 0.03 < fresh_score() < result.baseline.own.high + 0.03
    assert fresh_score(first_model_alone("out")) > 0.7  # It is a network of the buyer's rows.


def test_the_selector_still_avoids_a_seller_with_wrong_labels():
    sellers = {"x": machines(2, 600), "y": machines(3, 600)}
    sellers["y"]["label"] = sellers["y"].label.map({"worn": "fine", "fine": "worn"})
    words = (*tables("m", buyer=machines(0, 200), **sellers), "model=mlp", "trials=10")
    result = api.run(*words, budget=500, out="out")
    assert result.mixture["x"] > 0.9
    assert result.verdict == "buy"
    assert result.predicted.score == pytest.approx(fresh_score(), abs=0.07)


def test_a_target_that_the_own_model_reaches_costs_nothing():
    result = api.run(*market(buyer=machines(0, 300)), *SMALL, target=0.55, out="out")
    assert (result.verdict, result.reachable, result.rows) == ("do_not_buy", True, {"x": 0, "y": 0})


def test_a_bad_purchase_does_not_spoil_the_own_model_and_train_says_so():
    words = (*market(shuffled=True, buyer=machines(0, 300)), *SMALL, "mixture={x:1}", "budget=600")
    finished, bare = api.train(*words, out="out"), api.train(*words, own_rows=False, out="bare")
    assert finished.verdict != "buy" and finished.gain.low < 0
    assert fresh_score() > 0.7 > 0.6 > fresh_score("bare")
    assert (bare.baseline, bare.verdict, list(bare.blend.values())) == (None, None, [1])


def test_the_buyer_sends_no_arrays_after_its_release_and_a_crash_changes_nothing(monkeypatch):
    words, kinds, crashes = (*market(), *SMALL, "budget=400"), [], {"evaluate", "assess", "finish"}
    whole = api.run(*words, out="whole").model_dump(mode="json")

    def crash_once(party, kind, reply: Envelope):
        if party == "buyer" and any(payload.arrays for payload in reply.payloads):
            kinds.append(kind)
        if kind in crashes:
            crashes.remove(kind)
            raise KeyboardInterrupt
        return reply

    tamper(monkeypatch, crash_once)
    for _ in range(len(crashes)):
        with pytest.raises(KeyboardInterrupt):
            api.run(*words, out="out")
    api.run(*words, out="out")
    assert kinds == ["release"]
    assert answer(result_in("out")) == answer(whole) and result_in("out")["gain"] == whole["gain"]
    assert (
        Path("out/blend.safetensors").read_bytes() == Path("whole/blend.safetensors").read_bytes()
    )
    [kept] = Path("out/parties/buyer/studies").iterdir()
    shutil.copytree(kept, "taken home")
    assert fresh_score("taken home") == fresh_score()


@pytest.mark.parametrize(
    ("words", "policy", "models", "note"),
    [
        ((), {"min_rows": 10}, ["mlp"], ("model_forbidden", ["x"], "trees")),
        ((), {"models": ["trees"]}, ["trees"], ("model_forbidden", ["x"], "mlp")),
        (
            ("release=dp", "data.labels=[fine,worn]"),
            None,
            ["mlp"],
            ("model_uncovered", [], "trees"),
        ),
    ],
)
def test_auto_skips_what_is_forbidden(words, policy, models, note):
    where = market()
    if policy:
        Path("m/policies").mkdir()
        Path("m/policies/x.yaml").write_text(json.dumps(policy))
    result = api.train(*where, *SMALL, *words, "mixture={x:1}", own_rows=False, budget=100)
    [said] = noted(result, "model_forbidden", "model_uncovered")
    assert result.models == models and (said.code, said.parties, said.values["model"]) == note


@pytest.mark.parametrize(
    ("buyer", "note"),
    [(BUYER.drop(columns="label"), "no_labels"), (BUYER[:18], "too_few_own_rows")],
)
def test_a_buyer_that_can_have_no_baseline_is_told(buyer, note):
    result = api.train(*market(buyer=buyer), *SMALL, "release=rows", "mixture={x:1}", budget=100)
    assert (result.baseline, result.gain, result.verdict) == (None, None, None)
    assert note in codes(result)


@pytest.mark.parametrize("own_rows", [True, False])
def test_accuracy_on_rare_positives_comes_with_a_cure(own_rows):
    words = (*rare_market(), *SMALL, "mixture={x:1}")
    assert "lopsided" in codes(api.train(*words, own_rows=own_rows))
    f1 = api.train(*words, metric="f1", own_rows=own_rows)
    assert "lopsided" not in codes(f1)
    assert [note.values["label"] for note in noted(f1, "positive_class")] == ["worn"]
    assert not own_rows or f1.achieved.score > 0.7


def test_the_cure_stays_with_another_offer():
    assert "lopsided" in codes(api.quote(*rare_market(), *QUICK, budget=300, out="out"))
    result = api.accept("out", offer=0)
    assert result.offer == 0 and len(noted(result, "lopsided")) == 1


@pytest.mark.parametrize(("own_rows", "rows"), [(True, 100), (False, 50)])
def test_a_target_is_held_against_the_rows_that_score_it(own_rows, rows):
    result = api.quote(*market(), *QUICK, target=0.999, own_rows=own_rows)
    [note] = noted(result, "target_too_high")
    assert (note.values["rows"], note.values["ceiling"]) == (rows, pytest.approx(1 - 1 / rows))


def test_the_model_reads_new_rows_as_the_buyers_policy_says():
    words = market()
    for path, rows in (("m/buyer.csv", BUYER), ("new.csv", FRESH[:50])):
        rows.assign(a=rows.a.where(rows.index % 5 > 0, -99)).to_csv(path, index=False)
    set_policy(Path("m"), "buyer", "{models: ['*'], reading: {missing: ['-99.0']}}")
    api.train(*words, *SMALL, "mixture={x:1}", budget=600, out="out")
    FRESH[:50].assign(a=FRESH.a.where(FRESH.index % 5 > 0)).to_csv("blank.csv", index=False)
    assert api.predict("out", "new.csv") == api.predict("out", "blank.csv")


@pytest.mark.parametrize("positives", [1, 2])
def test_two_positive_rows_are_enough_for_a_rank_metric_and_one_is_refused_early(positives, cli):
    """They are placed so that chance puts them all in the selecting half."""
    words = (*SMALL, "metric=roc_auc", "trials=2", "budget=100", "out=out")
    for seed in itertools.count():
        worn = np.random.default_rng(seed).permutation(100) < positives
        BUYER.assign(label=np.where(worn, "worn", "fine")).to_csv("buyer.csv", index=False)
        if worn[read(Path("buyer.csv"), ReadOptions()).order("buyer")[:50]].sum() == positives:
            break
    where = market()
    shutil.copy("buyer.csv", "m/buyer.csv")
    status, _, errors = cli("run", *where, *words)
    assert (status, "two classes" in errors) == ((2, True) if positives == 1 else (0, False))
    assert Path("out/model.safetensors").exists() == (positives == 2)


def test_the_own_model_knows_categories_that_the_schema_does_not(caplog):
    def sites(seed, rows, names):
        rng = np.random.default_rng(seed)
        site, dose = rng.integers(12, size=rows), rng.normal(size=rows)
        return pd.DataFrame({"site": np.array(names)[site], "dose": dose, "label": site + dose})

    ours, fresh = list("abcdefghijkl"), sites(2, 500, list("abcdefghijkl"))
    where = tables("m", buyer=sites(0, 100, ours), x=sites(1, 300, list("mnopqrstuvwx")))
    result = api.train(*where, *SMALL, "mixture={x:1}", metric="r2", out="out")
    assert result.baseline.own.score > 0.95 and result.verdict != "buy"
    assert api.load_model("out").score(fresh, fresh.label) > 0.95
    assert "knows none" not in caplog.text


def test_a_constant_target_gains_nothing_from_rounding():
    flat = BUYER[:40].assign(label=0.3)
    where = tables("m", buyer=flat, x=machines(2, 100).assign(label=lambda rows: rows.a))
    assert api.train(*where, *SMALL, "mixture={x:1}").verdict != "buy"


def test_no_finished_model_is_lost_or_mixed_with_another_studys(forgetful):
    words = ("market.path=m", *SMALL, "mixture={x:1}", "runtime.state=state")
    market(buyer=BUYER[:40])
    api.train(*words, out="first")
    BUYER[40:80].to_csv("m/buyer.csv", index=False)
    api.train(*words, out="second")
    kept = {path.read_bytes() for path in Path("state").rglob("blend.safetensors")}
    assert kept == {Path(out, "blend.safetensors").read_bytes() for out in ("first", "second")}
    for name in (
        "study.db",
        "result.json",
        "report.html",
        "model.safetensors",
        "trees.safetensors",
    ):
        Path("first", name).unlink()
    with pytest.raises(api.InputError, match=r"blend\.safetensors would be overwritten"):
        api.train(*words, out="first")


def test_the_own_models_score_is_the_same_in_every_market():
    """The sellers of one market are shifted, and bring categories that the other lacks."""

    def kinds(rows, *names):
        return rows.assign(kind=np.resize(names, len(rows)), b=(rows.b * 10).round())

    buyer = kinds(BUYER, *["pump", "fan"] * 12, "valve")
    buyer.loc[0, "kind"] = "drill"
    few = tables("few", buyer=buyer, x=kinds(machines(2, 200), "pump", "fan"))
    others = {
        f"s{n}": kinds(machines(n, 200), "belt", "drill", "valve").eval(f"a = 2 * a + {n / 4}")
        for n in range(3, 7)
    }
    many = tables("many", buyer=buyer, **others)
    first, second = (api.quote(*own, *QUICK, "metric=roc_auc", budget=200) for own in (few, many))
    assert dict(first.baseline.own) == pytest.approx(dict(second.baseline.own), abs=1e-4)
    assert first.gain != second.gain
