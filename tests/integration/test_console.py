"""The console's paths for a buyer, a seller and the operator, in a real browser."""

import subprocess
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from marketplace import api
from marketplace.console import server
from marketplace.console.server import console, site_for
from marketplace.federation import dispatcher
from marketplace.runtime.control import Control
from marketplace.runtime.queue import runner
from marketplace.runtime.supervisor import free_ports
from marketplace.sales import read_sales
from tests.helpers import FEDMARKET, QUICK, on, wait_for
from tests.integration.test_lining_up import asked, hospitals
from tests.market_site import Site, add_rules, serving

ODD = "<img src=x>Ü & co"
ROLES = {"north": "seller", ODD: "seller", "west": "seller", "<b>lab": "buyer"}
expect.set_options(timeout=60_000)


@pytest.fixture
def visit(browser, monkeypatch):
    """Opens an address. No page may log an error, or fetch anything from another.

    Pages hold still, since Chromium drops a command that meets a page as it reloads itself.
    """
    monkeypatch.setattr(server, "_REFRESH", 3_600)
    context, problems = browser.new_context(), []

    def opened(address):
        page, origin = context.new_page(), address.partition("/?")[0]
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda r: r.url.startswith((origin, "data:")) or problems.append(r.url))
        page.goto(address)
        return page

    yield opened
    context.close()
    assert problems == []


def address_of(site, name):
    [port] = free_ports(1)
    serving(site, console(site_for(site.kit(name).folder, None), "sesame"), port)
    return f"http://127.0.0.1:{port}/?secret=sesame"


def test_a_buyer_a_seller_and_the_operator_make_a_sale(visit, monkeypatch):
    for module, name in ((dispatcher, "_RETRY"), (runner, "_TURN")):
        monkeypatch.setattr(module, name, 0.05)
    monkeypatch.setattr(runner, "_PAUSE", 0)
    monkeypatch.setattr(Control, "online", lambda _, ms: {m.name: m.name != "west" for m in ms})
    with Site(ROLES) as site:
        add_rules(site.kit(ODD).folder, "approval: manual\nprice: 0.5")
        add_rules("kits/north", "price: 1")
        buyer, seller, operator = (visit(address_of(site, n)) for n in ("<b>lab", ODD, "platform"))
        buyer.get_by_role("button", name="Ask the sellers").click()
        site.turn()
        buyer.reload()
        expect(buyer.locator("#catalog tr", has_text=ODD)).to_contain_text("approves by hand")
        buyer.get_by_label("Question").select_option("budget")
        buyer.get_by_label("Amount").fill("400")
        buyer.get_by_label("Model").select_option("linear")
        buyer.get_by_label("Trials").fill("4")
        buyer.get_by_role("checkbox", name="west").check()
        buyer.get_by_role("button", name="Ask for a quote").click()
        site.turn()

        operator.reload()
        expect(operator.locator("#members tr", has_text="west")).to_contain_text("offline")
        expect(operator.locator("#queue tr", has_text="<b>lab")).to_contain_text("yet to approve")
        seller.reload()
        expect(seller.locator("#requests")).to_contain_text(
            "<b>lab asks for a purchase, of up to 300 rows"
        )
        seller.get_by_role("button", name="Approve").click()
        expect(seller.locator("#requests")).to_contain_text("None waits")

        def trials_shown():
            buyer.reload()
            return buyer.locator("#trials tr").count() - 1

        def watch(event):
            if event.text == "Verdict" and event.done:
                wait_for(lambda: trials_shown() == 4, "the trials", 60)
                arrived.append(event)

        arrived = []
        site.turn(watch)
        buyer.reload()
        assert len(arrived) == 1 and buyer.locator("#offers tr").count() > 3
        expect(buyer.locator("#verdict")).to_contain_text("Verdict")
        with monkeypatch.context() as patch:  # The model appears without a reload by hand.
            patch.setattr(server, "_REFRESH", 1)
            buyer.locator("#offers tr").last.get_by_role("button", name="Accept").click()
            expect(buyer.locator("#confirm h1")).to_contain_text("rows for")
            assert not site.turn()  # Nothing is asked of the platform yet.
            buyer.get_by_role("button", name="Buy").click()
            site.turn()
            expect(buyer.locator("#model")).to_contain_text("fedmarket predict")
        buyer.get_by_role("link", name="The whole report").click()
        expect(buyer.locator("h1")).to_contain_text(ODD)

        [sale] = read_sales(site.kit(ODD).state)
        for page in (seller, operator):
            page.reload()
            expect(page.locator("#sales")).to_contain_text(f"{sale.rows / 2:.2f}")
            assert not page.locator("img").count()
        expect(seller.locator("#left")).to_contain_text("Epsilon 8 and delta 1e-06 over everything")
        with seller.expect_download() as download:
            seller.get_by_role("link", name="Export as CSV").click()
        assert sale.sale in download.value.path().read_text()


@pytest.mark.processes
def test_a_folders_console_needs_its_secret_and_its_own_origin(market):
    api.quote(*on(market), *QUICK, budget=300, out="studies/<i>one")
    command = [*FEDMARKET, "console", "studies", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            origin, _, secret = process.stdout.readline().strip().partition("/?")
            client = httpx.Client(base_url=origin, trust_env=False, timeout=60)
            assert (
                origin.startswith("http://127.0.0.1:")
                and "&lt;i&gt;one" in client.get(f"/?{secret}").text
            )
            for path in ("/", "/?secret=guess", "/sales.csv", "/study?id=<i>one"):
                assert client.get(path).status_code == 403
            assert client.get(f"/?{secret}", headers={"host": "other.test"}).status_code == 400
            assert client.get(f"/study?{secret}&id=..").status_code == 400

            def accept(query, confirmed="300", **headers):
                form = {"id": "<i>one", "revision": "1", "confirmed": confirmed}
                return client.post(f"/accept?{query}", data=form, headers=headers).status_code

            strangers = [accept(secret), accept(secret, origin="http://other.test")]
            assert [*strangers, accept("", origin=origin)] == [403] * 3
            assert accept(secret, "", origin=origin) == accept(secret, "299", origin=origin) == 200
            assert not read_sales(Path("studies/<i>one")) and accept(secret, origin=origin) == 303
            wait_for(
                lambda: "Your model" in client.get(f"/study?{secret}&id=<i>one").text, "it", 120, 2
            )
        finally:
            process.terminate()
    assert read_sales(Path("studies/<i>one"))


def test_a_seller_confirms_the_rules_that_it_has_ticked(visit):
    with hospitals() as site:
        published = "columns: {gender: {meaning: <i>At birth, codes: {M: male}}}"
        (site.kit("north").config / "dictionary.yaml").write_text(published)
        buyer = visit(address_of(site, "lab"))
        buyer.get_by_role("button", name="Ask the sellers").click()
        site.turn()
        buyer.reload()
        buyer.get_by_text("The dictionary of north").click()
        expect(buyer.locator("details tr", has_text="<i>At birth")).to_contain_text("M (male)")

        asked(site, "lab")
        seller = visit(address_of(site, "north"))
        seller.get_by_role("checkbox", name="recode: {pain").uncheck()
        seller.get_by_role("button", name="Confirm the ticked rules").click()
        expect(seller.locator("#matches li")).to_have_count(5)
        expect(seller.get_by_role("checkbox")).to_have_count(1)
        assert not asked(site, "lab")[1].result.excluded
        seller.reload()
        expect(seller.locator("#check")).to_contain_text("recode: {pain: {1: 4")
        seller.get_by_role("button", name="Take them back").click()
        expect(seller.locator("#matches li")).to_have_count(0)
