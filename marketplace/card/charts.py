"""The model card's charts. Each function returns no plot if there is nothing to draw."""

from marketplace.card import Bin
from marketplace.federation.messages import Survivors
from marketplace.plot import BLUE, COLOURS, GREY, Axis, Mark, Plot, percent, tick


def calibration(bins: list[Bin], shares: bool) -> list[Plot]:
    if not bins:
        return []
    said, seen = [own.predicted for own in bins], [own.observed.value for own in bins]
    ends = [0.0, 1.0] if shares else [min(said + seen), max(said + seen)]
    marks = [Mark("line", ends, ends, GREY, "perfectly calibrated", dashed=True)]
    for x, own in zip(said, bins, strict=True):
        marks.append(
            Mark("span", [x, x], [own.observed.low, own.observed.high], BLUE, "90% interval")
        )
    show = percent if shares else tick
    return [
        Plot(Axis("predicted", show), Axis("observed", show), [*marks, Mark("disc", said, seen)])
    ]


def survival(points: list[Survivors]) -> list[Plot]:
    thirds, marks = [point for point in points if point.risk != "all"] or points, []
    for risk, colour in zip(dict.fromkeys(point.risk for point in thirds), COLOURS, strict=False):
        own, name = [p for p in thirds if p.risk == risk], f"{risk} risk"
        times, label = [p.time for p in own], "all rows" if risk == "all" else name
        marks.append(Mark("line", [0, *times], [1, *(p.predicted for p in own)], colour, label))
        marks.append(Mark("disc", times, [p.observed for p in own], colour))
    time = Axis("time, in the label's unit", from_zero=True)
    return [Plot(time, Axis("surviving", percent), marks)] * bool(points)
