"""Buyers ask from their own kits, through the gateway. Whoever else asks is turned away."""

import json
import time
from pathlib import Path

import pytest

from marketplace import api
from marketplace.config.compose import configure
from marketplace.errors import InputError, MarketError
from marketplace.federation import dispatcher
from marketplace.party.stream import dial
from marketplace.runtime.kits import provision
from marketplace.runtime.launch import launch
from marketplace.runtime.queue import asking, jobs, routes, runner, signing
from marketplace.runtime.queue.client import Client, new_ticket
from marketplace.runtime.queue.jobs import Ask, Queue
from marketplace.sales import read_sales
from marketplace.study.request import Instruction
from marketplace.study.result import load_result
from tests.helpers import QUICK, answer
from tests.market_site import Site, add_rules

pytestmark = pytest.mark.usefixtures("rough_verdicts")
QUOTE, ACCEPT = Instruction(command="run", step="quote"), Instruction(command="run", step="accept")
STUDY = *QUICK, "budget=300"


@pytest.fixture
def site(monkeypatch):
    for module, name in ((asking, "_POLL"), (dispatcher, "_RETRY"), (runner, "_TURN")):
        monkeypatch.setattr(module, name, 0.1)
    monkeypatch.setattr(runner, "_PAUSE", 0)
    with Site() as site:
        yield site


def remote(name):
    return "runtime=remote", f"runtime.kit=kits/{name}"


def ask(site, name, *more):
    id = new_ticket()
    Client(site.kit(name)).ask(id, QUOTE, configure(["runtime=remote", *STUDY, *more]))
    return id


def test_a_buyer_browses_quotes_accepts_and_predicts_at_home(site, cli):
    add_rules("kits/north", "price: 0.5")
    add_rules("kits/west", "buyers: [shop]")
    site.run_queue()
    listed = api.catalog(*remote("lab"))
    assert listed.sellers["north"].price == 0.5 and "shop" not in listed.excluded["west"]
    asked = *remote("lab"), *STUDY
    assert api.quote(*asked, out="out").status == "quoted"
    status, printed, errors = cli("accept", "out")
    assert status == 0 and "Achieved" in printed, errors
    assert len(api.predict("out", site.files["lab"])) == 60

    status, _, errors = cli("accept", "out", "offer=99")
    [listed] = json.loads(cli("studies", "kits/lab", "--json")[1])["studies"][-1:]
    assert status == 2 and "offer=99 is not in the quote" in errors
    assert (listed["command"], listed["state"]) == ("accept", "bought")

    result = api.load_result("out")
    assert answer(api.run(*asked, out="out").model_dump()) == answer(result.model_dump())
    books = [
        json.loads(cli("studies", f"kits/{n}", "--json")[1]) for n in ("lab", "platform", "shop")
    ]
    assert books[0]["sales"] == books[1]["sales"] != [] and books[2]["studies"] == []
    sold = read_sales(*(site.kit(name).state for name in ("north", "south", "west")))
    assert sold == read_sales(Path("out")) and sum(sale.rows for sale in sold) == 300


def test_a_buyer_that_asks_before_the_platform_is_up_waits_for_it(monkeypatch):
    monkeypatch.setattr(asking, "_POLL", 0.1)
    with Site(closed=True) as site:
        with pytest.raises(MarketError, match="does not answer"):
            api.catalog(*remote("lab"), "runtime.patience=0.3")

        def open_once_missed(event):
            if "does not answer" in event.text:
                site.open()
                site.run_queue()

        settings = configure([*remote("lab"), *STUDY, "out=out"])
        assert load_result(launch("run", settings, open_once_missed, "quote")).status == "quoted"


def test_a_kit_of_another_platform_is_told_so_without_waiting(site, cli):
    parties = {"lab": ("buyer", None), "north": ("seller", None)}
    provision(Path("other"), site.platform.identity().address, parties)
    status, _, errors = cli("catalog", "runtime=remote", "runtime.kit=other/lab")
    assert status and "does not trust" in errors and "Waiting" not in errors


def test_the_operator_must_name_one_of_several_buyers(site):
    with pytest.raises(InputError, match=r"buyer= must name .* 'lab', 'shop'"):
        api.value(*remote("platform"))


def test_one_buyer_cannot_read_cancel_or_accept_anothers_study(site):
    id, shop = ask(site, "lab"), Client(site.kit("shop"))
    assert shop.market().studies == [] and "lab" not in shop.market().online
    settings = configure(["runtime=remote"])
    for state in ("queued", "done"):
        for attempt in (shop.view, shop.cancel, lambda id: shop.ask(id, ACCEPT, None)):
            for name in (id, new_ticket()):
                with pytest.raises(InputError, match=f"there is no study '{name}' of yours$"):
                    attempt(name)
        with pytest.raises(InputError, match="no study"):
            shop.ask(id, QUOTE, settings)
        assert Client(site.kit("lab")).view(id).job.state == state
        site.turn()


def test_a_seller_and_a_revoked_buyer_cannot_ask(site, cli):
    status, _, errors = cli("quote", *remote("north"))
    assert status == 2 and "a seller's kit" in errors
    with pytest.raises(InputError, match="only a buyer can ask"):
        ask(site, "north")
    id = ask(site, "shop")
    assert cli("provision", "--revoke", "shop")[0] == 0
    status, _, errors = cli("quote", *remote("shop"))
    assert status == 2 and "revoked" in errors
    site.turn()
    assert Queue(site.platform.state).get(id).message == "its buyer is no longer a member"


def call(site, body, signed=None):
    """Past the client's own checks."""
    kit, path = site.kit("lab"), f"/v1/studies/{new_ticket()}"
    header = signing.sign(kit.config / "node.key", "PUT", path, body if signed is None else signed)
    with dial(kit.identity().address, str(kit.config / "ca.crt")) as client:
        return client.put(path, content=body, headers={signing.HEADER: header})


def test_a_buyer_names_no_path_code_price_or_vast_work_on_the_platform(site):
    def answer_to(*overrides):
        settings = configure(["runtime=remote", "runtime.kit=null", *overrides])
        return call(site, Ask(task=QUOTE, settings=settings).model_dump_json().encode())

    for says, *overrides in (
        ("out", "out=elsewhere"),
        ("market.path", "market.path=elsewhere"),
        ("market.", "market=skew"),
        ("runtime.state", "runtime.state=elsewhere"),
        ("runtime.link", "runtime.link=127.0.0.1:1"),
        ("model._target_", "model=custom", "model._target_=tests.models.Looped"),
        ("strategy._target_", "strategy=custom", "strategy._target_=strategies.FedAvg"),
        ("prices", "prices={north:0}"),
        ("only for 'lab'", "buyer=shop"),
        ("limit of 200", "trials=201"),
        ("4,096 units", "model.hidden=[4000,4000]"),
    ):
        refusal = answer_to(*overrides)
        assert refusal.status_code == 400 and says in refusal.text
    assert Queue(site.platform.state).jobs() == [] and answer_to().status_code == 200


def test_a_call_that_is_changed_late_or_large_is_refused(site, monkeypatch):
    body = Ask(task=ACCEPT).model_dump_json().encode()
    assert [call(site, body, signed).status_code for signed in (body, b"")] == [404, 401]
    assert call(site, bytes(70_000)).status_code == 413
    monkeypatch.setattr(signing, "_SKEW", -1)
    assert "clock" in call(site, body).text


def test_a_flood_is_refused_past_each_stated_limit(site, monkeypatch):
    lab, ids = Client(site.kit("lab")), [ask(site, "lab") for _ in range(jobs.MOST_OPEN)]
    with pytest.raises(InputError, match="may have 5 studies in the queue"):
        ask(site, "lab")
    lab.cancel(ids[0])
    monkeypatch.setattr(jobs, "MOST_A_DAY", jobs.MOST_OPEN)
    with pytest.raises(InputError, match="in 24 hours"):
        ask(site, "lab")
    monkeypatch.setattr(routes, "MOST_CALLS", 3)
    ask(site, "shop")
    shop = Client(site.kit("shop"))
    with pytest.raises(InputError, match="3 calls in a minute"):
        for _ in range(3):
            shop.market()


def test_a_study_that_waits_for_an_owner_lets_the_next_one_go_first(site, cli):
    add_rules("kits/south", "approval: manual\nprice: 2")
    first, second = ask(site, "lab"), ask(site, "shop", "exclude=[south]")
    queue = Queue(site.platform.state)
    site.turn(), site.turn()
    assert [queue.get(id).state for id in (first, second)] == ["waiting", "done"]
    assert "yet to approve" in cli("status", "kits/lab")[1]
    [request] = json.loads(cli("status", "kits/south", "--json")[1])["requests"]
    shown = cli("status", "kits/south")[1]
    assert all(part in shown for part in ("lab asks for a purchase", "2.00 a row", "epsilon 8"))
    assert cli("approve", "kits/south", "nope")[0] == 2
    assert cli("approve", "kits/south", request["id"])[0] == 0
    site.turn()
    assert "south" in queue.view(first).result.sellers and len(queue.get(first).trials) == 6


def test_a_seller_that_stays_away_is_left_out_once_the_buyers_patience_ends(site):
    site.offline, id = {"west"}, ask(site, "lab", "runtime.patience=1")
    began, queue = time.monotonic(), Queue(site.platform.state)
    while site.turn():
        assert time.monotonic() - began < 60
    assert queue.view(id).result.excluded == {"west": "it was not online"}


def test_a_study_is_cancelled_while_it_waits_or_runs_but_not_once_it_is_sold(site, cli):
    lab, queued, id = Client(site.kit("lab")), ask(site, "lab"), ask(site, "lab")
    assert lab.view(id).ahead == 1 and cli("cancel", "kits/platform", queued)[0] == 0
    site.turn(lambda event: event.text.startswith("Wave 2") and not event.done and lab.cancel(id))
    assert [job.state for job in lab.market().studies] == ["cancelled"] * 2 and not site.turn()
    lab.ask(id, ACCEPT, None)

    def too_late(event):
        if event.text == "Delivery":
            refusals.append(cli("cancel", "kits/lab", id)[2])

    refusals = []
    site.turn(too_late)
    assert "can only be finished" in refusals[0] and lab.view(id).result.status == "bought"
