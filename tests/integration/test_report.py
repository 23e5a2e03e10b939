import re
import shutil
from pathlib import Path

import pytest

from marketplace import api
from marketplace.report.page import render
from tests.helpers import QUICK, SHORT, on
from tests.unit.report.results import KINDS, MARKUP

pytestmark = pytest.mark.usefixtures("rough_verdicts")

ODD = "<b>Ünï & co</b>"
_MARKUP = "charts => charts.map(chart => chart.outerHTML)"
NASTY = "$x^$ <script>throw 1<"


def opened(browser, out, name="report.html"):
    """The page, once it has loaded with no error, no request and every chart drawn."""
    page, problems, url = browser.new_page(), [], Path(out, name).absolute().as_uri()
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on(
        "request", lambda r: r.url == url or r.url.startswith("data:") or problems.append(r.url)
    )
    page.goto(url)
    assert problems == []
    assert not re.search(r"\b(nan|inf)\b", " ".join(page.locator("svg").evaluate_all(_MARKUP)))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not re.search(r"\b(None|nan)\b", page.inner_text("body"))
    return page


PHONE, LAPTOP = {"width": 360, "height": 640}, {"width": 1280, "height": 720}
A4_TEXT = {"width": 672, "height": 1000}  # in pixels, within the margins
CHARTS = "figure h3"


def test_names_stay_text_and_the_answer_comes_first(browser, market, cli):
    (market / "sellers/a.npz").rename(market / "sellers/<b>Ünï & co<%2Fb>.npz")
    (market / "sellers/b.npz").rename(market / f"sellers/{NASTY}.npz")
    prices = {ODD: 0.1, NASTY: 0.2, "c": 0.05}
    asked = *on(market), *QUICK, "strategy=auto", "own_rows=false", "budget=450"
    result = api.run(*asked, trials=28, prices=prices, out="out")
    page = opened(browser, "out")
    headline = page.locator("body > :first-child h1").inner_text()
    assert f"{result.rows[ODD]} from {ODD}" in headline and f"{result.cost:.2f}" in headline
    assert f"{result.predicted.score:.1%}" in page.inner_text("#answer")
    assert {ODD, NASTY} <= set(page.locator(".sellers td:first-child").all_inner_texts())
    assert {ODD, NASTY} <= set(page.locator(".reasons b").all_inner_texts())
    assert page.locator("script, h1 b, td b, b b").count() == 0
    assert {"Score against budget", "Score against cost", "Predicted against actual"} <= set(
        page.locator(CHARTS).all_inner_texts()
    )
    assert f"all from {ODD}" in page.locator(".plot").last.text_content()

    before = Path("out/report.html").read_bytes()
    Path("store").mkdir()
    for name in "study.db", "card.json":
        shutil.copy(f"out/{name}", "store")
    assert cli("report", "store")[0] == 0 and Path("store/report.html").read_bytes() == before


def test_fifty_sellers_stay_readable(browser):
    api.run("market=iid", "market.sellers=50", *SHORT, budget=800, out="out")
    page = opened(browser, "out")
    assert len(page.inner_text("h1")) < 100
    assert page.locator(".sellers td:first-child").count() == 50
    assert page.locator(".sellers td:first-child:visible").count() == 15
    page.emulate_media(media="print")
    assert page.locator(".sellers td:first-child").last.evaluate("cell => cell.checkVisibility()")


@pytest.mark.parametrize(
    "arguments",
    [
        ["value"],
        ["value", "budget=100", "release=dp"],
        ["train", "mixture={a:1}", "own_rows=false"],
        ["run", "target=0.999"],
        ["run", "selector=paper", "budget=300"],
        ["run"],
        ["run", "own_rows=false"],
        ["train", "mixture={a:1}"],
        ["run", "market=iid", "market.dataset=diabetes"],
        ["run", "market.buyer_labelled=false", "budget=300"],
    ],
)
def test_every_kind_of_study_has_a_report(browser, cli, arguments):
    status, printed, _ = cli(
        arguments[0], *QUICK, "market.buyer_rows=60", *arguments[1:], "out=out"
    )
    assert status == 0 and opened(browser, "out").inner_text("h1") in printed


def shown(browser, kind):
    Path("report.html").write_text(render(KINDS[kind], Path()), encoding="utf-8")
    return opened(browser, ".")


@pytest.mark.parametrize("kind", KINDS)
def test_the_answer_fits_the_first_screen_of_a_phone_a_laptop_and_a_sheet(browser, kind):
    page = shown(browser, kind)
    assert page.locator("#answer .plot").count() == (KINDS[kind].baseline is not None)
    assert page.locator("h2").last.inner_text() == "How the answer was found"
    for size, media in (PHONE, "screen"), (LAPTOP, "screen"), (A4_TEXT, "print"):
        page.set_viewport_size(size)
        page.emulate_media(media=media)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.locator("#signature").is_visible() == (media == "print")
        for part in page.locator("h1, #answer .plot, #signature:visible").all():
            assert part.evaluate("part => part.getBoundingClientRect().bottom <= innerHeight")


def test_money_and_sellers_and_errors_follow_the_answer(browser):
    page = shown(browser, "worth it")
    assert page.locator(CHARTS).all_inner_texts()[:3] == [
        "Your own model against the purchase",
        "Gain against money",
        "Net gain against money",
    ]
    assert page.locator("h2").all_inner_texts()[1:3] == [
        "Why each seller has its share",
        "Where the model goes wrong",
    ]
    assert page.locator(".reasons b").all_inner_texts() == ["b", "a", MARKUP]
    worst = " ".join(page.locator(".errors li").first.inner_text().split())
    assert worst == f"Class {MARKUP} 10 rows Own model 40.0% Delivered 20.0%"


def test_of_a_hundred_classes_the_worst_ten_show(browser):
    page = shown(browser, "useless but bought")
    labels = page.locator(".errors b:visible").all_inner_texts()
    assert labels == [f"Class {n}" for n in range(99, 89, -1)]
    assert page.locator(".errors li").count() == 100
