import signal

import numpy as np
import pytest

from marketplace.cli.main import main
from tests.helpers import blobs, write_market

# A shell starts background jobs with Ctrl-C ignored, and the tested commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test writes to the checkout or to the user's ledgers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))


@pytest.fixture
def market(tmp_path):
    """a and b have two classes each; c has all four, with most labels wrong."""
    rng = np.random.default_rng(0)
    sellers = {"a": blobs(rng, 300, [0, 1]), "b": blobs(rng, 300, [2, 3])}
    sellers["c"] = blobs(rng, 300, wrong=0.8)
    return write_market(tmp_path / "market", sellers, blobs(rng, 400))


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and returns its status, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
