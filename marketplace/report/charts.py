"""The report's charts. Each function returns None if the result has nothing to draw."""

import base64
import io
import warnings
from collections.abc import Callable

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from marketplace.report.canvas import BLUE, GREY, ORANGE, canvas, legend_below
from marketplace.report.words import Words, strategy_title
from marketplace.study.result import Offer, Result

_SIZE = (5.2, 3.8)
_LINES = 6  # sellers that the path chart names


def drawn(chart: Callable[[Result], Figure | None], result: Result) -> str | None:
    """The chart as a data URL. Dollar signs in names stay dollar signs."""
    style = {"svg.fonttype": "none", "svg.hashsalt": "0", "text.parse_math": False}
    with rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser picks the font
        if (figure := chart(result)) is None:
            return None
        if not figure.legends:
            legend_below(figure, fontsize=9)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _short(name: str) -> str:
    name = "".join(filter(str.isprintable, name))
    return name if len(name) <= 20 else name[:19] + "…"


def _scores(result: Result, xlabel: str, ylabel: str = "") -> tuple[Figure, Axes]:
    figure, [axes] = canvas(size=_SIZE)
    metric = Words(result).metric
    axes.set(xlabel=xlabel, ylabel=ylabel or metric.title)
    if metric.percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def _offers(result: Result, offers: list[Offer], by_cost: bool) -> Figure:
    figure, axes = _scores(result, "cost" if by_cost else "rows bought")
    places = [offer.cost or 0.0 if by_cost else offer.budget for offer in offers]
    score, low, high = np.array([[*dict(o.predicted).values()] for o in offers], dtype=float).T
    axes.plot(places, score, color=BLUE, label="expected", marker="." if by_cost else None)
    if not np.isnan(low).all():
        axes.fill_between(places, low, high, color=BLUE, alpha=0.15, lw=0, label="90% interval")
    if result.rows and result.predicted:
        here = result.cost or 0.0 if by_cost else sum(result.rows.values())
        axes.scatter(here, result.predicted.score, color=BLUE, zorder=3, label="your purchase")
        if result.achieved:
            axes.scatter(
                here, result.achieved.score, c=ORANGE, marker="x", zorder=4, label="achieved"
            )
    if result.target is not None:
        axes.axhline(result.target, color=GREY, linestyle="--", label="your target")
    if not by_cost:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlim(left=0)
    return figure


def budget(result: Result) -> Figure | None:
    return _offers(result, result.curve, by_cost=False) if result.curve else None


def frontier(result: Result) -> Figure | None:
    return _offers(result, result.frontier, by_cost=True) if result.frontier else None


def distance(result: Result) -> Figure | None:
    trials = [trial for trial in result.history if trial.score is not None]
    if not trials:
        return None
    figure, axes = _scores(result, "distance from your data")
    for name in result.aggregators or {}:
        own = np.array([(t.distance, t.score) for t in trials if t.strategy == name]).reshape(-1, 2)
        axes.scatter(own[:, 0], own[:, 1], s=22, alpha=0.75, label=f"{strategy_title(name)} trials")
    return figure


def check(result: Result) -> Figure | None:
    pairs = [(t.score, t.held_out) for t in result.history if None not in (t.score, t.held_out)]
    if len(pairs) < 2:
        return None
    metric = Words(result).metric
    figure, axes = _scores(result, f"{metric.title} in the trial", "predicted")
    actual, predicted = np.array(pairs).T
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1) if metric.percent else "{x:g}")
    axes.axline(
        (actual.mean(),) * 2, slope=1, color=GREY, linewidth=1, label="a perfect prediction"
    )
    axes.scatter(actual, predicted, s=22, alpha=0.75)
    return figure


def path(result: Result) -> Figure | None:
    if not result.path or len(result.sellers) < 2:
        return None
    steps, names = np.array([[*mixture.values()] for mixture in result.path]), list(result.sellers)
    figure, [axes] = canvas(size=_SIZE)
    if len(names) == 3:
        _triangle(axes, result, steps)
        return figure
    leading = np.argsort(-steps[-1], kind="stable")
    if len(names) > _LINES:
        axes.plot(steps[:, leading[_LINES:]], color="#d1d5db", linewidth=0.7)
    lines = axes.plot(steps[:, leading[:_LINES]], marker=".")
    labels = [_short(names[seller]) for seller in leading[:_LINES]]
    figure.legend(lines, labels, loc="outside right upper", frameon=False)
    axes.set(xlabel="step of the search", ylabel="share of the purchase")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _triangle(axes: Axes, result: Result, steps: np.ndarray) -> None:
    corners = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
    axes.fill(*corners.T, facecolor="#f8fafc", edgecolor=GREY)
    for (x, y), name in zip(corners, result.sellers, strict=True):
        axes.text(x, y + (0.03 if y else -0.08), f"all from {_short(name)}", ha="center")
    if result.history:
        tried = np.array([[*trial.mixture.values()] for trial in result.history]) @ corners
        axes.scatter(tried[:, 0], tried[:, 1], s=12, color="#9ca3af", label="trials")
    axes.plot(*(steps @ corners).T, color=BLUE, marker=".", label="the search")
    if result.mixture:
        chosen = np.array([*result.mixture.values()]) @ corners
        axes.scatter(
            chosen[0], chosen[1], color=ORANGE, marker="*", s=140, zorder=3, label="your purchase"
        )
    axes.set(aspect="equal", xlim=(-0.25, 1.25), ylim=(-0.12, 0.98))
    axes.axis("off")
