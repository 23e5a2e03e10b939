"""What a party released is never released anew, nor paid for twice."""

import hashlib
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.formats.samples import SAMPLES, SECOND, THIRD, assert_holds, log, stored, succeed, take
from tests.formats.scans import write_scans
from tests.helpers import result_in

ANSWERS = stored("ledgers/answers.json")
STATE = "runtime.state=ledgers"


def command(question, by_name="false"):
    """The stored distances, by which a release is known again, are the paper's."""
    words = [word for word in ANSWERS[question]["command"].split() if word != STATE]
    return [*words, f"release.by_name={by_name}"]


def assert_answered_as_before(question, out):
    promised = {key: ANSWERS[question][key] for key in ("distance", "sellers")}
    assert_holds(result_in(out), promised, 1e-5)


def assert_spent(cli, ledgers, epsilon, delta):
    for party in ("a", "b", "buyer"):
        found = log(cli, Path(ledgers, party))
        assert (found["epsilon"], found["delta"]) == pytest.approx((epsilon, delta))


@pytest.mark.parametrize("question", ["dp", "dp with public facts"])
def test_a_private_question_gets_the_same_answer_at_no_cost(cli, question):
    take("ledgers")
    take("regression/market")
    succeed(cli, *command(question), STATE, "out=out")
    assert_answered_as_before(question, "out")
    assert_spent(cli, "ledgers", 7, 1.1e-5)


def test_a_private_answer_is_given_its_class_names_at_no_cost(cli):
    take("ledgers")
    succeed(cli, *command("dp", by_name="true"), STATE, "out=out")
    assert result_in("out")["distance"] > ANSWERS["dp"]["distance"]
    assert_spent(cli, "ledgers", 7, 1.1e-5)


def test_a_markets_ledgers_are_found_in_the_users_state_folder(cli):
    place = hashlib.sha256(bytes(Path("market").resolve())).hexdigest()[:12]
    take("ledgers", Path(os.environ["XDG_STATE_HOME"], "fedmarket", f"market-{place}"))
    succeed(cli, *command("dp"), "out=out")
    assert_answered_as_before("dp", "out")


def test_what_was_spent_counts_against_a_new_question(cli):
    take("ledgers")
    take("regression/market")
    status, _, errors = cli(*command("dp with public facts"), "release.epsilon=4", STATE)
    assert status == 2 and "max_epsilon" in errors
    assert_spent(cli, "ledgers", 7, 1.1e-5)


def test_a_new_study_gets_the_groups_that_the_ledger_keeps(cli):
    take("ledgers")
    succeed(cli, *command("groups"), STATE, "out=out")
    assert_answered_as_before("groups", "out")
    succeed(cli, *command("groups"), "out=afresh")  # the sample's groups were made in two blocks
    assert result_in("afresh")["distance"] != pytest.approx(result_in("out")["distance"], rel=1e-3)


@pytest.mark.parametrize("market", ["visits", "scans"])
def test_a_private_answer_on_text_limits_or_windows_is_given_again_at_no_cost(cli, market):
    shutil.copytree(SECOND / "ledgers/state", "state")
    shutil.copytree(SECOND / "visits", "visits")
    write_scans()
    answer = stored(SECOND / "ledgers/answers.json")[market]
    succeed(cli, *answer.pop("command").split(), "out=out")
    assert_holds(result_in("out"), answer, 1e-5)
    assert_spent(cli, f"state/{market}", 7, 1e-6)


def test_a_ledger_without_a_table_for_its_log_answers_again_at_no_cost(cli):
    sample = THIRD / "ledgers"
    shutil.copytree(sample / "state", "state")
    answer = stored(sample / "answer.json")
    succeed(cli, *answer.pop("command").split(), "out=out")
    assert_holds(result_in("out"), answer, 1e-5)
    assert_spent(cli, "state", 7, 1e-6)


def test_the_log_in_a_ledger_moves_before_later_entries_and_only_once(cli):
    take("ledgers")
    with closing(sqlite3.connect("ledgers/a/ledger.db")) as db:
        db.row_factory = sqlite3.Row
        older = [dict(row) for row in db.execute("SELECT * FROM sent")]
    shutil.copy(SECOND / "value/out/parties/a/sent.jsonl", "ledgers/a")
    newer = [json.loads(line) for line in Path("ledgers/a/sent.jsonl").read_text().splitlines()]
    assert older and all(entry.pop("format") for entry in newer)
    for _ in range(2):
        assert_holds(log(cli, "ledgers/a")["sent"], older + newer)
        # As if the process had died after it wrote the file, and before its commit.
        shutil.copy(SAMPLES / "ledgers/a/ledger.db", "ledgers/a")
