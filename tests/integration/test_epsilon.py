"""Whole studies under a guarantee, and a seller's worker against crafted requests."""

import json
import random
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from marketplace import api
from marketplace.config.settings import Guarantee
from marketplace.experiments.bench.guarantee import BREAKAGES
from marketplace.experiments.harness import harness
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import Checks, Job, Payload, Train
from marketplace.federation.private import Gradient, Summarise
from marketplace.party.consent import answer_request, requests
from marketplace.party.ledger import Ledger
from marketplace.privacy import mechanisms
from marketplace.report.page import write_report
from marketplace.study.store import RELEASES, Store
from tests.helpers import (
    blobs,
    noted,
    on,
    patients,
    result_in,
    set_policy,
    tables,
    tamper,
    write_market,
)

SHORT = "runtime.state=state", "trials=4", "training.rounds=6", "own_rows=false", "budget=300"
QUOTED = "browse", "hello", "names", "statistics"
BROKEN = BREAKAGES | {"long rows": {"marketplace.learning.private.statistics.clip": np.asarray}}


@pytest.fixture(autouse=True)
def seeded_noise(monkeypatch):
    monkeypatch.setattr(mechanisms, "_SYSTEM", random.Random(0))


def ledger(name):
    with closing(Ledger(Path("state", name))) as own:
        return own.spent()[0], [entry["kind"] for entry in own.sent()]


def test_a_study_avoids_wrong_labels_and_nears_a_pooled_model_without_noise(tmp_path):
    rng = np.random.default_rng(0)
    sellers = {"a": blobs(rng, 2000, [0, 1]), "b": blobs(rng, 2000, [2, 3])}
    market = write_market(
        tmp_path / "m", sellers | {"c": blobs(rng, 2000, wrong=0.9)}, blobs(rng, 1000)
    )
    asked = "runtime.state=state", "own_rows=false", "trials=16", "training.rounds=40"
    result = api.run(*on(market), *asked, "privacy.epsilon=4", "budget=3000", out="out")
    x, y = blobs(rng, 3000)
    pooled = LogisticRegression().fit(*map(np.concatenate, zip(*sellers.values(), strict=True)))
    np.savez("new.npz", x=x)
    score = (np.array(api.predict("out", "new.npz")).astype(int) == y).mean()
    assert score > pooled.score(x, y) - 0.04 and abs(result.predicted.score - score) < 0.06
    assert result.rows["c"] < 700 and result.models == ["mlp"]
    assert result_in("out")["privacy"].items() >= {
        "release": "dp", "epsilon": 4, "delta": 1e-6, "covers": "everything", "secure_sum": True
    }.items()  # fmt: skip
    assert ledger("a") == (
        pytest.approx(4),
        [*QUOTED, "hello", *["gradient"] * 40, "sign", "settle"],
    )


def test_a_quote_spends_its_share_and_neither_a_crash_nor_a_retry_spends_more(market, monkeypatch):
    put, killed, gradients = Store.put, [], []

    def fragile(store, key, body, *arguments, **options):
        if (key == RELEASES or ("/rounds/" in key and body == 3)) and key not in killed:
            killed.append(key)
            raise KeyboardInterrupt
        put(store, key, body, *arguments, **options)

    def note(party, kind, reply):
        if (party, kind) == ("a", "gradient"):
            gradients.append(reply.payloads[0].arrays["masked"].tobytes())
        return reply

    monkeypatch.setattr(Store, "put", fragile)
    tamper(monkeypatch, note)
    asked = *on(market), *SHORT, "budget=900", "privacy.epsilon=2"
    with pytest.raises(KeyboardInterrupt):
        api.quote(*asked, out="out")
    api.quote(*asked, out="out")
    assert 0 < ledger("a")[0] < 0.75
    with pytest.raises(KeyboardInterrupt):
        api.accept("out")
    assert api.accept("out").status == "bought" and ledger("a")[0] == pytest.approx(2)
    assert (len(gradients), len(set(gradients))) == (7, 6)


def test_studies_add_up_and_one_goes_on_without_the_seller_at_its_limit(market, cli, forgetful):
    set_policy(market, "a", "max_epsilon: 2.9\nrequire_epsilon: true\nreleases: [dp]")
    asked, sent = (*on(market), *SHORT, "privacy.epsilon=2"), []
    for out in ("one", "two"):
        result = api.run(*asked, "budget=900", out=out)
        sent.append(Path(out, "model.safetensors").read_bytes())
    assert sent[0] != sent[1] and not result.excluded  # The noise does not come from the seed.
    assert "have epsilon 2 left of 2.9" in api.run(*asked, out="three").excluded["a"]
    exact = api.value(*on(market), "runtime.state=state", "privacy.exact=true")
    assert "'require_epsilon'" in exact.excluded["a"]
    entry = api.catalog(*on(market), "runtime.state=state").sellers["a"]
    assert 2.8 < ledger("a")[0] <= 2.9 and entry.exact == "never" and entry.epsilon < 1
    assert cli("privacy", "state/b")[0] == 0
    page = Path("privacy.html").read_text()
    assert page.count("Epsilon 2 and delta 1e-06 over everything") == 3
    assert "In 1 of 4 studies, rows were unprotected" in page and page.count("No bound") == 1
    statements = [path.read_text() for path in Path("state/a").glob("studies/*/privacy.html")]
    assert any("than epsilon 2 " in own and "person are 2.9" in own for own in statements)


def test_a_quote_whose_rows_were_sold_meanwhile_costs_the_other_sellers_nothing(market):
    asked = *on(market), *SHORT, "privacy.epsilon=8"
    assert api.quote(*asked, "budget=600", out="slow").rows["a"]
    api.train(*asked, "mixture={a:1}", out="quick")
    before = ledger("b")[0]
    with pytest.raises(api.MarketError, match="now holds a new quote"):
        api.accept("slow")
    assert "a" in result_in("slow")["excluded"] and before <= ledger("b")[0] < 3


def test_the_officers_page_tells_a_private_release_from_the_updates_after_it(market, cli):
    asked = *on(market), *SHORT[:-1], "release=dp", "data.labels=[0,1,2]", "model=linear"
    api.train(*asked, "mixture={a:1}", "budget=100", out="out")
    pages = {}
    for name in "ab":
        assert cli("privacy", f"state/{name}")[0] == 0
        pages[name] = Path("privacy.html").read_text()
    assert (
        "model updates left. Only its release was private" in pages["a"]
        and "No bound" in pages["a"]
    )
    assert "Its release is private<" in pages["b"] and "No bound" not in pages["b"]


def test_a_worker_keeps_to_the_epsilon_whatever_it_is_asked(market):
    asked = *on(market), *SHORT, "model=linear", "privacy.epsilon=1"
    with harness(asked) as bench:
        agreed, worker = bench.agreement, next(w for w in bench.workers if w.name == "a")
        arrays = {"weights": np.zeros(13 * 4), "centre": np.zeros(12)}

        def ask(request, **changed):
            reply = worker.answer(Envelope([Payload.of(request, **arrays | changed)]))
            return reply.reason or reply.payloads[0].arrays

        def under(**terms):
            return agreed.model_copy(update={"terms": agreed.terms.model_copy(update=terms)})

        def gradient(number, share, agreement=agreed, rows=100):
            return Gradient(agreement=agreement, rows=rows, number=number, share=share)

        jobs = [Job(rows=50, steps=1, sample_seed=0, order_seed=0)]
        checked = bench.plan.release.model_copy(update={"checks": Checks(peers=[], stock=True)})
        for request in (Train(agreement=agreed, jobs=jobs), checked, checked.described):
            assert f"does not answer '{request.kind}'" in ask(request)
        assert "stays under it" in ask(Train(agreement=under(guarantee=None), jobs=jobs))
        quotes = [ask(Summarise(agreement=under(pilot=n))) for n in range(295, 299)]
        assert "spent its epsilon for a quote" in quotes[-1] and "totals" in quotes[0]
        dearer = under(guarantee=Guarantee(epsilon=5, delta=1e-6))
        assert "another epsilon" in ask(gradient(0, 0.5, dearer))
        assert "do not fit" in ask(gradient(0, 0.5), centre=np.full(12, np.nan))
        first = ask(gradient(0, 0.5))["sum"]
        assert "spent its epsilon for training" in ask(gradient(1, 1))
        assert "has bought 100 rows" in ask(gradient(1, 0.25, rows=101))
        assert all(isinstance(ask(gradient(n, 0.25)), dict) for n in (1, 2))
        assert "spent its epsilon for training" in ask(gradient(3, 0.001))
        np.testing.assert_array_equal(ask(gradient(0, 0.5))["sum"], first)
        assert worker.ledger.spent() == pytest.approx((1, 1e-6), rel=0.03)


@pytest.mark.usefixtures("virtual_time")
def test_a_seller_lost_in_training_stops_the_study_until_it_is_back(market, monkeypatch):
    asked, away = (*on(market), *SHORT, "privacy.epsilon=1", "runtime.patience=2"), ["b"]
    tamper(monkeypatch, lambda party, kind, r: None if kind == "gradient" and party in away else r)
    with pytest.raises(api.MarketError, match="no answer from 'b'"):
        api.train(*asked, mixture={"a": 1, "b": 1}, out="out")
    away.clear()
    assert api.train(*asked, mixture={"a": 1, "b": 1}, out="out").rows["b"] == 150
    assert [ledger(name)[0] for name in "ab"] == pytest.approx([1, 1]) and ledger("c")[0] < 0.5


def test_a_table_is_finished_at_home_and_an_owner_sees_the_epsilon_that_it_approves(tmp_path):
    frames = {name: patients(seed, 600) for seed, name in enumerate("ab")}
    frames["a"].loc[3, "ward"], frames["a"].loc[4, "label"] = "only one row's", "Rare"
    asked = *tables("m", buyer=patients(9, 120), **frames), *SHORT[:3], "privacy.epsilon=0.001"
    set_policy(Path("m"), "b", "approval: manual")
    assert "approve" in api.quote(*asked, "runtime.patience=1", out="first").excluded["b"]
    [request] = requests(Path("state/b"))
    assert "with epsilon 0.001" in " ".join(request.leaving())
    answer_request(Path("state/b"), request.id, "declined")
    result = api.accept("first")
    assert result.verdict != "buy" and result.achieved.score > result.achieved.own - 0.1 > 0.7
    assert not any(b"only one" in p.read_bytes() for p in Path("first").rglob("*.*"))
    assert set(api.predict("first", "m/buyer.csv")) == {"Ill", "Well"}


def test_a_seller_with_other_label_names_is_named_and_the_report_claims_no_real_trial():
    other = patients(2, 1000).replace({"label": {"Ill": "Sick", "Well": "Fine"}})
    market = tables("m", a=patients(1, 1000), b=other, tiny=patients(3, 20), buyer=patients(0))
    result = api.quote(*market, *SHORT, "privacy.epsilon=1", out="out")
    assert [note.parties for note in noted(result, "foreign_labels", "few_known_labels")] == [["b"]]
    page = write_report(Path("out")).read_text()
    assert "simulated 4 trial models" in page and "platform trained" not in page
    assert "strategy=auto" not in page


def test_a_regression_and_a_secure_sum():
    rng = np.random.default_rng(0)

    def rows(count):
        frame = pd.DataFrame(rng.normal(size=(count, 3)) * [1, 100, 0.01], columns=list("uvw"))
        return frame.assign(label=500 + 20 * frame.u - frame.v / 10 + rng.normal(0, 5, count))

    asked = *tables("m", a=rows(1500), b=rows(1500), buyer=rows(400)), *SHORT, "metric=r2"
    more = "privacy.epsilon=8", "privacy.secure_sum=true", "budget=3000", "training.rounds=50"
    result = api.run(*asked, *more)
    assert result.achieved.score > 0.88 and abs(result.predicted.score - 0.93) < 0.08


def test_the_delivered_model_holds_a_feature_within_the_limit_as_the_judged_one_did():
    rng = np.random.default_rng(0)

    def rows(count):
        frame = pd.DataFrame(rng.normal(size=(count, 2)), columns=["u", "v"])
        return frame.assign(label=frame.u + rng.normal(0, 0.3, count))

    asked = *tables("m", a=rows(600), buyer=rows(200)), *SHORT, "metric=r2", "privacy.epsilon=8"
    api.train(*asked, "mixture={a:1}", "training.rounds=30", "model=linear", out="out")
    answers = api.load_model("out").predict(pd.DataFrame({"u": [0, 5, 12, 1000], "v": 0}))
    assert answers[0] < answers[1] < answers[2] == pytest.approx(answers[3])


@pytest.mark.parametrize(
    ("setting", "says"),
    [
        ("model=cnn", "privacy.exact=true"),
        ("privacy.exact=true", "leave out privacy.epsilon"),
        ("training.epochs=2 privacy.secure_sum=true", "leave out training.epochs"),
        ("privacy.epsilon=0.0001", "privacy.epsilon"),
        ("privacy.epsilon=null privacy.delta=1e-5 model=linear", "give both"),
        ("training.rounds=1001", "limit of 1,000"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(cli, setting, says):
    status, _, errors = cli("run", "privacy.epsilon=1", *setting.split())
    assert status == 2 and says in errors


@pytest.mark.parametrize("breakage", BROKEN)
def test_the_audit_catches_a_broken_worker_and_no_other(market, cli, breakage):
    with ExitStack() as stack:
        for target, replacement in BROKEN[breakage].items():
            stack.enter_context(patch(target, replacement))
        status, _, _ = cli(
            "audit", market / "sellers/a.npz", "privacy.epsilon=1", "trials=32", "out=o"
        )
    found = json.loads(Path("o/audit.json").read_text())["a"]
    assert (found["epsilon_lower_bound"] > 1) == (status == 1) == (breakage != "intact")


def test_the_audit_catches_a_reading_that_one_row_tips(cli, monkeypatch):
    patients(0, 600).to_csv("rows.csv", index=False)

    def bound():
        cli("audit", "rows.csv", "privacy.epsilon=1", "trials=32", "out=o")
        return json.loads(Path("o/audit.json").read_text())["rows"]["lower_bounds"]["reading"]

    assert bound() == 0
    monkeypatch.setattr("marketplace.data.decisions.Reading.doubts", lambda reading: [])
    assert bound() > 1


def test_each_attack_recovers_rows_without_the_guards_and_none_from_a_new_kit(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(300, 12), sigma=0.5)).add_prefix("x")
    frame.assign(label=rng.choice(["ill", "well"], 300)).to_csv("rows.csv", index=False)
    assert cli("audit", "rows.csv", "privacy.exact=true", "out=o")[0] == 0
    found = json.loads(Path("o/audit.json").read_text())["rows"]["recovered"]
    assert len(found) == 4
    assert all(own["guards off"] and not own["a new kit"] for own in found.values())
    cheap = "read-back by a buyer", "purchases that differ by a row"
    assert not any(found[attack]["a trusted buyer"] for attack in cheap)
    with patch("seller_client.noisy.perturb", lambda values, sigma: values):
        status, _, errors = cli("audit", "rows.csv", "privacy.exact=true", "out=o")
    assert status == 1 and "were recovered from a new kit" in errors
