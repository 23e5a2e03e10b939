"""A study that a release left half done finishes. It need not reach that release's answer."""

import shutil
from pathlib import Path

import pytest

from marketplace import api
from tests.formats.samples import (
    SAMPLES,
    SECOND,
    assert_finishes,
    at_this_market,
    command_in,
    log,
    succeed,
    take,
)
from tests.formats.scans import write_scans
from tests.helpers import result_in

pytestmark = pytest.mark.usefixtures("rough_verdicts")


def the_study():
    [store] = Path().rglob("study.db")
    return store.parent


def stopped(name):
    shutil.copytree(SECOND / "stopped" / name, ".", dirs_exist_ok=True)
    out = the_study()
    return command_in(Path()), out if out.name == "out" else at_this_market(out)


@pytest.mark.parametrize("name", ["wave", "formal", "target"])
def test_a_study_of_format_1(cli, name):
    take(f"unfinished/{name}/killed", ".")
    out = at_this_market(the_study()) if name == "target" else the_study()
    assert_finishes(cli, command_in(SAMPLES / "unfinished" / name), out)


def test_a_network_in_formal_training(cli):
    shutil.copytree(SECOND / "network/unfinished", "out")
    result = assert_finishes(cli, ["run", *command_in(SECOND / "network"), "out=out"], Path("out"))
    assert (result["rows"], result["models"]) == (result_in(SECOND / "network")["rows"], ["mlp"])


@pytest.mark.parametrize("name", ["wave", "formal", "sold"])
def test_a_network_and_trees_with_the_buyers_own_rows(cli, name):
    command, out = stopped(name)
    sold = {path: path.read_bytes() for path in out.glob("sales/*")}
    result = assert_finishes(cli, command, out)
    assert result["models"] == ["mlp", "trees"] and sum(result["rows"].values()) == 100
    assert len(sold) == (name == "sold") and all(p.read_bytes() == sold[p] for p in sold)
    assert set(api.predict(out, "market/buyer.csv")) == {"Ill", "Well"}


def test_a_study_whose_rounds_implied_its_model(cli):
    """It had no budget, and so now buys only what it can recommend."""
    result = assert_finishes(cli, *stopped("rounds"))
    assert result["verdict"] != "buy" and result["declined"] and not any(result["rows"].values())


def test_a_study_with_an_effort_and_an_implied_strategy(cli):
    command, out = stopped("effort")
    command.append("strategy=fedprox")
    if cli("run", "training.effort=2", "--cfg")[0]:  # The study has it, though it cannot be typed.
        command.remove("training.effort=2")
    result = assert_finishes(cli, command, out)
    assert (result["strategy"], result["models"]) == ("fedprox", ["mlp"])


def test_an_accepted_quote_with_an_effort_and_an_implied_strategy(cli):
    _, out = stopped("accepted")
    quoted, result = result_in(out), assert_finishes(cli, ["accept", out], out)
    assert (result["strategy"], result["rows"]) == ("fedprox", quoted["rows"])


def test_a_secure_sum_in_formal_training(cli):
    result = assert_finishes(cli, *stopped("secure"))
    assert result["privacy"]["secure_sum"] and result["achieved"]["score"] > 0.8


@pytest.mark.parametrize("name", ["noisy", "noisy-visits", "noisy-scans"])
def test_a_noisy_round_that_was_answered_and_not_stored_is_not_paid_for_again(cli, name):
    """The rounds use up a seller's account, so it would refuse the last if it drew one twice."""
    shutil.copytree(SECOND / "visits", "visits")
    write_scans()
    command, out = stopped(name)
    sellers = [folder for folder in Path("state").iterdir() if folder.name != "buyer"]
    before = [log(cli, folder) for folder in sellers]
    assert_finishes(cli, command, out, Path("state"))
    for folder, earlier in zip(sellers, before, strict=True):
        now = log(cli, folder)
        assert (now["epsilon"], now["delta"]) == (earlier["epsilon"], earlier["delta"])
        assert now["epsilon"] == pytest.approx(4)
        lost, later = earlier["sent"][-1], now["sent"][len(earlier["sent"]) :]
        assert lost["kind"] == "gradient" and any(entry["kind"] == "gradient" for entry in later)
    succeed(cli, "privacy", sellers[0])
    assert "than epsilon 4 " in Path("privacy.html").read_text()
