"""Quote, then accept: on one machine, with sellers that change, decline or are lost."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from marketplace import api
from marketplace.party.consent import answer_request, requests
from marketplace.sales import read_sales
from marketplace.study import attendance, pipeline
from marketplace.study.store import Store
from tests.helpers import BARE, QUICK, blobs, codes, on, result_in, set_policy, tamper, write_party

pytestmark = pytest.mark.usefixtures("rough_verdicts")
PRICES = {"a": 1, "b": 2, "c": 0.5}
SELLERS = [Path("out/parties", name) for name in PRICES]


@pytest.fixture
def ending():
    return "csv"


@pytest.fixture
def asked(market, virtual_time):
    (market / "prices.yaml").write_text(json.dumps(PRICES))
    return *on(market), *QUICK, "trials=12", "budget=300", "runtime.patience=5"


@pytest.fixture
def sent(monkeypatch):
    """The party and the kind of each reply. Those of the parties in `sent.lost` never arrive."""

    class Sent(list):
        lost = staticmethod(lambda party, kind: False)

    found = Sent()
    tamper(monkeypatch, lambda p, k, r: None if found.lost(p, k) else found.append((p, k)) or r)
    return found


def assert_statements_agree(result):
    sales = read_sales(Path("out"))
    assert {s.seller: s.rows for s in sales} == {n: rows for n, rows in result.rows.items() if rows}
    assert sum(sale.payment for sale in sales) == pytest.approx(result.cost)
    assert read_sales(Path("out/parties/buyer")) == sales
    assert [sale for folder in SELLERS for sale in read_sales(folder)] == sales


def test_quote_and_accept_give_what_run_gives_and_buy_once(asked, sent, cli, monkeypatch):
    status, printed, _ = cli("quote", *asked, "out=out")
    quote = api.load_result("out")
    assert status == 0 and "nothing has been bought" in printed and "accept out" in printed
    assert quote.verdict and quote.achieved is None and len(quote.frontier) > 2
    assert not list(Path().rglob("*.safetensors")) and not list(Path().rglob("sales"))
    assert "Offers" in Path("out/report.html").read_text()

    sent.clear()
    with monkeypatch.context() as patch:
        patch.chdir("market")
        bought = api.accept("../out")
    assert max(sent.count((name, "train")) for name in PRICES) == 3  # formal training alone
    sent.clear()
    assert api.accept("out") == bought and not sent
    assert_statements_agree(bought)
    printed = cli("accept", "out")[1]
    assert "bought 300 rows" in printed.lower() and "fedmarket predict out FILE" in printed
    assert api.run(*asked, out="whole").model_copy(update={"time": bought.time}) == bought
    assert api.predict("out", "market/buyer.csv") == api.predict("whole", "market/buyer.csv")
    assert api.quote(*asked, out="out") == bought


def test_another_offer_is_bought_as_quoted_even_if_accept_is_killed(asked, cli, monkeypatch):
    offer = api.quote(*asked, out="out").frontier[0]
    for wrong, says in (
        ("offer=99", "choose from 0 to"),
        ("offer=-1", "from 0"),
        ("seed=1", "'seed'"),
    ):
        status, _, errors = cli("accept", "out", wrong)
        assert status == 2 and says in errors
    put, killed = Store.put, []
    for step in ("acceptance", "formal/mlp/0", "sold", "delivery"):

        def fragile(store, key, *arguments, step=step, **options):
            if key == step and key not in killed:
                killed.append(key)
                raise KeyboardInterrupt
            put(store, key, *arguments, **options)

        monkeypatch.setattr(Store, "put", fragile)
        assert cli("accept", "out", "offer=0")[0] == 130
        if step == "formal/mlp/0":  # A quote buys nothing, not even what was accepted.
            status, _, errors = cli("quote", *asked, "out=out")
            assert status == 2 and "already accepted" in errors and not read_sales(Path("out"))
            assert "before you top it up" in cli("accept", "out", "offer=5")[2]
    result = api.accept("out")
    assert (result.offer, result.rows, result.cost) == (0, offer.rows, offer.cost)
    assert result.predicted == offer.predicted and offer.budget != 300
    assert_statements_agree(result)

    assert cli("studies", ".", "--csv", "sales.csv")[0] == 0
    with open("sales.csv", encoding="utf-8-sig") as file:
        assert sum(float(row["payment"]) for row in csv.DictReader(file)) == offer.cost


@pytest.mark.parametrize("change", ["data", "price", "listed price"])
def test_a_quote_is_refused_by_the_name_of_the_seller_that_changed(asked, market, change):
    api.quote(*asked, out="out")
    if change == "data":
        write_party(market / "sellers/b.csv", blobs(np.random.default_rng(1), 300))
    elif change == "price":
        set_policy(market, "b", "price: 3")
    else:
        (market / "prices.yaml").write_text(json.dumps(PRICES | {"b": 3}))
    with pytest.raises(api.InputError, match=f"the {change.split()[-1]} of 'b' changed"):
        api.accept("out")
    assert result_in("out")["status"] == "quoted" and not list(Path().rglob("sales"))


def test_a_seller_lost_in_the_purchase_leads_to_a_new_quote(market, asked, sent, cli, monkeypatch):
    (market / "prices.yaml").write_text(json.dumps(PRICES | {"b": 0.1}))
    assert api.quote(*asked, out="out").rows["b"]
    sent.lost = lambda party, kind: (party, kind) == ("b", "train")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:  # once the new plan is stored
        patch.setattr(pipeline, "run_wave", interrupt)
        assert cli("accept", "out")[0] == 130
    status, _, errors = cli("accept", "out")
    assert status == 1 and "nothing was bought" in errors and "'b' takes no part" in errors
    quote = api.load_result("out")
    assert (quote.status, quote.revision, list(quote.excluded)) == ("quoted", 2, ["b"])
    assert not list(Path().rglob("sales")) and "Took no part" in Path("out/report.html").read_text()
    bought = api.accept("out")
    assert bought.rows == quote.rows
    assert_statements_agree(bought)


def test_a_seller_that_sells_nothing_is_not_needed_for_the_purchase(asked, sent):
    quote = api.quote(*asked, "selector=distance", out="out")
    assert quote.rows["c"] == 0
    sent.lost = lambda party, kind: party == "c"
    assert api.accept("out").rows == quote.rows


def test_a_study_goes_on_without_a_seller_that_is_lost_in_the_trials(asked, sent):
    expected = api.run(*asked, exclude=["b"])
    sent.lost = lambda party, kind: party == "b" and sent.count(("b", "train")) > 4
    result = api.run(*asked, out="out")
    assert result.excluded == {"b": "it did not answer in time"}
    assert (result.rows, result.achieved) == (expected.rows, expected.achieved)
    sent.lost = lambda party, kind: False
    assert api.run(*asked, out="out") == result


def test_no_share_of_the_buyers_own_mixture_is_dropped_and_no_last_seller(asked, market):
    set_policy(market, "a", "buyers: [another]")
    with pytest.raises(api.InputError, match=r"'a' refused: .* does not sell to 'buyer'"):
        api.train(*asked, mixture={"a": 1, "b": 1})
    with pytest.raises(api.InputError, match=r"stock of 600 rows.* The study is without 'a'"):
        api.run(*asked, budget=800)
    for name in "bc":
        set_policy(market, name, "releases: [dp]")
    with pytest.raises(api.InputError, match=r"'a' refused.*'b' refused.*'c' refused"):
        api.run(*asked)


def test_a_seller_sets_its_price_and_its_largest_pilot(asked, market, cli):
    set_policy(market, "a", "price: 0.25\nmax_pilot: 40")
    set_policy(market, "c", "buyers: [another]")
    listed = api.catalog(*asked)
    assert {name: own.price for name, own in listed.sellers.items()} == {"a": 0.25, "b": 2}
    assert listed.sellers["a"].max_pilot == 40 and "does not sell" in listed.excluded["c"]
    assert "a pilot of at most 40" in " ".join(cli("catalog", *asked)[1].split())
    result = api.quote(*asked)
    assert result.cost == 0.25 * result.rows["a"] + 2 * result.rows["b"]
    assert max(trial.rows["a"] for trial in result.history) == 40 and list(result.excluded) == ["c"]


def test_an_owner_approves_by_hand_and_nothing_leaves_before(asked, market, monkeypatch, cli):
    for name in "abc":
        set_policy(market, name, "approval: manual")
    early = []

    def owners(party, kind, reply):
        if reply.status == "unavailable" and party != "c":
            [request] = requests(Path("out/parties", party))
            assert request.id in reply.reason and request.purpose.price == PRICES[party]
            assert (
                cli({"a": "approve", "b": "decline"}[party], f"out/parties/{party}", request.id)[0]
                == 0
            )
        if party in "bc" and reply.payloads and kind != "browse":
            early.append(party)
        return reply

    tamper(monkeypatch, owners)
    quote = api.quote(*asked, out="out")
    assert "declined" in quote.excluded["b"] and "yet to approve" in quote.excluded["c"]
    assert quote.rows == {"a": 300} and not early
    [request] = requests(Path("out/parties/a"))
    answer_request(Path("out/parties/a"), request.id, "declined")
    with pytest.raises(api.InputError, match=r"'a' refused: .*declined"):
        api.accept("out")


@pytest.mark.parametrize("honest", [True, False])
def test_an_offer_above_the_approved_rows_needs_another_approval(
    asked, market, monkeypatch, honest
):
    set_policy(market, "a", "approval: manual")
    approved = []

    def owner(party, kind, reply):
        if reply.status == "unavailable":
            [request] = [own for own in requests(SELLERS[0]) if own.answer == "waiting"]
            approved.append(answer_request(SELLERS[0], request.id, "approved").purpose.budget)
        return reply

    tamper(monkeypatch, owner)
    offers = api.quote(*asked, "budget=60", own_rows=False, out="out").offers()
    offer = max(range(len(offers)), key=lambda number: offers[number].rows["a"])
    if honest:
        assert api.accept("out", offer=offer).rows == offers[offer].rows
        assert approved == [60, offers[offer].rows["a"]]
    else:
        monkeypatch.setattr(attendance, "_under_way", lambda request, store: {})
        with pytest.raises(api.MarketError, match=r"nothing was bought.*has not approved"):
            api.accept("out", offer=offer)
        assert not read_sales(SELLERS[0])


def test_an_owner_is_asked_for_no_more_rows_than_it_has(asked):
    result = api.quote(*asked, "budget=500", out="out")
    [request] = requests(SELLERS[0])
    assert request.purpose.budget == result.sellers["a"].stock < 500


def test_a_model_that_lands_below_its_interval_says_so(market, monkeypatch):
    asked = *on(market), *BARE, "trials=12", "budget=300"
    assert {"shortfall", "unlucky"}.isdisjoint(codes(api.run(*asked, out="fair")))
    api.quote(*asked, out="out")

    def spoiled(party, kind, reply):
        flipped = [
            replace(p, arrays={k: 0 * v for k, v in p.arrays.items()}) for p in reply.payloads
        ]
        return replace(reply, payloads=flipped) if kind == "train" else reply

    tamper(monkeypatch, spoiled)
    assert "shortfall" in codes(api.accept("out"))
