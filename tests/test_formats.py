"""Files that format 1 stored open whole. The samples in formats/ must never be regenerated."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from marketplace import api
from marketplace.runtime.kits import Kit
from tests.helpers import ROOT, result_in


@pytest.fixture(autouse=True)
def sample(isolated):
    shutil.copytree(ROOT / "tests/formats/1", ".", dirs_exist_ok=True)


def test_the_result_and_the_report(cli):
    assert api.load_result("study").model_dump(mode="json").items() >= result_in("study").items()
    assert cli("report", "study")[0] == 0
    assert "Buy 60 rows" in Path("study/report.html").read_text()


def test_the_model():
    assert api.predict("study", "market/buyer.csv") == Path("predictions.txt").read_text().split()


def test_the_study_resumes_with_its_ledgers(cli):
    before, sent = (
        result_in("study"),
        json.loads(cli("log", "study/parties/a", "--json")[1])["sent"],
    )
    assert cli("run", *Path("command.txt").read_text().split())[0] == 0
    assert result_in("study").items() >= before.items()
    after = json.loads(cli("log", "study/parties/a", "--json")[1])["sent"]
    assert after[:-1] == sent and after[-1]["kind"] == "hello"


def test_the_kits():
    assert [m.name for m in Kit(Path("kits/platform")).roster().members] == ["a", "buyer"]
    assert Kit(Path("kits/a")).identity("seller").address == "market.test:9092"
    assert Kit(Path("kits/a")).policy().releases == ["groups", "dp"]


def test_a_later_format_is_refused_by_its_number(cli):
    with closing(sqlite3.connect("study/study.db")) as db:
        db.execute("PRAGMA user_version = 99")
    status, _, errors = cli("report", "study")
    assert status == 2 and "format 99" in errors
