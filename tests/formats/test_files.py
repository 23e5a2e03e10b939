"""Files that format 1 stored open whole. The samples in 1/ must never be regenerated."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from safetensors import safe_open

from marketplace import api
from tests.formats.samples import SAMPLES, SECOND, assert_holds, log, stored, succeed, take
from tests.helpers import result_in, set_policy


def words(name):
    return (SAMPLES / name).read_text().split()


def test_the_result_and_the_report(cli):
    take("study")
    assert_holds(api.load_result("study").model_dump(mode="json"), result_in("study"), 0)
    assert cli("report", "study")[0] == 0
    assert "Buy 60 rows" in Path("study/report.html").read_text()


def test_the_model():
    assert api.predict(SAMPLES / "study", "market/buyer.csv") == words("predictions.txt")


def test_a_regression_model_predicts_the_same_numbers():
    found = api.predict(SAMPLES / "regression", SAMPLES / "regression/market/buyer.npz")
    assert found == pytest.approx(list(map(float, words("regression/predictions.txt"))), rel=1e-5)


def test_an_image_model_predicts_the_same_labels(cli):
    printed = succeed(cli, "predict", SAMPLES / "images", SAMPLES / "images/new")
    assert printed.split() == words("images/predictions.txt")


def test_a_study_knows_its_files_though_they_are_now_read_otherwise(cli):
    shutil.rmtree("market")
    take("remarks", ".")
    before = result_in("study")
    succeed(cli, *words("remarks/command.txt"))
    assert_holds(result_in("study"), before, 0)
    assert api.predict("study", "market/buyer.csv") == words("remarks/predictions.txt")
    seller = Path("market/sellers/a.csv")
    seller.write_text(seller.read_text().replace("True", "False", 1))
    assert "the data of 'a' changed" in cli(*words("remarks/command.txt"))[2]


def test_the_study_resumes_with_its_ledgers(cli):
    take("study")
    before, sent = result_in("study"), log(cli, "study/parties/a")["sent"]
    assert cli("run", *words("command.txt"))[0] == 0
    assert_holds(result_in("study"), before, 0)
    after = log(cli, "study/parties/a")["sent"]
    assert after[:-1] == sent and after[-1]["kind"] == "hello"


def test_a_later_format_is_refused_by_its_number(cli):
    take("study")
    with closing(sqlite3.connect("study/study.db")) as db:
        db.execute("PRAGMA user_version = 99")
    status, _, errors = cli("report", "study")
    assert status == 2 and "format 99" in errors


@pytest.mark.parametrize("facts", [SAMPLES / "regression/market", SECOND])
def test_the_bounds_in_market_yaml_set_the_scales(facts):
    take("regression/market", "numbers")
    shutil.copy(facts / "market.yaml", "numbers")
    quick = "release=dp", "model=linear", "training.rounds=1", "mixture={a:1}", "out=out"
    assert api.train("market.path=numbers", *quick).metric == "mse"
    with safe_open("out/model.safetensors", "np") as file:
        layout = json.loads(file.metadata()["fedmarket"])["layout"]
    bounds = yaml.safe_load(Path("numbers/market.yaml").read_text())["bounds"]
    assert layout["target_centre"] == pytest.approx(sum(bounds["label"]) / 2)
    assert layout["centre"][0] == pytest.approx(sum(bounds["features"]) / 2)


def test_a_policy_says_how_its_owners_file_is_read():
    Path("market/policies").mkdir()
    shutil.copy(SAMPLES / "reading/a.csv", "market/sellers")
    shutil.copy(SAMPLES / "reading/policy.yaml", "market/policies/a.yaml")
    api.value("market.path=market", "release=groups", "release.by_name=false", "out=out")
    assert_holds(result_in("out")["sellers"], stored("reading/result.json")["sellers"])


def test_an_audit_writes_the_same_fields(cli):
    succeed(cli, "audit", "market.path=market", "release=groups", "out=out")
    # Shares of 30 or 60 rows, of which one may fall the other way on another processor.
    assert_holds(json.loads(Path("out/audit.json").read_text()), stored("audit.json"), 0.04)


def test_an_experiment_goes_on_beside_its_notes(cli):
    take("results")
    before = stored("results/aggregators.json")
    Path("results/aggregators.json").unlink()
    succeed(cli, "reproduce", "aggregators", "cases=[scaffold]", *before["settings"]["extra"])
    after = json.loads(Path("results/aggregators.json").read_text())
    assert after.keys() >= before.keys() and after["table"][0].keys() >= before["table"][0].keys()


def test_a_policy_of_a_later_format_is_refused(cli):
    set_policy(Path("market"), "a", "format: 99")
    status, _, errors = cli("value", "market.path=market")
    assert status == 2 and "a.yaml" in errors and "'format'" in errors
