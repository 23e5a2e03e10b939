"""Reaching the samples, and comparing with them."""

import hashlib
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

SAMPLES = Path(__file__).parent / "1"
SECOND, THIRD, FOURTH, FIFTH, SIXTH, SEVENTH, EIGHTH = map(SAMPLES.with_name, "2345678")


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


def command_in(folder):
    return (folder / "command.txt").read_text().split()


def at_this_market(study):
    """A folder that was named without out= ends in a digest of its market's path."""
    place = hashlib.sha256(bytes(Path("market").resolve())).hexdigest()
    return study.rename(study.with_name(study.name[:-4] + place[:4]))


def assert_predicts(cli, study, data, promised):
    succeed(cli, "predict", study, data, "--output", "now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv(promised), atol=1e-5)


def assert_finishes(cli, command, out, parties=None):
    """The study goes on in its folder. It releases nothing again, and sells each row once."""
    folders = list((parties or out / "parties").iterdir())
    before = [log(cli, folder)["sent"] for folder in folders]
    succeed(cli, *command)
    assert [store.parent for store in Path().rglob("study.db")] == [out]
    for folder, earlier in zip(folders, before, strict=True):
        sent = log(cli, folder)["sent"]
        assert earlier and sent[: len(earlier)] == earlier
        again = {entry["kind"] for entry in sent[len(earlier) :]}
        assert not again & {"describe", "release", "statistics"}
    result = json.loads((out / "result.json").read_text())
    bought = {seller: rows for seller, rows in result["rows"].items() if rows}
    sales = json.loads(succeed(cli, "studies", out, "--json"))["sales"]
    assert result["status"] == "bought" and result["achieved"] is not None
    assert sorted((sale["seller"], sale["rows"]) for sale in sales) == sorted(bought.items())
    return result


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
