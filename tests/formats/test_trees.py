"""Trees, and the policy and the log that came with them."""

import shutil
from pathlib import Path

from tests.formats.samples import SAMPLES, SECOND, assert_finishes, succeed, take
from tests.helpers import result_in


def arguments(name):
    return (SECOND / "trees" / name).read_text().split()


def test_stored_trees_predict_as_they_did(cli):
    predicted = succeed(cli, "predict", SECOND / "trees", "market/buyer.csv")
    assert predicted == (SECOND / "trees/predictions.txt").read_text()


def test_unfinished_trees_finish(cli):
    take("regression")
    shutil.copytree(SECOND / "trees/unfinished", "out")
    result = assert_finishes(cli, ["train", *arguments("unfinished.txt"), "out=out"], Path("out"))
    assert result["rows"] == result_in(SECOND / "trees")["rows"]


def test_a_released_kit_refuses_trees_and_a_later_one_allows_them(cli):
    Path("market/policies").mkdir()
    shutil.copy(SAMPLES / "kits/a/config/policy.yaml", "market/policies/a.yaml")
    status, _, errors = cli("train", *arguments("command.txt"), "budget=100")
    assert status == 2 and "'a' refused" in errors and "trees is not among" in errors
    shutil.copy(SECOND / "policy.yaml", "market/policies/a.yaml")
    succeed(cli, "train", *arguments("command.txt"), "budget=100")
