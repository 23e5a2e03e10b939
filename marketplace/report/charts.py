"""The charts of the method. Each function returns no plot if the result has nothing to draw."""

from itertools import cycle

import numpy as np

from marketplace.card.charts import survival
from marketplace.plot import BLUE, COLOURS, GREY, ORANGE, Axis, Mark, Plot, band, percent
from marketplace.report.facts import Facts
from marketplace.report.words import strategy_title
from marketplace.study.result import Offer, Result
from marketplace.wording import printable

_PALE = "#c5cad3"


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= 20 else name[:19] + "…"


def _offers(result: Result, offers: list[Offer] | None, by_cost: bool) -> list[Plot]:
    if not offers:
        return []
    places = [offer.cost or 0.0 if by_cost else offer.budget for offer in offers]
    score, low, high = np.array([[*dict(o.predicted).values()] for o in offers], dtype=float).T
    marks = [Mark("trace" if by_cost else "line", places, score, BLUE, "expected")]
    marks += band(places, low, high)
    if result.rows and any(result.rows.values()) and result.predicted:
        here = result.cost or 0.0 if by_cost else sum(result.rows.values())
        marks.append(Mark("disc", here, result.predicted.score, BLUE, "your purchase"))
        if result.achieved:
            marks.append(Mark("cross", here, result.achieved.score, ORANGE, "achieved"))
    if result.target is not None:
        marks.append(Mark("rule", (), result.target, GREY, "your target", dashed=True))
    facts = Facts(result)
    return [Plot(facts.amount_axis(by_cost), facts.score_axis(), marks)]


def budget(result: Result) -> list[Plot]:
    return _offers(result, result.curve, by_cost=False)


def frontier(result: Result) -> list[Plot]:
    return _offers(result, result.frontier, by_cost=True)


def distance(result: Result) -> list[Plot]:
    trials, marks = [trial for trial in result.history if trial.score is not None], []
    for name, colour in zip(result.aggregators or {}, cycle(COLOURS)):
        x, y = np.reshape([(t.distance, t.score) for t in trials if t.strategy == name], (-1, 2)).T
        marks.append(Mark("dots", x, y, colour, f"{strategy_title(name)} trials"))
    return [Plot(Axis("distance from your data"), Facts(result).score_axis(), marks)] * bool(trials)


def check(result: Result) -> list[Plot]:
    pairs = [(t.score, t.held_out) for t in result.history if None not in (t.score, t.held_out)]
    if len(pairs) < 2:
        return []
    facts, (actual, predicted) = Facts(result), np.array(pairs).T
    ends = [actual.min(), actual.max()]
    marks = [
        Mark("line", ends, ends, GREY, "a perfect prediction"),
        Mark("dots", actual, predicted),
    ]
    tried = facts.score_axis(f"{facts.metric.title} in the trial")
    return [Plot(tried, facts.score_axis("predicted"), marks)]


def path(result: Result) -> list[Plot]:
    if not result.path or len(result.sellers) < 2:
        return []
    steps, names = np.array([[*mixture.values()] for mixture in result.path]), list(result.sellers)
    if len(names) == 3:
        return [_triangle(result, steps)]
    leading, x = np.argsort(-steps[-1], kind="stable"), np.arange(len(steps))
    marks = [Mark("line", x, steps[:, seller], _PALE) for seller in leading[len(COLOURS) :]]
    for seller, colour in zip(leading, COLOURS, strict=False):
        marks.append(Mark("trace", x, steps[:, seller], colour, printable(names[seller])))
    share = Axis("share of the purchase", percent)
    return [Plot(Axis("step of the search", whole=True), share, marks)]


def _triangle(result: Result, steps: np.ndarray) -> Plot:
    corners = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])

    def placed(mixtures: object) -> tuple[np.ndarray, np.ndarray]:
        x, y = (np.array(mixtures) @ corners).T
        return x, y

    marks = [Mark("line", *placed(np.eye(3)[[0, 1, 2, 0]]), _PALE)]
    for (x, y), name in zip(corners, result.sellers, strict=True):
        place = 0.5 + 0.85 * (x - 0.5), y + (0.03 if y else -0.08)
        marks.append(Mark("text", *place, GREY, f"all from {_short(name)}"))
    if tried := [[*trial.mixture.values()] for trial in result.history]:
        marks.append(Mark("dots", *placed(tried), "#9ca3af", "trials"))
    marks.append(Mark("trace", *placed(steps), BLUE, "the search"))
    if result.mixture and any(result.mixture.values()):
        marks.append(Mark("disc", *placed([*result.mixture.values()]), ORANGE, "your purchase"))
    return Plot(Axis(span=(-0.35, 1.35)), Axis(span=(-0.12, 0.98)), marks, 258)


def calibration(result: Result) -> list[Plot]:
    return survival(result.calibration or [])
