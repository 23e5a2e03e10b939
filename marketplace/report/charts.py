"""The charts of the method. Each function returns None if the result has nothing to draw."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from marketplace.report.canvas import BLUE, GREY, ORANGE, REPORT_SIZE, canvas, tick
from marketplace.report.facts import Facts
from marketplace.report.words import strategy_title
from marketplace.study.result import Offer, Result
from marketplace.wording import printable

_LINES = 6  # sellers that the path chart names


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= 20 else name[:19] + "…"


def _scores(result: Result, xlabel: str, ylabel: str = "") -> tuple[Figure, Axes]:
    figure, [axes] = canvas(size=REPORT_SIZE)
    metric = Facts(result).metric
    axes.set(xlabel=xlabel, ylabel=ylabel or metric.title)
    axes.yaxis.set_major_formatter(PercentFormatter(1) if metric.percent else tick)
    return figure, axes


def _offers(result: Result, offers: list[Offer], by_cost: bool) -> Figure:
    figure, axes = _scores(result, "cost" if by_cost else "rows bought")
    places = [offer.cost or 0.0 if by_cost else offer.budget for offer in offers]
    score, low, high = np.array([[*dict(o.predicted).values()] for o in offers], dtype=float).T
    axes.plot(places, score, color=BLUE, label="expected", marker="." if by_cost else None)
    if not np.isnan(low).all():
        axes.fill_between(places, low, high, color=BLUE, alpha=0.15, lw=0, label="90% interval")
    if result.rows and any(result.rows.values()) and result.predicted:
        here = result.cost or 0.0 if by_cost else sum(result.rows.values())
        axes.scatter(here, result.predicted.score, color=BLUE, zorder=3, label="your purchase")
        if result.achieved:
            axes.scatter(
                here, result.achieved.score, c=ORANGE, marker="x", zorder=4, label="achieved"
            )
    if result.target is not None:
        axes.axhline(result.target, color=GREY, linestyle="--", label="your target")
    axes.xaxis.set_major_formatter(tick)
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
    metric = Facts(result).metric
    figure, axes = _scores(result, f"{metric.title} in the trial", "predicted")
    actual, predicted = np.array(pairs).T
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1) if metric.percent else tick)
    axes.axline(
        (actual.mean(),) * 2, slope=1, color=GREY, linewidth=1, label="a perfect prediction"
    )
    axes.scatter(actual, predicted, s=22, alpha=0.75)
    return figure


def path(result: Result) -> Figure | None:
    if not result.path or len(result.sellers) < 2:
        return None
    steps, names = np.array([[*mixture.values()] for mixture in result.path]), list(result.sellers)
    figure, [axes] = canvas(size=REPORT_SIZE)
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
    if result.mixture and any(result.mixture.values()):
        chosen = np.array([*result.mixture.values()]) @ corners
        axes.scatter(
            chosen[0], chosen[1], color=ORANGE, marker="*", s=140, zorder=3, label="your purchase"
        )
    axes.set(aspect="equal", xlim=(-0.25, 1.25), ylim=(-0.12, 0.98))
    axes.axis("off")


def calibration(result: Result) -> Figure | None:
    if not (points := result.calibration):
        return None
    figure, [axes] = canvas(size=REPORT_SIZE)
    thirds = [point for point in points if point.risk != "all"] or points
    for risk in dict.fromkeys(point.risk for point in thirds):
        own = [(p.time, p.predicted, p.observed) for p in thirds if p.risk == risk]
        times, predicted, observed = np.transpose([(0, 1, np.nan), *own])
        [line] = axes.plot(times, predicted, label="all rows" if risk == "all" else risk)
        axes.plot(times, observed, "o", color=line.get_color())
    axes.set(xlabel="time, in the label's unit", ylabel="surviving")
    axes.xaxis.set_major_formatter(tick)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure
