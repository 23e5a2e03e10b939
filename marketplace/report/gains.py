"""The charts of the verdict. Each function returns None if the result has nothing to draw."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from marketplace.report.canvas import BLUE, GREY, ORANGE, REPORT_SIZE, canvas, tick
from marketplace.report.facts import Facts
from marketplace.study.result import Interval, Offer, Result

_PANEL_HEIGHT = 1.55  # inches, on average, for the comparison's one or two panels


def compared(facts: Facts) -> dict[str, Interval]:
    """The scores that the first chart sets side by side, which all rest on the baseline's rows.

    The achieved score is from other rows, so a measured gain is added to the own model's instead.
    """
    baseline, proposal = facts.result.baseline, facts.proposal
    if baseline is None:
        return {}
    scores = {"Constant answer": Interval(score=baseline.constant), "Your own model": baseline.own}
    if proposal and proposal.gain and facts.measured:
        score = baseline.own.score + facts.direction * proposal.gain.score
        scores[f"With {proposal.title}"] = Interval(score=score)
    elif proposal and proposal.predicted:
        scores[f"With {proposal.title}"] = proposal.predicted
    return scores


def comparison(result: Result) -> Figure | None:
    """The scores, and below them the gain, which can be clear even if their intervals overlap."""
    facts = Facts(result)
    if not (scores := compared(facts)):
        return None
    metric, gain = facts.metric, facts.proposal and facts.proposal.gain
    heights = [len(scores), 1] if gain else [1]
    size = (REPORT_SIZE[0], _PANEL_HEIGHT)
    figure, [top, *below] = canvas(len(heights), size=size, height_ratios=heights)
    _dots(
        top,
        {f"{name}\n{facts.score(s.score)}": s for name, s in scores.items()},
        (GREY, ORANGE, BLUE),
    )
    top.set_xlabel(
        f"{metric.title} ({'higher' if facts.direction > 0 else 'lower'} is better)", loc="right"
    )
    top.xaxis.set_major_formatter(PercentFormatter(1) if metric.percent else tick)
    if result.target is not None:
        top.axvline(result.target, color=GREY, linestyle="--")
    if gain:
        [axes] = below
        _dots(axes, {f"Gain\n{facts.signed_gain(gain.score)}": gain}, (BLUE,))
        axes.axvline(0, color=ORANGE, zorder=1)
        axes.set_xlabel(metric.gain_unit, loc="right")
        axes.xaxis.set_major_formatter(lambda value, _: _gain_tick(facts, value))
    return figure


def gain_by_cost(result: Result) -> Figure | None:
    return _gains(Facts(result), _priced(result), by_cost=True)


def gain_by_rows(result: Result) -> Figure | None:
    return _gains(Facts(result), result.curve or [], by_cost=False)


def net_gain(result: Result) -> Figure | None:
    if result.worth is None:
        return None
    return _gains(Facts(result), _priced(result), by_cost=True, net=True)


def _priced(result: Result) -> list[Offer]:
    return [offer for offer in result.frontier or result.curve or [] if offer.cost]


def _gain_tick(facts: Facts, value: float) -> str:
    return tick(100 * value if facts.metric.percent else value)


def _dots(axes: Axes, intervals: dict[str, Interval], colours: tuple[str, ...]) -> None:
    for row, (each, colour) in enumerate(zip(intervals.values(), colours, strict=False)):
        axes.plot(each.score, row, "o", color=colour, markersize=6)
        if each.low is not None and each.high is not None:
            axes.plot([each.low, each.high], [row, row], "|-", color=colour, lw=2, mew=2)
    axes.set_yticks(range(len(intervals)), list(intervals))
    axes.set_ylim(len(intervals) - 0.5, -0.5)
    axes.margins(x=0.08)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    axes.spines["left"].set_visible(False)


def _gains(facts: Facts, offers: list[Offer], by_cost: bool, net: bool = False) -> Figure | None:
    def point(rows: dict[str, int], cost: float | None, gain: Interval | None) -> np.ndarray:
        """The place, the value and its interval's ends (4,), with NaN for what is unknown."""
        shown = facts.net_gain(gain, cost) if net else gain
        values = dict(shown).values() if shown else [None] * 3
        return np.array([cost if by_cost else sum(rows.values()), *values], dtype=float)

    points = [point(offer.rows, offer.cost, offer.gain) for offer in offers if offer.gain]
    if not points:
        return None
    figure, [axes] = canvas(size=REPORT_SIZE)
    places, values, low, high = np.array(points).T
    axes.plot(places, values, color=BLUE, label="expected", marker=".")
    if not np.isnan(low).all():
        axes.fill_between(places, low, high, color=BLUE, alpha=0.15, lw=0, label="90% interval")
    axes.axhline(0, color=ORANGE, zorder=1.5, label="buying nothing")
    if (proposal := facts.proposal) and proposal.gain:
        place, value, *_ = point(proposal.rows, proposal.cost, proposal.gain)
        fill = BLUE if facts.to_buy else "white"
        axes.plot(place, value, "o", color=BLUE, mfc=fill, markersize=9, label=proposal.title)
    axes.set_xlabel("cost" if by_cost else "rows bought")
    axes.set_ylabel("net gain, in money" if net else f"gain, in {facts.metric.gain_unit}")
    axes.xaxis.set_major_formatter(tick)
    axes.yaxis.set_major_formatter(tick if net else lambda value, _: _gain_tick(facts, value))
    axes.set_xlim(left=0)
    return figure
