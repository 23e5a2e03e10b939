"""A quote under an owner's confirmed rules, a model that remembers its file, and dictionaries."""

import shutil
from pathlib import Path

import pytest

from marketplace import api
from marketplace.files import read_record
from marketplace.party.matches import matches
from marketplace.runtime.queue.jobs import Queue
from marketplace.study.result import Catalog
from tests.formats.samples import SEVENTH, assert_finishes, assert_holds, assert_predicts, stored

pytestmark = pytest.mark.usefixtures("rough_verdicts")
PLACE = "market.path=wards", "runtime.state=state"


def test_the_quote_is_bought_under_the_rules_that_were_confirmed(cli):
    shutil.copytree(SEVENTH / "wards", "wards")
    shutil.copytree(SEVENTH / "quoted", ".", dirs_exist_ok=True)
    [found] = matches(Path("state/a"))
    assert "recode: {sex: {F: 0, M: 1}}" in [rule.text for rule in found.confirmed]
    promised = stored(SEVENTH / "quoted/out/result.json")
    result = assert_finishes(cli, ["accept", "out", *PLACE], Path("out"), Path("state"))
    assert_holds(result, {"rows": promised["rows"], "gain": promised["gain"]})


def test_the_model_still_knows_its_decimal_mark(cli):
    assert_predicts(cli, SEVENTH / "bought", SEVENTH / "new.csv", SEVENTH / "predictions.csv")


def test_the_catalog_and_the_queue_open():
    shutil.copytree(SEVENTH / "wards", "wards")
    kept, now = read_record(SEVENTH / "catalog.json", Catalog), api.catalog(*PLACE)
    assert kept.sellers["a"].dictionary == now.sellers["a"].dictionary is not None
    [job] = Queue(shutil.copytree(SEVENTH / "queue", Path("queue"))).jobs()
    assert (job.buyer, job.state) == ("lab", "queued")
