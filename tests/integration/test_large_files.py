"""`predict` is light, and streams a file."""

import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from marketplace import api, prediction
from marketplace.data import delimited, packed, unseen
from tests.helpers import patients, shell, tables

pytestmark = pytest.mark.usefixtures("rough_verdicts")


@pytest.fixture
def study():
    market = tables("market", a=patients(0), buyer=patients(1))
    api.train(*market, "mixture={a:1}", "training.rounds=3", "model.args.trees=3", out="study")
    return "study"


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(packed, "_BLOCK", 1 << 14)
    monkeypatch.setattr(delimited, "_PIECE", 1 << 16)
    monkeypatch.setattr(prediction, "_WAITING", 2)


def test_a_model_of_a_table_predicts_without_the_large_libraries(study):
    command = "-m", "marketplace.cli", "predict", study, "market/buyer.csv", "--output", "out.csv"
    done = shell(sys.executable, "-X", "importtime", *command)
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "200 rows" in done.stdout and "marketplace.prediction" in modules
    assert not {"torch", "flwr", "sklearn", "hydra"} & modules


def test_parts_and_threads_change_no_answer_and_hold_little(study, cli, monkeypatch, small_pieces):
    def written(rows, threads):
        monkeypatch.setattr(prediction, "cores", lambda: threads)
        patients(2, rows).rename_axis("id").to_csv("new.csv")
        tracemalloc.start()
        status, _, errors = cli("predict", study, "new.csv", "--output", "out.csv", "--id", "id")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (status, errors) == (0, "")
        return Path("out.csv").read_text(), peak

    (table, small), (_, large) = written(5_000, 1), written(30_000, 1)
    assert large < 1.3 * small
    assert written(5_000, 3)[0] == table
    answers = [line.split(",")[1] for line in table.splitlines()[1:]]
    assert cli("predict", study, "new.csv")[1].split() == answers == api.predict(study, "new.csv")
    monkeypatch.setattr(delimited, "_PIECE", 1 << 30)
    assert written(5_000, 1)[0] == table


def test_a_late_fault_leaves_no_output(study, cli, small_pieces):
    frame = patients(2, 4 * unseen.BATCH)
    Path("out.csv").write_text("older")
    frame.assign(dose=np.where(frame.index == 4000, "1.oo1", "1.001")).to_csv(
        "new.csv", index=False
    )
    before = set(Path().iterdir())
    for output in [], ["--output", "out.csv"]:
        status, printed, errors = cli("predict", study, "new.csv", *output)
        assert (status, printed) == (2, "") and errors.count("\n") == 1 and "line 4002" in errors
    assert Path("out.csv").read_text() == "older" and set(Path().iterdir()) == before


def test_a_file_that_is_read_twice_is_answered_once(study, cli, small_pieces):
    frame = patients(2, 4 * unseen.BATCH)[["ward", "age", "dose"]].eval("age = 12 * age")
    frame.iloc[[0, -1], 0] = "average"  # The last row might be one of totals.
    frame.to_csv("new.csv", index=False)
    status, printed, errors = cli("predict", study, "new.csv")
    assert status == 0 and len(printed.split()) == len(frame) and errors.count("'age'") == 1
