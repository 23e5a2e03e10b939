"""Fills in the template."""

from contextlib import closing
from pathlib import Path

from marketplace.card import load_card
from marketplace.card.page import TEMPLATES, card_values
from marketplace.errors import InputError
from marketplace.files import write_whole
from marketplace.report import charts, gains, reasons, words
from marketplace.study.result import Result
from marketplace.study.store import RESULT, STORE_FILE, Store
from marketplace.wording import counted, number

_CHARTS = (
    *(gains.comparison, gains.gain_by_cost, gains.net_gain, gains.gain_by_rows),
    charts.calibration,
    *(charts.budget, charts.frontier, charts.distance, charts.check, charts.path),
)


def render(result: Result, folder: Path) -> str:
    """The model card is taken from `folder`, if that has the one of this purchase."""
    said, card = words.Words(result), load_card(folder)
    bought = {name: rows for name, rows in (result.rows or {}).items() if rows}
    fits = card and result.status == "bought" and card.provenance.bought == bought
    return TEMPLATES.get_template("page.html").render(
        card_values(card) if card and fits else {"card": None},
        result=result,
        words=said,
        compared=gains.compared(said),
        basis=" ".join(filter(None, [reasons.basis(said), reasons.no_trend(said)])),
        reasons=reasons.reasons(said),
        charts={chart.__name__: chart(result) for chart in _CHARTS},
        counted=counted,
        number=number,
        money=said.money,
        strategy_title=words.strategy_title,
    )


def write_report(study: Path) -> Path:
    if not (study / STORE_FILE).is_file():
        raise InputError(f"{study} holds no {STORE_FILE}; give the folder of a study")
    with closing(Store(study / STORE_FILE)) as store:
        stored = store.get(RESULT)
    if stored is None:
        raise InputError(f"the study in {study} is not finished; repeat its command to resume it")
    write_whole(study / "report.html", render(Result.model_validate(stored), study))
    return study / "report.html"
