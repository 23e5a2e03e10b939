"""Sellers with a new kit's policy, and a buyer that types no privacy setting or asks for more."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from marketplace import api
from marketplace.experiments.harness import harness
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import Job, Masking, Payload, Term, Train
from marketplace.files import write_model
from marketplace.party.consent import answer_request, requests
from marketplace.party.officer import sum_key
from marketplace.party.policy import kit_policy
from marketplace.privacy import mechanisms
from marketplace.report.page import write_report
from marketplace.report.words import Words
from strategies import MarketStrategy
from tests.helpers import QUICK, codes, noted, patients, set_policy, tables, tamper

pytestmark = pytest.mark.usefixtures("rough_verdicts", "virtual_time")
STATE = "runtime.state=state", "runtime.patience=1"
SHORT = *STATE, "trials=4", "training.rounds=8", "model.args.trees=4"
TRAIN = *STATE, "own_rows=false", "training.rounds=30", "model.args.trees=10"
EXACT = "privacy.exact=true"


@pytest.fixture(autouse=True)
def seeded_noise(monkeypatch):
    monkeypatch.setattr(mechanisms, "_SYSTEM", random.Random(0))


def kits(rules=None, **frames):
    """A market in which every party has a new kit's policy, with the `rules` for its name."""
    frames = frames or {name: patients(seed, 600) for seed, name in enumerate("abc")}
    market = tables("m", **{"buyer": patients(9, 120)} | frames)
    for name in {"buyer", *frames}:
        own = (rules or {}).get(name, (rules or {}).get("*", {}) if name != "buyer" else {})
        own = {"unpriced": "free"} | own
        write_model(Path("m/policies", f"{name}.yaml"), kit_policy().model_copy(update=own))
    return market


def watched(monkeypatch):
    sent = []
    tamper(monkeypatch, lambda party, kind, r: sent.append((party, kind, r)) or r)
    return sent


def trained_by(sent):
    """The kinds of the training's replies, each with the names of its arrays."""
    kinds = "train", "sums", "gradient", "leaves"
    return {(k, *p.arrays) for _, k, reply in sent if k in kinds for p in reply.payloads}


def test_a_buyer_that_types_nothing_gets_the_largest_epsilon_that_all_allow(monkeypatch, cli):
    sent = watched(monkeypatch)
    market = kits({"b": {"max_epsilon": 6}, "c": {"max_epsilon": 0}})
    result = api.run(*market, *SHORT, "budget=900", out="out")
    assert (result.privacy.epsilon, result.privacy.covers) == (6, "everything")
    assert result.models == ["mlp", "additive", "trees"] and list(result.excluded) == ["c"]
    assert trained_by(sent) == {("gradient", "masked"), ("leaves", "masked")}
    assert result.achieved.score > 0.85 and set(api.predict("out", "m/buyer.csv")) == {
        "Ill",
        "Well",
    }
    shown = cli("catalog", *market, *STATE)[1]
    assert "at epsilon" in shown and "exact studies by approval" in shown


def test_an_exact_study_waits_for_an_owner_who_is_told_plainly(cli):
    market = kits({"a": {"price": 2}, "b": {"trusted": ["Buyer"]}, "c": {"trusted": ["buyer"]}})
    asked = *market, *STATE, *QUICK, EXACT, "budget=300"
    assert "yet to approve" in api.run(*asked, out="without").excluded["a"]
    [request] = requests(Path("state/a"))
    said = " ".join([request.wish(), request.subject(), request.price(), request.warning()])
    for part in "300 rows", "predict 'label'", "'age', 'dose', 'ward'", "600.00", "read them back":
        assert part in said
    assert not Path("state/a/sent.jsonl").read_text().count('"kind": "describe"')

    train = *market, *TRAIN[:3], *QUICK[1:], EXACT, "budget=200", "mixture={a:1}"
    with pytest.raises(api.MarketError, match="yet to approve"):
        api.train(*train, out="with")
    [waiting] = [own for own in requests(Path("state/a")) if own.study != request.study]
    answer_request(Path("state/a"), waiting.id, "approved")
    result = api.train(*train, out="with")
    assert result.privacy.epsilon is None and "bought_alone" in codes(result)
    assert "exact histograms" in write_report(Path("with")).read_text()
    assert "rows were unprotected" in cli("log", "state/a")[1]
    assert cli("privacy", "state/a")[0] == 0
    page = Path("privacy.html").read_text()
    assert "Unprotected: exact" in page and "Not sent" not in page and "epsilon 0" not in page


def test_a_worker_gives_no_exact_answer_without_a_request_or_once_trust_has_ended():
    with harness([*kits({"*": {"trusted": ["buyer"]}}), *STATE, EXACT, "model=linear"]) as bench:
        worker, agreed = next(w for w in bench.workers if w.name == "a"), bench.agreement

        def train(rows=50, agreement=agreed, masking=None):
            job = Job(rows=rows, steps=2, sample_seed=0, order_seed=0)
            request = Train(agreement=agreement, jobs=[job], masking=masking)
            asked = Payload.of(request, weights=bench.averaging.start[None])
            return worker.answer(Envelope([asked])).reason

        assert not train() and "'min_update'" in train(rows=10)
        alone = Masking(nonce="0" * 32, round=1, keys={}, terms=[Term(slot=0, partners=[])])
        assert "needs other sellers" in train(masking=alone)
        terms = agreed.terms.model_copy(update={"study": "beef"})
        assert "has not approved" in train(agreement=agreed.model_copy(update={"terms": terms}))
        worker.policy = worker.policy.model_copy(update={"trusted": []})
        assert "has not approved" in train()


def test_a_policy_that_names_nobody_to_trust_leaves_one_machine_exact():
    market = tables("m", a=patients(0), buyer=patients(1))
    set_policy(Path("m"), "a", "max_epsilon: 4")
    assert api.value(*market, out="exact").privacy.epsilon is None
    set_policy(Path("m"), "a", "max_epsilon: 4\ntrusted: []")
    assert api.value(*market, out="private").privacy.epsilon == 4
    assert not Path("private/parties").exists()  # What it spent outlives the study.


def test_exact_updates_and_histograms_leave_only_in_sums_if_a_policy_insists(monkeypatch):
    sent, trusted = watched(monkeypatch), {"trusted": ["buyer"]}
    market = kits({"*": trusted, "b": trusted | {"secure_sum": True}})
    result = api.run(*market, *STATE, *QUICK, EXACT, "trials=12", "budget=300", out="out")
    assert trained_by(sent) == {("train", "masked"), ("sums", "masked")}
    assert max(max(own.mixture.values()) for own in (result, *result.history)) <= 0.8
    with pytest.raises(api.InputError, match="needs several sellers"):
        api.train(*market, *STATE, EXACT, "mixture={a:1}", "budget=100")
    plain = api.quote(*market, *STATE, *QUICK, EXACT, "privacy.secure_sum=false", "budget=300")
    assert "'secure_sum'" in plain.excluded["b"]


def test_each_study_has_keys_of_its_own(monkeypatch):
    sent, market = watched(monkeypatch), kits()
    for out in "one", "two":
        api.train(*market, *TRAIN[:4], "model=linear", "mixture={a:1,b:1}", "budget=100", out=out)
    headers = [json.loads(r.payloads[0].body) for p, k, r in sent if (p, k) == ("a", "hello")]
    assert [len({own[key] for own in headers}) for key in ("sum_key", "study_key")] == [1, 2]


@pytest.mark.parametrize(("sharing", "variance"), [("abc", 1 / 2), ("ab", 1), ("", 1)])
def test_sellers_share_their_noise_only_if_all_name_each_other(monkeypatch, sharing, variance):
    keys, sigmas = {name: sum_key(Path("state", name)) for name in "abc"}, []
    peers = {n: {other: key for other, key in keys.items() if other != n} for n in keys}
    market = kits({n: {"peers": peers[n], "share_noise": n in sharing} for n in keys})
    monkeypatch.setattr("seller_client.noisy.perturb", lambda v, sigma: sigmas.append(sigma) or v)
    asked = "model=linear", "training.rounds=1", "mixture={a:1,b:1,c:1}", "budget=300"
    api.train(*market, *TRAIN[:3], *asked, out="out")
    # A gradient is cut to 0.399, and 0.653 is the multiplier for epsilon 8.
    assert sigmas == pytest.approx([2 * 0.399 * 0.653 * variance**0.5] * 3, rel=0.002)


class Middle(MarketStrategy):
    def combine(self, update):
        assert update.sellers == ["a", "b", "c"]
        return np.median(update.local, axis=0)


@pytest.mark.parametrize(
    "strategy",
    [
        *(f"{name} training.epochs=3" for name in ("fedavg", "fedprox", "scaffold", "fednova")),
        f"custom strategy._target_={__name__}.Middle",
    ],
)
def test_every_strategy_learns_under_noise(strategy):
    asked = f"strategy={strategy} training.rounds=12 model=mlp mixture={{a:1,b:1,c:1}}".split()
    result = api.train(*kits(), *TRAIN[:3], *asked, "budget=1800", out="out")
    assert result.achieved.score > 0.88 and result.strategy == strategy.split()[0]


@pytest.mark.parametrize("model", ["mlp", "trees", "auto"])
def test_a_network_and_trees_learn_what_no_line_can(model):
    rng = np.random.default_rng(0)

    def rows(count):
        frame = pd.DataFrame(rng.normal(size=(count, 3)), columns=list("uvw"))
        return frame.assign(label=frame.u.abs() + (frame.v > 0) + rng.normal(0, 0.2, count))

    sold, new = rows(3000), rows(1000)
    asked = *STATE, "own_rows=false", f"model={model}", "metric=r2", "mixture={a:1}", "budget=3000"
    api.train(*kits(a=sold, buyer=rows(200)), *asked, out="out")
    line, boosted = (
        rival.fit(sold[list("uvw")], sold.label).score(new[list("uvw")], new.label)
        for rival in (LinearRegression(), HistGradientBoostingRegressor(max_iter=40))
    )
    score = r2_score(new.label, api.load_model("out").predict(new))
    assert line < 0.35 and score > boosted - 0.2


def test_the_additive_model_follows_curves_and_runs_wherever_the_mlp_may():
    rng = np.random.default_rng(0)

    def rows(count):
        frame = pd.DataFrame(rng.normal(size=(count, 6)), columns=list("uvwxyz"))
        return frame.assign(label=np.cos(2 * frame.u) + frame.v / 2 + rng.normal(0, 0.3, count))

    sold, new = rows(3000), rows(1000)
    market = kits({"*": {"models": ["mlp"]}}, a=sold, buyer=rows(200))
    asked = *STATE, "own_rows=false", "metric=r2", "mixture={a:1}", "budget=3000"
    result = api.train(*market, *asked, out="out")
    assert result.models == ["mlp", "additive"] and result.blend == {"purchased additive": 1}
    splines = make_pipeline(SplineTransformer(8), LinearRegression())
    exact = splines.fit(sold[list("uvwxyz")], sold.label).score(new[list("uvwxyz")], new.label)
    assert r2_score(new.label, api.load_model("out").predict(new)) > exact - 0.08


@pytest.mark.parametrize("outcome", ["survival", "counts", "text", "weights", "unlabelled"])
def test_every_outcome_runs_under_a_guarantee(outcome):
    rng = np.random.default_rng(0)

    def rows(count):
        frame = pd.DataFrame(rng.normal(size=(count, 2)), columns=["u", "v"])
        rate, span = np.exp(frame.u), rng.uniform(0.5, 2, count)
        times, good = rng.exponential(1 / rate), frame.u > 0
        if outcome == "survival":
            return frame.assign(died=1 * (times < span), label=np.minimum(times, span))
        if outcome == "counts":
            return frame.assign(years=span, label=rng.poisson(rate * span))
        if outcome == "text":
            words = rng.choice([f"w{a}{b}" for a in "abcdefg" for b in "abcdefg"], (2, count))
            said = pd.Series(np.where(good, "a fine ", "a poor ")) + words[0] + " " + words[1]
            return pd.DataFrame({"review": said, "label": good})
        return frame.assign(label=good, **{"w": span} if outcome == "weights" else {})

    own, role = (
        rows(300),
        {"survival": "event=died", "counts": "exposure=years", "weights": "weight=w"},
    )
    shown = own.drop(columns="label") if outcome == "unlabelled" else own
    asked = [f"data.{role[outcome]}"] if outcome in role else []
    market = kits(a=rows(1500), b=rows(1500), buyer=shown)
    result = api.run(*market, *TRAIN, "trials=4", "budget=2400", *asked, out="out")
    assert result.privacy.epsilon == 8
    if outcome == "unlabelled":
        assert (np.array(api.predict("out", "m/buyer.csv")) == own.label.astype(str)).mean() > 0.9
    elif outcome == "counts":
        assert result.achieved.score < 1.6  # A constant rate gives about 3, and the true one 1.1.
    else:
        assert result.achieved.score > (0.68 if outcome == "survival" else 0.9)


def test_gross_faults_show_to_the_buyer_and_finer_ones_to_their_owner():
    clean = {name: patients(seed, 1500) for seed, name in enumerate("abcde")}
    faulty = {
        "b": clean["b"].assign(age=clean["b"].age * 12),
        "c": clean["c"].replace({"label": {"Ill": "Well", "Well": "Ill"}}),
        "d": clean["d"].assign(age=clean["d"].age.where(clean["d"].index < 100)),
        "e": clean["e"].assign(age=clean["e"].age.mask(clean["e"].index % 20 == 0, -999)),
    }
    result = api.value(*kits(**clean | faulty, buyer=patients(9, 300)), *STATE)
    found = {(own.code, *own.parties) for own in result.notes if own.code.startswith("check.")}
    assert found == {("check.units", "b"), ("check.swap", "c"), ("check.empty", "d")}
    told = {path.parts[1]: path.read_text() for path in Path("state").rglob("check.txt")}
    assert told.keys() == set("bde") and "-999 in 75 rows" in told["e"]
    assert "times larger" in told["b"]


def test_the_even_split_keeps_to_few_sellers_and_a_verdict_says_when_they_are_too_small():
    def wide(seed, rows):
        more = np.random.default_rng(seed).normal(size=(rows, 25))
        return patients(seed, rows).join(pd.DataFrame(more).add_prefix("x"))

    market = kits(
        **{name: wide(seed, 150) for seed, name in enumerate("abcdefg")}, buyer=wide(9, 200)
    )
    result = api.quote(*market, *SHORT, "budget=300", out="out")
    [few] = noted(result, "few_sellers")
    assert 3 <= len(few.parties) < 7
    assert {name for name, rows in result.even_split.rows.items() if rows} == set(few.parties)
    assert result.verdict != "buy" and "privacy.exact=true" in Words(result).grounds()


@pytest.mark.parametrize("settings", [[], [EXACT]])
def test_nothing_that_one_row_of_the_buyer_has_leaves_it(monkeypatch, settings):
    def rows(seed, count):
        return patients(seed, count).assign(rare=np.where(np.arange(count) % 3 + seed // 9, 0, 5.0))

    own, sent = rows(9, 120), watched(monkeypatch)
    own.loc[:1, "label"], own.loc[:1, "rare"] = "Kuru", 5
    market = kits({"*": {"trusted": ["buyer"]}}, a=rows(0, 400), b=rows(1, 400), buyer=own)
    api.quote(*market, *SHORT, "budget=300", *settings, out="out")
    replies = [reply for party, _, reply in sent if party == "buyer"]
    assert not any(b"Kuru" in reply.to_bytes() for reply in replies)
    [arrays] = [p.arrays for reply in replies for p in reply.payloads if p.arrays]
    if not settings:  # The columns are age, dose, rare and ward, and each row has the same rare.
        means = arrays["totals"][:, 2] / arrays["totals"][:, -1]
        assert np.abs(means).max() < 0.1
    else:
        assert np.ptp(arrays["points"][:, 2]) < 1e-5
