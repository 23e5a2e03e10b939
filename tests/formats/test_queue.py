"""A federation's kits, with a job in each state and the buyer's folder for each."""

import json
import shutil
from pathlib import Path

import pytest

from marketplace.runtime.queue import asking
from tests.formats.samples import SECOND, THIRD, assert_holds, assert_predicts, succeed
from tests.helpers import result_in, wait_for
from tests.market_site import Site, add_rules

pytestmark = pytest.mark.usefixtures("rough_verdicts")
SAMPLE = SECOND / "federation"
COMMANDS = json.loads((SAMPLE / "commands.json").read_text())
FILES = {"a": "market/sellers/a.csv", "b": "market/sellers/b.csv", "buyer": "market/buyer.csv"}


def listed(cli, kit, *more):
    return json.loads(succeed(cli, "studies", f"kits/{kit}", "--json", *more))


@pytest.fixture
def site(monkeypatch):
    """The sample holds no keys, so its records and policies go into fresh kits."""
    monkeypatch.setattr(asking, "_POLL", 0.1)
    with Site({"a": "seller", "b": "seller", "buyer": "buyer"}) as site:
        site.files = {party: Path(path) for party, path in FILES.items()}
        identity = shutil.ignore_patterns("kit.yaml", "roster.yaml", "*.crt", "*.pub")
        shutil.copytree(SAMPLE, ".", ignore=identity, dirs_exist_ok=True)
        yield site


def test_the_kits_list_their_members_jobs_and_sales(cli):
    shutil.copytree(SAMPLE / "kits", "kits")
    members = succeed(cli, "provision")
    assert all(member in members for member in ("seller a:", "seller b:", "buyer buyer:"))
    book = listed(cli, "platform", "--csv", "sales.csv")
    assert [study["state"] for study in book["studies"]] == list(COMMANDS)
    assert Path("sales.csv").read_text() == (SAMPLE / "sales.csv").read_text()
    assert listed(cli, "a")["sales"] + listed(cli, "b")["sales"] == book["sales"]
    succeed(cli, "privacy", "kits/a")


def test_a_buyers_folders_find_their_jobs_and_the_open_ones_finish(site, cli, forgetful):
    assert_predicts(cli, "bought", FILES["buyer"], "predictions.csv")
    ids = {study["id"] for study in listed(cli, "buyer")["studies"]}
    for seller in "ab":  # The upgrade step, since those studies are exact.
        add_rules(f"kits/{seller}", "trusted: [buyer]\nmin_update: 1")
        add_rules(f"kits/{seller}", "free_rows: all\nunpriced: free")
    site.run_queue()
    for name in ("running", "queued", "bought"):
        succeed(cli, *COMMANDS[name].split())
    succeed(cli, "accept", "quoted")

    assert_holds(result_in("bought"), result_in(SAMPLE / "bought"), 0)
    assert_predicts(cli, "bought", FILES["buyer"], "predictions.csv")
    assert result_in("quoted")["rows"] == result_in(SAMPLE / "quoted")["rows"]
    states = [result_in(name)["status"] for name in ("running", "queued", "quoted")]
    assert states == ["bought", "quoted", "bought"]
    book = listed(cli, "platform")
    assert {study["id"] for study in book["studies"]} == ids
    assert sum(sale["rows"] for sale in book["sales"]) == 3 * 100


def test_older_kits_answer_under_a_guarantee_and_keep_an_exact_study_waiting(site, cli):
    site.run_queue()
    quick = "model=linear", "trials=3", "training.rounds=3", "budget=100"
    succeed(cli, "quote", "runtime.kit=kits/buyer", *quick, "out=new")
    assert result_in("new")["privacy"]["epsilon"] == 8
    assert "could read them back" in " ".join(cli("status", "kits/a")[1].split())


def test_a_job_in_a_queue_of_format_2_runs(site, cli):
    shutil.rmtree("kits/platform/state/queue")
    shutil.copytree(THIRD / "queue", "kits/platform/state/queue")
    [study] = listed(cli, "platform")["studies"]
    assert (study["command"], study["state"]) == ("quote", "queued")
    site.run_queue()
    result = Path("kits/platform/state/queue", study["id"], "result.json")
    wait_for(result.exists, "the quote")
    assert sum(result_in(result.parent)["rows"].values()) == 100
