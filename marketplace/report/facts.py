"""What follows from a result's fields, and how its figures are written."""

from collections.abc import Callable
from typing import NamedTuple

from marketplace.learning.metrics import get_metric
from marketplace.plot import Axis, percent, tick
from marketplace.study.result import Interval, Result
from marketplace.wording import money


class Proposal(NamedTuple):
    """The rows that a verdict is about: the purchase or, without one, the best offer."""

    title: str
    rows: dict[str, int]
    cost: float | None
    predicted: Interval | None
    gain: Interval | None


class Facts:
    def __init__(self, result: Result) -> None:
        # A buyer without labels has no metric, and no score is then shown.
        self.result, self.metric = result, get_metric(result.metric or "accuracy")
        self.score = self.metric.show
        self.direction = self.metric.link.direction
        self.to_buy = sum((result.rows or {}).values())  # rows, whether quoted or bought
        self.keeps_own = result.rows is not None and not self.to_buy
        self.proposal: Proposal | None = None
        if self.to_buy and result.rows:
            terms = result.rows, result.cost, result.predicted, result.gain
            self.proposal = Proposal("the purchase", *terms)
        elif best := result.declined or result.best_reachable:
            terms = best.rows, best.cost, best.predicted, best.gain
            self.proposal = Proposal("the best offer", *terms)

    @property
    def measured(self) -> bool:
        """Whether the gain was measured after training, and not predicted from trials."""
        return self.result.command == "train" or self.result.selector in ("distance", "paper")

    @property
    def gradient_at(self) -> str:
        """The mixture at which the sellers' gradients were taken."""
        given = self.result.selector is None and self.result.mixture and not self.keeps_own
        return "this mixture" if given else "an even split"

    def ranked_sellers(self) -> list[str]:
        """Those who sell most come first, then those who are nearest."""
        sellers, rows = self.result.sellers, self.proposal.rows if self.proposal else {}
        return sorted(sellers, key=lambda name: (-rows.get(name, 0), sellers[name].distance))

    def net_gain(self, gain: Interval | None, cost: float | None) -> Interval | None:
        """What a gain is worth in money, less its cost, if the buyer named a worth."""
        if gain is None or self.result.worth is None:
            return None
        rate, ends = self.result.worth / self.metric.step, dict(gain).items()
        return Interval(**{end: v * rate - (cost or 0) for end, v in ends if v is not None})

    def money(self, value: float | None) -> str:
        return money(value, self.result.currency)

    def score_axis(self, title: str = "") -> Axis:
        return Axis(title or self.metric.title, percent if self.metric.percent else tick)

    def amount_axis(self, by_cost: bool) -> Axis:
        cost = "cost" + f", in {self.result.currency}" * bool(self.result.currency)
        return Axis(cost if by_cost else "rows bought", from_zero=True)

    def gain(self, value: float | None, error: float | None = None) -> str:
        if value is None:
            return ""
        shown = self.metric.show_gain(0.0 if self.rounds_to_zero(value) else value)  # not "-0.0"
        return shown + (f" ± {self.metric.show_gain(error)}" if error else "")

    def rounds_to_zero(self, gain: float) -> bool:
        return self.metric.show_gain(abs(gain)) == self.metric.show_gain(0.0)

    def signed_gain(self, value: float) -> str:
        return "+" * (value > 0) + self.gain(value)

    def interval(self, predicted: Interval) -> str:
        return _with_ends(predicted, self.score)

    def gain_interval(self, gain: Interval) -> str:
        return _with_ends(gain, self.signed_gain, f" {self.metric.gain_unit}")

    def money_interval(self, net: Interval) -> str:
        return _with_ends(net, lambda value: "+" * (value > 0) + self.money(value))


def _with_ends(interval: Interval, show: Callable[[float], str], unit: str = "") -> str:
    middle = show(interval.score) + unit
    if interval.low is None or interval.high is None:
        return middle
    return f"{middle} (90% interval {show(interval.low)} to {show(interval.high)})"
