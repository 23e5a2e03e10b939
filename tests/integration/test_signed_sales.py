"""In a federation both sides sign a sale, and rows without a price wait for their owner."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from marketplace import api
from marketplace.federation import dispatcher
from marketplace.party.consent import answer_request, requests
from marketplace.party.policy import kit_policy
from marketplace.runtime.queue import asking, runner
from marketplace.sales import read_sales
from marketplace.study import sale
from tests.helpers import QUICK, wait_for
from tests.market_site import Site, add_rules

pytestmark = pytest.mark.usefixtures("rough_verdicts")
ROLES = {"north": "seller", "south": "seller", "lab": "buyer"}
STUDY = "runtime.kit=kits/lab", *QUICK, "budget=200"
ROSTER = "kits/platform/config/roster.yaml"


@pytest.fixture
def site(monkeypatch):
    for module, name in ((asking, "_POLL"), (dispatcher, "_RETRY"), (runner, "_TURN")):
        monkeypatch.setattr(module, name, 0.1)
    with Site(ROLES) as site:
        add_rules("kits/north", "price: 0.5")
        add_rules("kits/south", "price: 0.5")
        yield site


def test_anyone_with_the_roster_can_verify_a_sale_and_its_top_up(site, cli):
    site.run_queue()
    offers = api.quote(*STUDY, out="out").offers()
    api.accept("out", offer=0)
    whole = api.accept("out", offer=len(offers) - 1)
    assert sum(own.payment for own in read_sales(Path("out"))) == whole.cost
    for place in "out", "kits/north", "kits/lab", "kits/platform":
        status, shown, _ = cli("verify", place, ROSTER)
        assert status == 0 and shown.count("signed by both") >= 2

    path = next(Path("kits/north/state/sales").iterdir())
    [part] = (record := json.loads(path.read_text()))["parts"]
    terms = [part[key] for key in list(part)[:8]]  # as the manual gives the message
    for member in site.platform.roster().members[::2]:
        serialization.load_pem_public_key(member.key.encode()).verify(
            bytes.fromhex(part[f"{member.role}_signature"]),
            b"fedmarket sale\n" + json.dumps(terms).encode(),
            ec.ECDSA(hashes.SHA384()),
        )
    part["payment"] *= 2
    Path("forged.json").write_text(json.dumps(record))
    status, shown, _ = cli("verify", "forged.json", ROSTER)
    assert status == 1 and "NOT signed by north and lab" in shown
    assert api.refit("out", site.files["lab"]).cost == whole.cost
    assert "FILE" in cli("refit", "out")[2]


def test_a_seller_signs_no_other_price_than_its_own(site, monkeypatch):
    made = sale._sales
    cheaper = {"price": 0.0, "payment": 0.0}
    monkeypatch.setattr(sale, "_sales", lambda *a: [s.model_copy(update=cheaper) for s in made(*a)])
    site.run_queue()
    with pytest.raises(api.MarketError, match="another price"):
        api.run(*STUDY, out="out")
    assert not list(Path().rglob("sales"))


@pytest.mark.parametrize("rules", ["trusted: []", "trusted: [lab]"])
def test_a_new_kit_without_a_price_quotes_but_gives_nothing_away_unasked(site, rules):
    add_rules("kits/south", f"price: null\nunpriced: approval\n{rules}")
    exact = f"privacy.exact={'lab' in rules}"
    add_rules("kits/north", f"price: 0\nunpriced: approval\n{rules}")
    assert kit_policy().unpriced == "approval"
    site.run_queue()
    quoted = api.quote("runtime.kit=kits/lab", *QUICK, exact, "budget=500", out="out")
    state = site.kit("south").state
    assert not [own for own in requests(state) if own.answer == "waiting"]

    def approve():
        [waiting] = wait_for(
            lambda: [r for r in requests(state) if r.answer == "waiting"], "it", 60
        )
        assert not read_sales(site.platform.state)
        assert waiting.purpose.budget == quoted.rows["south"] and "for nothing" in waiting.price()
        answer_request(state, waiting.id, "approved")

    with ThreadPoolExecutor(1) as owner:
        approval = owner.submit(approve)
        assert api.accept("out").rows == quoted.rows
        approval.result()
