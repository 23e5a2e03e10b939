"""The model card of every kind of study, beside the model and in the report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marketplace import api
from marketplace.card import load_card
from tests.helpers import QUICK, patients, set_policy, tables, tamper
from tests.integration.test_report import LAPTOP, NASTY, PHONE, opened
from tests.real_rows import cohort, policies, readings, visits

pytestmark = pytest.mark.usefixtures("rough_verdicts")
BOUGHT = "model=linear", "training.rounds=5", "mixture={a:1}", "out=out"


def card(folder="out"):
    return load_card(Path(folder))


def text(name="card.html", folder="out"):
    return " ".join(Path(folder, name).read_text().replace("&#39;", "'").split())


def test_it_tells_what_for_whom_and_from_what_and_the_platform_hears_none_of_it(
    browser, monkeypatch
):
    def rows(seed):
        return patients(seed).rename(columns={"ward": NASTY, "label": "outcome"})

    market, sent = tables("m", a=rows(1), buyer=rows(2)), []
    Path("m/prices.yaml").write_text("a: 0.5\ncurrency: EUR")
    Path("m/dictionaries").mkdir()
    Path("m/dictionaries/buyer.yaml").write_text(
        f"predicts: Who falls ill?\ncolumns: {{age: , dose: , '{NASTY}': {{kind: category}}}}"
    )
    tamper(monkeypatch, lambda party, kind, reply: sent.append(reply.to_bytes()) or reply)
    result = api.train(*market, *QUICK[1:], *BOUGHT[2:], "data.label=outcome", budget=150)
    found = card().evaluation
    assert (found.score.value, found.own) == (result.achieved.score, result.achieved.own)
    assert list(found.importance.columns)[-1] == "age" and found.importance.columns["dose"].low > 0
    assert [own.name for own in found.subgroups[NASTY]] == ["east", "west"]
    wards = [(own.score.value, own.rows) for own in found.subgroups[NASTY]]
    assert np.average(*np.transpose(wards)[:1], weights=np.transpose(wards)[1]) == pytest.approx(
        found.score.value
    )
    secrets = found.importance.columns["dose"].value, found.calibration[1].predicted
    platform = b"".join(sent) + Path("out/study.db").read_bytes()
    assert not any(str(own)[:9].encode() in platform for own in secrets)
    for name in "card.html", "report.html":
        page = opened(browser, "out", name)
        said = page.inner_text("body")
        for words in (
            *("'outcome', as Ill or Well", "Who falls ill?", "for buyer", card().time[:10], NASTY),
            *("150 purchased rows and 200 of your own", "no formal guarantee", "Calibration"),
        ):
            assert words in said
        assert page.locator("script").count() == 0
        for size in PHONE, LAPTOP:
            page.set_viewport_size(size)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert "at a cost of 75.00 EUR" in said and "0.50 EUR a row" in said


def reviews(seed, rows):
    rng = np.random.default_rng(seed)
    mood = rng.choice(["good", "bad"], rows)
    words = rng.choice([f"word{n}" for n in range(50)], (rows, 6))
    cells = [f"the film was {own} {' '.join(rest)}" for own, rest in zip(mood, words, strict=True)]
    return pd.DataFrame({"review": cells, "length": rng.normal(size=rows), "label": mood})


@pytest.mark.parametrize(
    ("rows", "more", "first", "says"),
    [
        (cohort, ["data.event=died"], "stage", "the risk of the event 'died'"),
        (policies, ["data.exposure=years"], "power", "the count 'label', at a row's 'years'"),
        (lambda seed, _: readings(seed, 400), [], "wind", "but from earlier rows"),
        (lambda seed, rows: visits(seed, rows // 5), [], None, "or any with its 'patient_id'"),
        (reviews, ["own_rows=false"], "review", "Free text:</b> review"),
    ],
)
def test_every_task_and_design_has_one(rows, more, first, says):
    api.train(*tables("m", a=rows(1, 200), buyer=rows(2, 200)), *BOUGHT, *more)
    found = card().evaluation
    assert found.subgroups and bool(found.calibration) != bool(found.survival)
    assert first is None or found.importance.columns[first].low > 0
    assert set(found.importance.columns) <= set(card().inputs.columns)
    assert says in text() and says in text("report.html")


def test_images_have_classes_and_calibration_but_no_columns():
    api.train("market.buyer_rows=300", *BOUGHT[:2], "own_rows=false", "mixture={a:1}", out="out")
    found = card().evaluation
    assert len(found.classes) > 5 and found.calibration and found.positive is None
    assert not (found.importance or found.subgroups) and "images of 8 by 8 pixels" in text()


def test_an_unlabelled_buyer_gets_figures_once_it_refits():
    market = tables("m", a=patients(1), buyer=patients(2, 40).drop(columns="label"))
    api.train(*market, *BOUGHT, budget=100)
    assert card().evaluation is None and "It was not judged" in text("report.html")
    assert "It learned from 100 purchased rows." in text()
    patients(3, 60).to_csv("labelled.csv", index=False)
    api.refit("out", "labelled.csv")
    assert card().evaluation.score.rows == 30 and card().provenance.bought == {"a": 100}
    assert "and 60 of your own rows" in text("report.html") and "refitted" in text()


def test_a_guarantee_is_claimed_only_while_it_covers_every_purchase():
    market = *tables("m", a=patients(1, 400), buyer=patients(2, 60)), "runtime.state=state"
    market = *market, "release.group_size=16"
    set_policy(Path("m"), "buyer", "min_group: 16")
    api.train(*market, *BOUGHT, "privacy.epsilon=4", budget=100)
    assert "epsilon 4, delta 1e-06" in text() and "under differential privacy" in text()
    assert card().evaluation.least_rows == 16 and not card().evaluation.subgroups
    api.train(*market, *BOUGHT[:3], budget=100, out="exact")
    api.train(*market, *BOUGHT[:3], "privacy.epsilon=4", budget=100, out="third")
    assert [own.training for own in card("third").provenance.sources] == ["private", *["exact"] * 2]
    assert "under differential privacy" not in text(folder="third")


def test_a_study_that_buys_nothing_has_one_and_a_quote_has_its_heading(cli):
    market = tables("m", a=patients(1), buyer=patients(2, 60))
    Path("m/prices.yaml").write_text("a: 100")
    Path("m/market.yaml").write_text("currency: CHF")
    asked = *market, "trials=2", *BOUGHT[:2], "worth=0.01", "out=out"
    assert "worth 0.01 CHF" in cli("quote", *asked)[1] and card() is None
    assert "Quote for buyer" in text("report.html") and "predict 'label'" in text("report.html")
    assert "100.00 CHF" in cli("catalog", *market)[1]
    assert api.catalog(*market, currency="USD").currency == "USD"
    Path("m/market.yaml").write_text("currency: JPY")
    status, _, errors = cli("accept", "out")
    assert status == 2 and "'currency'" in errors
    Path("m/market.yaml").write_text("currency: CHF")
    assert "card.html" in cli("accept", "out")[1]
    assert "It learned from 60 of your own rows. Nothing was bought." in text()
