"""An open quote under privacy.epsilon with a secure sum, its ledgers, its model and an audit."""

import json
import shutil
from pathlib import Path

from tests.formats.samples import SECOND, assert_holds, succeed
from tests.helpers import result_in, set_policy

SAMPLE = SECOND / "private"


def test_an_open_quote_is_accepted_with_its_pinned_key_and_spends_epsilon_once(cli):
    set_policy(Path("market"), "a", (SAMPLE / "policy.yaml").read_text())
    shutil.copytree(SAMPLE / "quoted", "out")
    shutil.copytree(SAMPLE / "state", "state")
    succeed(cli, "accept", "out", "market.path=market", "runtime.state=state")
    promised = result_in(SAMPLE)  # The noise of formal training is fresh, so the score is not.
    kept = {key: promised[key] for key in ("status", "rows", "cost", "predicted", "privacy")}
    assert_holds(result_in("out"), kept)
    succeed(cli, "privacy", "state/a")
    assert "than epsilon 4 " in Path("privacy.html").read_text()


def test_a_private_model_predicts_the_same(cli):
    predicted = succeed(cli, "predict", str(SAMPLE), "market/buyer.csv")
    assert predicted == (SAMPLE / "predictions.txt").read_text()


def test_an_audit_with_canaries_writes_the_same_fields(cli):
    asked = "privacy.epsilon=1", "trials=20", "training.rounds=4", "out=out"
    succeed(cli, "audit", "market/sellers/b.csv", *asked)
    found, promised = (json.loads(Path(at, "audit.json").read_text()) for at in ("out", SAMPLE))
    assert found["b"].keys() >= promised["b"].keys()
    assert_holds(found["b"], {key: promised["b"][key] for key in ("epsilon", "runs", "ceiling")})
