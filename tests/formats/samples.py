"""Reaching the samples, and comparing with them."""

import json
import shutil
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parent / "1"


def take(name, to=None):
    """Tests work on copies, since opening a sample may change it."""
    shutil.copytree(SAMPLES / name, to or name, dirs_exist_ok=True)


def stored(name):
    return json.loads((SAMPLES / name).read_text())


def succeed(cli, *arguments):
    status, output, errors = cli(*arguments)
    assert status == 0, errors
    return output


def log(cli, folder):
    return json.loads(succeed(cli, "log", folder, "--json"))


def assert_holds(found, promised, tolerance=1e-4, where=""):
    """All that was promised is there. Fields may be added, and processors round differently."""
    if isinstance(promised, dict):
        assert isinstance(found, dict) and found.keys() >= promised.keys(), where
        for key, value in promised.items():
            if key != "format":  # A file that is written again gets the present version.
                assert_holds(found[key], value, tolerance, f"{where}/{key}")
    elif isinstance(promised, list):
        assert isinstance(found, list) and len(found) == len(promised), where
        for number, value in enumerate(promised):
            assert_holds(found[number], value, tolerance, f"{where}/{number}")
    elif isinstance(promised, float):
        assert found == pytest.approx(promised, rel=tolerance, abs=tolerance), where
    else:
        assert found == promised, where
