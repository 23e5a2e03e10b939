"""Fills in the template."""

import base64
import io
import warnings
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from marketplace.errors import InputError
from marketplace.files import write_whole
from marketplace.pages import templates
from marketplace.report import charts, gains, reasons, words
from marketplace.report.canvas import legend_below
from marketplace.study.result import Result
from marketplace.study.store import RESULT, STORE_FILE, Store
from marketplace.wording import counted, money, number

_CHARTS = (
    *(gains.comparison, gains.gain_by_cost, gains.net_gain, gains.gain_by_rows),
    charts.calibration,
    *(charts.budget, charts.frontier, charts.distance, charts.check, charts.path),
)
_LEGEND_LINE = 33  # Labels with more characters than this in all do not fit side by side.
_TEMPLATES = templates("marketplace.report")


def drawn(chart: Callable[[Result], Figure | None], result: Result) -> str | None:
    """The chart as a data URL. Dollar signs in names stay dollar signs."""
    style = {"svg.fonttype": "none", "svg.hashsalt": "0", "text.parse_math": False}
    with rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser picks the font
        if (figure := chart(result)) is None:
            return None
        if not figure.legends and (labels := figure.axes[0].get_legend_handles_labels()[1]):
            short = len("".join(labels)) <= _LEGEND_LINE
            legend_below(figure, fontsize=9, ncols=len(labels) if short else 2)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def render(result: Result) -> str:
    said = words.Words(result)
    return _TEMPLATES.get_template("page.html").render(
        result=result,
        words=said,
        compared=gains.compared(said),
        basis=" ".join(filter(None, [reasons.basis(said), reasons.no_trend(said)])),
        reasons=reasons.reasons(said),
        charts={chart.__name__: drawn(chart, result) for chart in _CHARTS},
        counted=counted,
        number=number,
        money=money,
        strategy_title=words.strategy_title,
    )


def write_report(study: Path) -> Path:
    if not (study / STORE_FILE).is_file():
        raise InputError(f"{study} holds no {STORE_FILE}; give the folder of a study")
    with closing(Store(study / STORE_FILE)) as store:
        stored = store.get(RESULT)
    if stored is None:
        raise InputError(f"the study in {study} is not finished; repeat its command to resume it")
    write_whole(study / "report.html", render(Result.model_validate(stored)))
    return study / "report.html"
