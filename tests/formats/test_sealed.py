"""A sealed model with its card, the currency, and the repair of older studies."""

import shutil
from pathlib import Path

import pytest

from marketplace import api
from marketplace.card import load_card
from marketplace.files import read_record
from marketplace.runtime.queue.jobs import Queue
from marketplace.sales import read_sales
from marketplace.study.result import Catalog
from tests.formats.samples import EIGHTH, SIXTH, assert_holds, assert_predicts, stored, succeed

PLACE = "market.path=clinics", "runtime.state=state"


@pytest.fixture(autouse=True)
def clinics():
    shutil.copytree(SIXTH / "clinics", "clinics")


def test_the_model_predicts_and_its_card_and_result_open_whole(cli):
    assert_predicts(cli, EIGHTH / "out", SIXTH / "more.csv", EIGHTH / "predictions.csv")
    out = shutil.copytree(EIGHTH / "out", Path("out"))
    for folder in EIGHTH / "out", EIGHTH / "card":
        assert_holds(load_card(folder).model_dump(mode="json"), stored(folder / "card.json"))
    assert_holds(api.load_result(out).model_dump(mode="json"), stored(EIGHTH / "out/result.json"))
    succeed(cli, "report", out)
    assert all(own in (out / "report.html").read_text() for own in ("EUR", "How it was judged"))


def test_the_currency_the_catalog_and_the_queue_open():
    shutil.copy(EIGHTH / "market.yaml", "clinics")
    assert read_record(EIGHTH / "catalog.json", Catalog).currency == "EUR"
    assert api.catalog(*PLACE).currency == "EUR"
    [job] = Queue(shutil.copytree(EIGHTH / "queue", Path("queue"))).jobs()
    assert job.task.repair


@pytest.mark.usefixtures("rough_verdicts")
@pytest.mark.parametrize("sample", [SIXTH / "bought", EIGHTH])
def test_a_lost_model_comes_back_from_the_store_for_nothing(sample):
    shutil.copy(EIGHTH / "market.yaml", "clinics")
    for name in "out", "state":
        shutil.copytree(sample / name, name)
    for path in Path().rglob("blend.safetensors"):
        path.unlink()
    result = api.accept("out", *PLACE)
    assert read_sales(Path("out")) == read_sales(sample / "out") and result.currency == "EUR"
    assert load_card(Path("out")).provenance.bought == {n: r for n, r in result.rows.items() if r}
    assert len(api.predict("out", "clinics/buyer.csv")) > 0


@pytest.mark.usefixtures("rough_verdicts")
def test_a_refit_gives_an_older_model_a_seal_and_a_card():
    result = api.refit(shutil.copytree(SIXTH / "bought/out", Path("out")), SIXTH / "more.csv")
    assert sum(own.rows for own in load_card(Path("out")).provenance.sources) == 120
    assert load_card(Path("out")).evaluation.score.value == result.achieved.score
