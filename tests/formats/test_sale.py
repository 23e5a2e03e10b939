"""An open quote, and the records of the marketplace."""

import json
import shutil
from pathlib import Path

from marketplace import api
from tests.formats.samples import SECOND, assert_holds, succeed, take
from tests.helpers import result_in, set_policy

SAMPLE = SECOND / "sale"


def test_an_open_quote_is_accepted_under_its_sellers_terms(cli):
    set_policy(Path("market"), "a", (SAMPLE / "policy.yaml").read_text())
    shutil.copytree(SAMPLE / "quoted", "out")
    succeed(cli, "accept", "out", "market.path=market")
    quoted = ("status", "rows", "cost", "predicted", "frontier", "history", "sellers", "privacy")
    assert_holds(result_in("out"), {key: result_in(SAMPLE)[key] for key in quoted})
    [request] = json.loads(succeed(cli, "studies", "out/parties/a", "--json"))["studies"]
    assert (request["buyer"], request["state"]) == ("buyer", "approved")
    stored = json.loads((SAMPLE / "catalog.json").read_text())
    assert_holds(api.catalog("market.path=market").model_dump(mode="json"), stored)


def test_a_platform_lists_its_queue_and_exports_its_sales(cli):
    take("kits")
    for name in ("queue", "sales"):
        shutil.copytree(SAMPLE / name, Path("kits/platform/state", name))
    printed = succeed(cli, "studies", "kits/platform", "--json", "--csv", "sales.csv")
    [study] = json.loads(printed)["studies"]
    assert (study["id"], study["command"], study["state"]) == (
        "0123456789abcdef",
        "quote",
        "queued",
    )
    assert Path("sales.csv").read_text() == (SAMPLE / "sales.csv").read_text()
