"""A quote from free samples, what its buyer then owns, a refit, and a signed sale."""

import shutil
from pathlib import Path

import pytest

from marketplace import api
from marketplace.files import read_model
from marketplace.party.policy import Policy
from tests.formats.samples import (
    SIXTH,
    assert_finishes,
    assert_holds,
    assert_predicts,
    command_in,
    stored,
    succeed,
)
from tests.helpers import result_in

pytestmark = pytest.mark.usefixtures("rough_verdicts")
PLACE = "market.path=clinics", "runtime.state=state"


def take(stage):
    shutil.copytree(SIXTH / "clinics", "clinics")
    shutil.copytree(SIXTH / stage, ".", dirs_exist_ok=True)
    return result_in("out")


def test_the_quote_is_accepted_with_the_gain_that_was_foretold(cli):
    promised = take("quoted")
    result = assert_finishes(cli, ["accept", "out", "offer=1", *PLACE], Path("out"), Path("state"))
    offer = promised["frontier"][1]
    assert_holds(result, {"gain": offer["gain"], "rows": offer["rows"], "seen": promised["seen"]})


def test_the_refit_stands_until_the_purchase_is_topped_up(cli):
    promised = take("bought")
    succeed(cli, "run", *command_in(SIXTH)[1:])
    assert_holds(result_in("out"), {key: promised[key] for key in ("rows", "blend", "achieved")})
    assert_predicts(cli, "out", SIXTH / "more.csv", SIXTH / "predictions.csv")
    whole = api.accept("out", *PLACE, offer=len(promised["frontier"]) - 1)
    assert whole.cost > promised["cost"] and not Path("out/refit.json").exists()


def test_the_sellers_and_the_buyer_still_know_what_was_bought():
    promised = take("bought")
    catalog = api.catalog(*PLACE, "free_rows=20").model_dump(mode="json")
    assert_holds(catalog, stored(SIXTH / "catalog.json"))
    later = api.quote(*command_in(SIXTH)[1:-1], out="later")
    assert later.owned == promised["rows"] and later.seen == promised["seen"]
    assert {seller.stock for seller in later.sellers.values()} == {100}
    assert "starts_from" in [note.code for note in later.notes]


def test_the_sale_is_still_signed_and_the_policy_opens(cli):
    assert "signed by both" in succeed(cli, "verify", SIXTH / "sale.json", SIXTH / "roster.yaml")
    policy = read_model(SIXTH / "policy.yaml", Policy)
    assert (policy.free_rows, policy.unpriced, policy.price) == (50, "approval", 0.5)
