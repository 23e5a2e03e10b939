"""Fills in the template."""

from contextlib import closing
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from marketplace.errors import InputError
from marketplace.files import write_whole
from marketplace.report import charts, words
from marketplace.study.result import Result
from marketplace.study.store import STORE_FILE, Store
from marketplace.wording import money, number

_CHARTS = (charts.budget, charts.frontier, charts.distance, charts.check, charts.path)


def render(result: Result) -> str:
    loader = PackageLoader("marketplace.report", ".")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    said = words.Words(result)
    return templates.get_template("page.html").render(
        result=result,
        words=said,
        sellers=[(name, result.sellers[name]) for name in said.ranked_sellers()],
        charts={chart.__name__: charts.drawn(chart, result) for chart in _CHARTS},
        number=number,
        money=money,
        strategy_title=words.strategy_title,
    )


def write_report(study: Path) -> Path:
    if not (study / STORE_FILE).is_file():
        raise InputError(f"{study} holds no {STORE_FILE}; give the folder of a study")
    with closing(Store(study / STORE_FILE)) as store:
        stored = store.get("result")
    if stored is None:
        raise InputError(f"the study in {study} is not finished; repeat its command to resume it")
    write_whole(study / "report.html", render(Result.model_validate(stored)))
    return study / "report.html"
