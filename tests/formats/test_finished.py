"""Finished studies and open quotes open whole, and models predict what they did."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from marketplace import api
from tests.formats.samples import (
    SECOND,
    THIRD,
    assert_finishes,
    assert_holds,
    assert_predicts,
    at_this_market,
    command_in,
    log,
    succeed,
)
from tests.formats.scans import write_scans
from tests.helpers import result_in, set_policy

OF_A_QUOTE = ("rows", "cost", "verdict", "predicted", "gain", "baseline", "history", "frontier")


def opened(name, samples=SECOND):
    shutil.copytree(samples / name, ".", dirs_exist_ok=True)
    return command_in(Path())


def assert_reruns(cli, command, out):
    """To its stored answer, for which no party tells anything of its rows again."""
    before, sent = result_in(out), log(cli, out / "parties/a")["sent"]
    assert_holds(api.load_result(out).model_dump(mode="json"), before, 0)
    succeed(cli, *command)
    assert [store.parent for store in Path().rglob("study.db")] == [out]
    assert_holds(result_in(out), before, 0)
    after = log(cli, out / "parties/a")["sent"]
    assert after[: len(sent)] == sent and {e["kind"] for e in after[len(sent) :]} <= {"hello"}


def test_the_default_study_is_found_by_its_command(cli):
    command = opened("default")
    out = at_this_market(next(Path("studies").iterdir()))
    [record] = out.glob("sales/*.json")
    sold = json.loads(record.read_text())["parts"]
    assert_predicts(cli, out, "market/buyer.csv", "predictions.csv")
    assert_reruns(cli, command, out)
    assert_predicts(cli, out, "market/buyer.csv", "predictions.csv")
    for book in (out, out / "parties/a", out / "parties/buyer"):
        assert_holds(json.loads(succeed(cli, "studies", book, "--json"))["sales"], sold, 0)
    succeed(cli, "report", out)
    assert "60 rows" in (out / "report.html").read_text()


def test_a_valuation(cli):
    assert_reruns(cli, opened("value"), Path("out"))


def test_an_unclear_quote_without_a_budget_stays_as_it_is(cli):
    assert_reruns(cli, opened("quotes/open"), Path("out"))
    assert (result_in("out")["status"], result_in("out")["verdict"]) == ("quoted", "unclear")


def test_an_offer_of_that_quote_is_accepted(cli):
    opened("quotes/open")
    offer = result_in("out")["frontier"][0]
    result = assert_finishes(cli, ["accept", "out", "offer=0"], Path("out"))
    assert (result["rows"], result["cost"]) == (offer["rows"], offer["cost"])


def test_a_quote_of_format_3_stays_as_it_is_and_is_accepted(cli):
    assert_reruns(cli, opened("quote", THIRD), Path("out"))
    quoted = result_in("out")
    result = assert_finishes(cli, ["accept", "out"], Path("out"))
    assert_holds(result, {key: quoted[key] for key in (*OF_A_QUOTE, "notes")}, 0)


def test_an_owners_approval_still_covers_its_quote(cli):
    opened("quotes/approved")
    set_policy(Path("market"), "a", Path("policy.yaml").read_text())
    quoted = result_in("out")
    result = assert_finishes(cli, ["accept", "out", "runtime.patience=1"], Path("out"))
    assert_holds(result, {key: quoted[key] for key in OF_A_QUOTE}, 0)
    [request] = json.loads(succeed(cli, "studies", "out/parties/a", "--json"))["studies"]
    assert request["state"] == "approved" and result["rows"]["a"] == 60


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("linear", "market/buyer.csv"),
        ("custom", "market/buyer.csv"),
        ("cnn", "scans/buyer"),
        *((kind, SECOND / "visits/buyer.csv") for kind in ("regression", "text", "private")),
    ],
)
def test_a_model_predicts_as_it_did(cli, monkeypatch, kind, data):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")
    shutil.copy(SECOND / "models/narrow.py", ".")
    write_scans()
    sample = SECOND / "models" / kind
    assert_predicts(cli, sample, data, sample / "predictions.csv")
    assert_holds(api.load_result(sample).model_dump(mode="json"), result_in(sample), 0)
