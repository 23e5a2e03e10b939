import base64
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from marketplace import api
from tests.helpers import QUICK, on

ODD = "<b>Ünï & co</b>"
NASTY = "$x^$ <script>throw 1<"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def opened(browser, out):
    """The page, once it has loaded with no error, no request and every chart drawn."""
    page, problems, url = browser.new_page(), [], Path(out, "report.html").absolute().as_uri()
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on(
        "request", lambda r: r.url == url or r.url.startswith("data:") or problems.append(r.url)
    )
    page.goto(url)
    assert problems == []
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not re.search(r"\b(None|nan)\b", page.inner_text("body"))
    return page


def test_names_stay_text_and_the_answer_comes_first(browser, market, cli):
    (market / "sellers/a.npz").rename(market / "sellers/<b>Ünï & co<%2Fb>.npz")
    (market / "sellers/b.npz").rename(market / f"sellers/{NASTY}.npz")
    prices = {ODD: 0.1, NASTY: 0.2, "c": 0.05}
    result = api.run(*on(market), *QUICK, "strategy=auto", trials=28, prices=prices, out="out")
    page = opened(browser, "out")
    headline = page.locator("body > :first-child h1").inner_text()
    assert f"{result.rows[ODD]} from {ODD}" in headline and f"{result.cost:.2f}" in headline
    assert f"{result.predicted.score:.1%}" in page.inner_text("#answer")
    assert {ODD, NASTY} <= set(page.locator(".sellers td:first-child").all_inner_texts())
    assert page.locator("script, h1 b, td b").count() == 0 and page.locator("img").count() == 5
    triangle = base64.b64decode(page.locator("img").last.get_attribute("src").partition(",")[2])
    assert "all from &lt;b&gt;Ünï &amp; co&lt;/b&gt;" in triangle.decode()

    before = Path("out/report.html").read_bytes()
    Path("store").mkdir()
    shutil.copy("out/study.db", "store")
    assert cli("report", "store")[0] == 0 and Path("store/report.html").read_bytes() == before


def test_fifty_sellers_stay_readable(browser):
    api.run("market=iid", "market.sellers=50", *QUICK, budget=800, out="out")
    page = opened(browser, "out")
    assert len(page.inner_text("h1")) < 100
    assert page.locator(".sellers td:first-child").count() == 50
    assert page.locator(".sellers td:first-child:visible").count() == 15


@pytest.mark.parametrize(
    "arguments",
    [
        ["value"],
        ["value", "budget=100", "release=dp"],
        ["train", "mixture={a:1}"],
        ["run", "target=0.999"],
        ["run", "selector=paper"],
        ["run", "market=iid", "market.dataset=diabetes"],
        ["run", "market.buyer_labelled=false"],
    ],
)
def test_every_kind_of_study_has_a_report(browser, cli, arguments):
    status, printed, _ = cli(*arguments, *QUICK, "out=out")
    assert status == 0 and opened(browser, "out").inner_text("h1") in printed
