"""Real SuperLinks and SuperNodes, on loopback."""

import os
import secrets
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from marketplace import api
from tests.helpers import FEDMARKET, answer, blobs, on, result_in, shell, wait_for, write_market

STUDY = ["trials=2", "training.rounds=2", "strategy=scaffold", "model.args.trees=3", "budget=200"]
pytestmark = pytest.mark.skipif(
    not Path("/proc/self").exists(), reason="looks for processes in /proc"
)


@pytest.fixture
def pair(tmp_path):
    rng = np.random.default_rng(0)
    sellers = {"a": blobs(rng, 200, [0, 1]), "Ünï & co": blobs(rng, 200, [2, 3])}
    return write_market(tmp_path / "a market", sellers, blobs(rng, 200), ending="csv")


@pytest.fixture
def marked(monkeypatch):
    """Lists the processes that this test started, by a mark in their environment."""
    mark = secrets.token_hex(8)
    monkeypatch.setenv("FEDMARKET_TEST_MARK", mark)

    def commands():
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if mark.encode() in (process / "environ").read_bytes():
                    found.append((process / "cmdline").read_text())
            except OSError:
                continue
        return found

    return commands


@pytest.mark.processes
def test_processes_give_the_embedded_answer_after_a_ctrl_c(pair, marked):
    command = [*FEDMARKET, "run", *on(pair), *STUDY, "runtime=processes", "out=out"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        wait_for(lambda: any("flwr-clientapp" in c for c in marked()) or run.poll(), "a message")
        for name, count in (
            ("flower-superlink", 1),
            ("flower-supernode", 3),
            ("runtime.workers", 3),
        ):
            assert sum(name in line for line in marked()) == count
        os.killpg(run.pid, signal.SIGINT)
        assert "Traceback" not in run.stderr.read()
    assert run.returncode == 130
    wait_for(lambda: not marked(), "all processes to end", 5)

    shell(*command)
    wait_for(lambda: not marked(), "all processes to end", 5)
    assert answer(result_in("out")) == answer(api.run(*on(pair), *STUDY).model_dump())


@pytest.mark.processes
def test_a_bad_file_is_named_and_leaves_nothing_running(pair, marked):
    (pair / "sellers/z.npz").write_text("broken")
    done = shell(*FEDMARKET, "run", *on(pair), "runtime=processes", check=False)
    assert done.returncode == 2 and "z.npz is not a readable" in done.stderr
    wait_for(lambda: not marked(), "all processes to end", 5)
