"""Sellers that answer from a further process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from marketplace import api
from marketplace.errors import InputError, MarketError
from marketplace.machine import cores
from marketplace.runtime import host
from tests.helpers import QUICK, answer, patients, tables

WITHOUT_TORCH = """
import sys
from marketplace.cli.main import main

class Absent:
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent)
sys.exit(main())
"""


@pytest.fixture
def started(monkeypatch):
    """The hosts' processes, on a machine of three cores."""
    found, start = [], subprocess.Popen
    monkeypatch.setattr(host, "cores", lambda: 3)
    monkeypatch.setattr(
        host.subprocess, "Popen", lambda *a, **k: found.append(start(*a, **k)) or found[-1]
    )
    return found


def market(**changed):
    sellers = {name: patients(seed) for seed, name in enumerate("xyz", 1)}
    return *tables("m", buyer=patients(0, 60), **sellers | changed), *QUICK, "budget=200"


@pytest.mark.parametrize(
    ("limit", "found"), [("1", 1), ("2,1", 2), ("9", 4), ("0", 4), ("", 4), ("many", 4)]
)
def test_a_users_limit_on_the_cores_holds(monkeypatch, limit, found):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert cores() == found


def test_a_study_has_one_answer_on_any_number_of_cores_and_outlives_a_host(
    started, monkeypatch, rough_verdicts
):
    study, receive, calls = market(), host.Host.receive, iter(range(10_000))

    def dying(own):
        if next(calls) == 20:
            started[0].kill()
        return receive(own)

    monkeypatch.setattr(host.Host, "receive", dying)
    with pytest.raises(MarketError, match="the same command resumes"):
        api.run(*study, out="spread")
    spread = api.run(*study, out="spread")
    assert len(started) == 4 and all(own.poll() is not None for own in started)
    monkeypatch.setattr(host, "cores", lambda: 1)
    assert answer(api.run(*study, out="one").model_dump()) == answer(spread.model_dump())
    assert len(started) == 4


def test_a_fault_in_a_hosted_file_is_named_in_a_folder_of_any_name(started, monkeypatch):
    (folder := Path(os.fsdecode(b"caf\xe9"))).mkdir()
    monkeypatch.chdir(folder)
    with pytest.raises(InputError, match=r"y\.csv has no labels"):
        api.run(*market(y=patients(1).drop(columns="label")), out="out")
    assert started and all(own.poll() is not None for own in started)
    assert not Path("out/study.db").exists()


@pytest.mark.processes
def test_a_study_of_a_table_needs_no_torch():
    """`make demo` installs none."""
    command = sys.executable, "-c", WITHOUT_TORCH, "run", *market()
    assert subprocess.run(command, capture_output=True).returncode == 0
    deep = subprocess.run([*command[:4], "model=cnn"], capture_output=True, text=True)
    assert deep.returncode == 2 and "make install" in deep.stderr


@pytest.mark.processes
def test_a_process_that_has_used_torch_ends_quietly():
    code = (
        "from marketplace.machine import spare_memory_work; spare_memory_work(); import torch; "
        "torch.optim.SGD(torch.nn.Linear(1, 1).parameters())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
