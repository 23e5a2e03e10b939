"""The charts of the verdict. Each function returns no plot if the result has nothing to draw."""

import numpy as np

from marketplace.plot import BLUE, GREY, ORANGE, Axis, Mark, Plot, band, rows_plot, tick
from marketplace.report.facts import Facts
from marketplace.study.result import Interval, Offer, Result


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


def comparison(result: Result) -> list[Plot]:
    """The scores, and below them the gain, which can be clear even if their intervals overlap."""
    facts = Facts(result)
    if not (scores := compared(facts)):
        return []
    marks = _dots([*scores.values()], (GREY, ORANGE, BLUE))
    if result.target is not None:
        marks.insert(0, Mark("rule", result.target, (), GREY, dashed=True))
    title = f"{facts.metric.title} ({'higher' if facts.direction > 0 else 'lower'} is better)"
    names = [(name, facts.score(own.score)) for name, own in scores.items()]
    plots = [rows_plot(facts.score_axis(title), names, marks)]
    if gain := facts.proposal and facts.proposal.gain:
        marks = [Mark("rule", 0, (), ORANGE), *_dots([gain], (BLUE,))]
        axis = _gain_axis(facts, facts.metric.gain_unit)
        plots.append(rows_plot(axis, [("Gain", facts.signed_gain(gain.score))], marks))
    return plots


def gain_by_cost(result: Result) -> list[Plot]:
    return _gains(Facts(result), _priced(result), by_cost=True)


def gain_by_rows(result: Result) -> list[Plot]:
    return _gains(Facts(result), result.curve or [], by_cost=False)


def net_gain(result: Result) -> list[Plot]:
    if result.worth is None:
        return []
    return _gains(Facts(result), _priced(result), by_cost=True, net=True)


def _priced(result: Result) -> list[Offer]:
    return [offer for offer in result.frontier or result.curve or [] if offer.cost]


def _gain_axis(facts: Facts, title: str) -> Axis:
    return Axis(title, lambda value: tick(100 * value if facts.metric.percent else value))


def _dots(intervals: list[Interval], colours: tuple[str, ...]) -> list[Mark]:
    marks = []
    for row, (each, colour) in enumerate(zip(intervals, colours, strict=False)):
        marks.append(Mark("disc", each.score, row, colour))
        if each.low is not None and each.high is not None:
            marks.append(Mark("span", [each.low, each.high], [row, row], colour))
    return marks


def _gains(facts: Facts, offers: list[Offer], by_cost: bool, net: bool = False) -> list[Plot]:
    def point(rows: dict[str, int], cost: float | None, gain: Interval | None) -> np.ndarray:
        """The place, the value and its interval's ends (4,), with NaN for what is unknown."""
        shown = facts.net_gain(gain, cost) if net else gain
        values = dict(shown).values() if shown else [None] * 3
        return np.array([cost if by_cost else sum(rows.values()), *values], dtype=float)

    points = [point(offer.rows, offer.cost, offer.gain) for offer in offers if offer.gain]
    if not points:
        return []
    places, values, low, high = np.array(points).T
    marks = [Mark("trace", places, values, BLUE, "expected"), *band(places, low, high)]
    marks.append(Mark("rule", (), 0, ORANGE, "buying nothing"))
    if (proposal := facts.proposal) and proposal.gain:
        place, value, *_ = point(proposal.rows, proposal.cost, proposal.gain)
        marks.append(Mark("disc" if facts.to_buy else "ring", place, value, BLUE, proposal.title))
    in_money = Axis(f"net gain, in {facts.result.currency or 'money'}")
    gain = in_money if net else _gain_axis(facts, f"gain, in {facts.metric.gain_unit}")
    return [Plot(facts.amount_axis(by_cost), gain, marks)]
