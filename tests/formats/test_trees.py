"""Trees, and the policy and the log that came with them."""

import json
import shutil
from pathlib import Path

from tests.formats.samples import SAMPLES, assert_holds, log, succeed, take
from tests.helpers import result_in

SECOND = SAMPLES.with_name("2")


def arguments(name):
    return (SECOND / "trees" / name).read_text().split()


def test_stored_trees_predict_as_they_did(cli):
    predicted = succeed(cli, "predict", SECOND / "trees", "market/buyer.csv")
    assert predicted == (SECOND / "trees/predictions.txt").read_text()


def test_unfinished_trees_go_on_from_their_checkpoint(cli):
    take("regression")
    shutil.copytree(SECOND / "trees/unfinished", "out")
    before = len(log(cli, "out/parties/a")["sent"])
    assert before == 3 + 33
    succeed(cli, "train", *arguments("unfinished.txt"), "out=out")
    assert_holds(result_in("out"), json.loads((SECOND / "trees/result.json").read_text()))
    kinds = [entry["kind"] for entry in log(cli, "out/parties/a")["sent"][before:]]
    assert kinds.count("sums") == 1 + (3 + 34 - 32)  # The first reply asks for the lost questions.


def test_a_released_kit_refuses_trees_and_a_later_one_allows_them(cli):
    Path("market/policies").mkdir()
    shutil.copy(SAMPLES / "kits/a/config/policy.yaml", "market/policies/a.yaml")
    status, _, errors = cli("train", *arguments("command.txt"))
    assert status == 2 and "'a' refused" in errors and "trees is not among" in errors
    shutil.copy(SECOND / "policy.yaml", "market/policies/a.yaml")
    succeed(cli, "train", *arguments("command.txt"))
