"""Top-ups, later studies and refits: a buyer pays for each row once, and keeps its models."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from marketplace import api
from marketplace.party.ledger import Ledger
from marketplace.party.register import spending_of_people
from marketplace.privacy import mechanisms
from marketplace.sales import read_sales
from seller_client.sampler import RowSampler
from tests.helpers import codes, noted, result_in, set_policy, tables
from tests.integration.test_free_sample import wide
from tests.real_rows import readings

pytestmark = pytest.mark.usefixtures("rough_verdicts")
STUDY = "trials=2", "training.rounds=8", "model=linear", "runtime.state=state"
PRIVATE = "privacy.epsilon=4", "training.rounds=20"


@pytest.fixture
def asked(monkeypatch):
    monkeypatch.setattr(mechanisms, "_SYSTEM", random.Random(0))
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)  # who is drawn
    words = tables("m", buyer=wide(9, 60), a=wide(0, 500), b=wide(1, 500))
    Path("m/prices.yaml").write_text("a: 1\nb: 1\n")
    return *words, *STUDY, "metric=roc_auc"


@pytest.fixture
def trained(monkeypatch):
    """The rows of each formal training at seller a."""
    draw, found = RowSampler._draw, []

    def drawn(sampler, job, *arguments):
        rows = draw(sampler, job, *arguments)
        if job.source == "stock" and sampler._data.path.stem == "a":
            found.append(set(rows.tolist()))
        return rows

    monkeypatch.setattr(RowSampler, "_draw", drawn)
    return found


def auc(study):
    new = wide(30, 2000)
    chances = api.load_model(study).predict_proba(new.drop(columns="label"))
    return roc_auc_score(new.label, chances[:, 1])


@pytest.mark.parametrize("rules", ["min_update: 1", "min_update: 50"])
def test_a_top_up_keeps_the_rows_and_charges_only_the_added_ones(asked, trained, cli, rules):
    set_policy(Path("m"), "a", rules)
    offers = api.quote(*asked, budget=200, out="out").offers()
    first, before = api.accept("out"), auc("out")
    whole = api.accept("out", offer=len(offers) - 1)
    assert whole.rows == {n: max(rows, offers[-1].rows[n]) for n, rows in first.rows.items()}
    assert whole.cost == sum(whole.rows.values()) > first.cost
    assert trained[0] < trained[-1] and auc("out") > before
    sales = read_sales(Path("out"))
    assert len({sale.sale for sale in sales}) == 2
    assert sum(sale.payment for sale in sales) == whole.cost
    assert noted(whole, "topped_up")[0].values["cost"] == whole.cost - first.cost
    assert api.accept("out", offer=len(offers) - 1) == whole and read_sales(Path("out")) == sales
    status, _, errors = cli("accept", "out", "offer=0")
    assert status == 2 and "larger offer" in errors


def test_a_private_top_up_buys_other_people_and_keeps_both_models(asked):
    offers = api.quote(*asked, *PRIVATE, budget=300, out="out").offers()
    api.accept("out")
    whole = api.accept("out", offer=len(offers) - 1)
    assert sum(whole.rows.values()) >= offers[-1].budget and "top_up_under_noise" in codes(whole)
    assert Path("out/linear-1.safetensors").exists() and auc("out") > 0.75
    spent = spending_of_people(Ledger(Path("state/a")))
    assert np.isclose(spent, spent.max()).sum() == whole.rows["a"]


@pytest.mark.parametrize("more", [(), ("free_rows=50",)])
def test_a_later_study_starts_from_what_is_owned_and_buys_only_new_rows(asked, trained, more):
    first = api.run(*asked, *more, budget=700, out="first")
    stored, bought = result_in("first"), trained[-1]
    second = api.run(*asked, *more, budget=200, out="second")
    assert second.owned == first.rows and "starts_from" in codes(second)
    assert {n: s.stock for n, s in second.sellers.items()} == {
        name: 500 - rows for name, rows in first.rows.items()
    }
    assert second.baseline.own.score > first.baseline.own.score + 0.03
    assert second.gain.score < first.gain.score / 2 and second.cost == 200
    assert bought <= trained[-1] and len(trained[-1] - bought) == second.rows["a"]
    assert auc("second") > auc("first") - 0.01
    api.run(*asked, *more, budget=700, out="first")  # It still gives its stored answer.
    assert result_in("first") == stored and len(read_sales(Path("state/buyer"))) == 4


def test_a_buyer_that_buys_nothing_more_still_has_its_models(asked):
    api.run(*asked, budget=900, out="first")
    again = api.run(*asked, worth=0.001, out="second")
    assert again.cost == 0 and auc("second") == pytest.approx(auc("first"), abs=1e-6)


def test_a_sold_out_seller_is_named_and_an_open_quote_lapses(asked, cli):
    api.quote(*asked, budget=400, out="open")
    api.train(*asked, "mixture={a:1}", budget=500, out="all")
    later = api.quote(*asked, out="later")
    assert later.owned == {"a": 500, "b": 0} and "already owns" in later.excluded["a"]
    assert api.catalog(*asked).sellers["a"].owned == 500
    assert cli("accept", "open")[0] and not read_sales(Path("open"))


def test_a_later_private_study_buys_other_people(asked):
    first = api.run(*asked, *PRIVATE, budget=600, out="first")
    second = api.run(*asked, *PRIVATE, budget=200, out="second")
    assert second.owned == first.rows and "starts_from" in codes(second)
    spent = spending_of_people(Ledger(Path("state/a")))
    assert (spent > spent.max() / 2).sum() == first.rows["a"] + second.rows["a"]


def test_a_refit_uses_the_present_rows_and_asks_nobody(asked, cli):
    bought = api.run(*asked, budget=100, out="out")
    before, sent = auc("out"), Path("state/a/sent.jsonl").read_bytes()
    pd.concat([wide(9, 60), wide(10, 400)]).to_csv("more.csv", index=False)
    status, shown, _ = cli("refit", "out", "more.csv")
    refitted, after = api.load_result("out"), auc("out")
    assert status == 0 and "460 rows" in shown and after > before + 0.03
    assert (refitted.rows, refitted.cost, refitted.achieved.rows) == (bought.rows, 100, 230)
    assert Path("state/a/sent.jsonl").read_bytes() == sent
    assert api.run(*asked, budget=100, out="out") == refitted and auc("out") == after
    assert api.refit("out").blend == pytest.approx(bought.blend) and auc("out") == before


def test_a_refit_of_dated_rows_weighs_by_the_models_that_lack_the_later_days():
    words = tables("m", buyer=readings(9, 80), a=readings(0, 300))
    bought = api.train(*words, *STUDY, "mixture={a:1}", budget=300, out="out")
    assert api.refit("out").blend == pytest.approx(bought.blend)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda rows: rows.drop(columns="label"), "'label'"),
        (lambda rows: rows.drop(columns="x3"), "x3"),
        (lambda rows: rows[:5], "19 rows"),
    ],
)
def test_a_refit_on_a_wrong_file_names_the_cause_and_keeps_the_model(asked, cli, change, says):
    api.train(*asked, "mixture={a:1}", budget=100, out="out")
    blend = Path("out/blend.safetensors").read_bytes()
    change(wide(9, 60)).to_csv("wrong.csv", index=False)
    status, _, errors = cli("refit", "out", "wrong.csv")
    assert status == 2 and says in errors and Path("out/blend.safetensors").read_bytes() == blend


def test_a_top_up_by_a_few_rows_is_raised_to_what_a_guarded_seller_allows():
    words = tables("m", buyer=wide(9, 60), a=wide(0, 90))
    set_policy(Path("m"), "a", "min_update: 50")
    offers = api.quote(*words, *STUDY, budget=50, out="out").offers()
    api.accept("out")
    assert 50 < offers[1].budget < 70 and api.accept("out", offer=1).rows == {"a": 70}
