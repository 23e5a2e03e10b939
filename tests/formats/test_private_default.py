"""A private quote from sellers with a new kit's policy, their ledgers, and the model it bought."""

import json
import shutil
from pathlib import Path

import pytest

from marketplace import api
from tests.formats.samples import FIFTH, assert_finishes, assert_holds, assert_predicts, log, stored
from tests.helpers import result_in, set_policy

PLACE = "market.path=market", "runtime.state=state"


@pytest.fixture
def quoted():
    for seller in "ab":
        set_policy(Path("market"), seller, (FIFTH / "policy.yaml").read_text())
    shutil.copytree(FIFTH / "quoted", "out")
    shutil.copytree(FIFTH / "state", "state")


def test_the_quote_is_accepted_and_nobody_pays_more_than_its_epsilon(cli, quoted):
    assert_holds(api.catalog(*PLACE).model_dump(mode="json"), stored(FIFTH / "catalog.json"))
    assert 0 < log(cli, "state/a")["epsilon"] < 2
    result = assert_finishes(cli, ["accept", "out", *PLACE], Path("out"), Path("state"))
    promised = result_in(FIFTH / "bought")  # The noise of formal training is fresh.
    assert_holds(result, {key: promised[key] for key in ("rows", "cost", "predicted", "privacy")})
    assert log(cli, "state/a")["epsilon"] == pytest.approx(8)


def test_the_fixed_reading_still_holds(cli, quoted):
    rows = Path("market/sellers/a.csv")
    rows.write_text(rows.read_text().replace("Ill", "1").replace("Well", "0"))
    assert "confirm" in api.value(*PLACE, out="new").excluded["a"]


def test_the_network_and_its_trees_predict_the_same(cli):
    assert_predicts(cli, FIFTH / "bought", "market/buyer.csv", FIFTH / "predictions.csv")


def test_the_three_models_predict_the_same(cli):
    sample = FIFTH / "additive"
    assert_predicts(cli, sample / "bought", "market/buyer.csv", sample / "predictions.csv")


def test_a_quote_for_three_models_is_accepted(cli, quoted):
    shutil.copytree(FIFTH / "additive/quoted", "out", dirs_exist_ok=True)
    result = assert_finishes(cli, ["accept", "out", *PLACE], Path("out"), Path("state"))
    promised = result_in(FIFTH / "additive/bought")
    assert_holds(result, {key: promised[key] for key in ("rows", "cost", "predicted", "models")})


def test_an_audit_of_training_writes_the_same_fields(cli):
    assert cli("audit", "market/sellers/b.csv", "privacy.exact=true", "out=out")[0] == 0
    found, promised = json.loads(Path("out/audit.json").read_text()), stored(FIFTH / "audit.json")
    assert found["b"].keys() >= promised["b"].keys()
    for attack, policies in promised["b"]["recovered"].items():
        assert found["b"]["recovered"][attack].keys() >= policies.keys()
