"""Whether to buy at all: the purchase's gain over the model that the buyer's own rows give."""

from dataclasses import dataclass

from scipy.special import ndtri

from marketplace.federation.messages import Assessment
from marketplace.learning.metrics import Metric
from marketplace.notes import Note, note
from marketplace.selection.market import Goal
from marketplace.selection.mixtures import EPSILON
from marketplace.selection.surrogate import Z_90
from marketplace.study.result import Baseline, Interval, Judgement, Offer, Verdict

_NO_GAIN = Interval(score=0, low=0, high=0)
# A gain below one `Metric.step` of a score is negligible, and so is this share of an error.
_NEGLIGIBLE_SHARE = 0.02
_AT_BEST = 3  # times that, as what a purchase with a negligible gain may yet add and be refused
_POWER = 0.8  # the chance with which the rows that are asked for settle an unclear verdict
_MOST_ROWS = 100  # times the buyer's; with so many more, the question would be another one
_SURE_ERRORS = 2.0  # by which a measured gain stands out, with the folds' correction
# The own model's score is a plain one from folds, and so needs their correction of 1.45 in place of
# the 1.15 that its error has.
_OF_OWN = 1.26
_LOPSIDED = 0.9  # the accuracy of a constant answer from which accuracy misleads


@dataclass(frozen=True)
class Judge:
    """Draws conclusions from the buyer's assessment of a purchase."""

    metric: Metric
    assessment: Assessment

    def decide(self, goal: Goal, sized: bool, offer: Offer, reaches: bool | None) -> Judgement:
        """Judge the best offer, and decline it if nothing is to be bought.

        A number of rows that the buyer named is bought whatever the verdict, and so is a purchase
        that a target needs. Otherwise the gain must stand out from noise, since buying nothing is
        cheapest.
        """
        assert offer.gain is not None
        found = self.judge(offer.gain, price_in_gain(goal, offer))
        nothing = {"declined": offer, "gain": _NO_GAIN}
        if goal.target is None:
            buys = (goal.exact and sized) or found.verdict == "buy"
            return found if buys else found.model_copy(update=nothing)
        refusal = Judgement(baseline=self.baseline, verdict="do_not_buy")
        if self._own_reaches(goal.target, goal) and not goal.asks_too_much(self.metric.link):
            return refusal.model_copy(update=nothing)
        return found if reaches else refusal

    def judge(self, gain: Interval, price: float = 0.0) -> Judgement:
        """`price` is the gain that would pay for the rows."""
        verdict = self.verdict(gain, price)
        settle = self._rows_to_settle(gain, price) if verdict == "unclear" else None
        return Judgement(verdict=verdict, baseline=self.baseline, gain=gain, rows_to_settle=settle)

    def settling(self, goal: Goal, offers: list[Offer]) -> int | None:
        """The smallest offer that is a clear buy, or whose gain the own rows could then show."""
        for number, offer in enumerate(offers):
            assert offer.gain is not None
            price = price_in_gain(goal, offer)
            shows = offer.gain.score > max(self._measurable, self._bar(price))
            if shows or self.verdict(offer.gain, price) == "buy":
                return number
        return None

    @property
    def _measurable(self) -> float:
        """The least gain that the own rows can tell from none, once the model is in hand.

        In utility, a gain g has the error sqrt(2 g) times the score's, as it has for squared error.
        """
        own, link = self.assessment.own, self.metric.link
        least = 2 * (_SURE_ERRORS * link.spread(own.value, own.error)) ** 2
        gain = link.direction * (float(link.score(link.utility(own.value) + least)) - own.value)
        return max(gain, self.assessment.gain_reach[0])

    @property
    def baseline(self) -> Baseline:
        own = self.assessment.own
        low, high = sorted(self._own_quantile(z) for z in (-Z_90, Z_90))
        interval = Interval(score=own.value, low=min(low, own.value), high=max(high, own.value))
        return Baseline(
            constant=self.assessment.constant, own=interval, rows=own.rows, groups=own.groups
        )

    @property
    def measured_gain(self) -> Interval:
        found, (below, above) = self.assessment, self.assessment.gain_reach
        gain = (found.blend.value - found.own.value) * self.metric.link.direction
        return Interval(score=gain, low=gain - below, high=gain + above)

    def verdict(self, gain: Interval, price: float = 0.0) -> Verdict:
        assert gain.low is not None and gain.high is not None
        if gain.low > 0 and gain.score > price:
            return "buy"
        return "do_not_buy" if gain.high < self._worthless(gain, price) else "unclear"

    def _own_reaches(self, target: float, goal: Goal) -> bool:
        least = self._own_quantile(-ndtri(goal.confidence))
        return (least - target) * self.metric.link.direction >= 0

    def _own_quantile(self, z: float) -> float:
        """The score that is z standard errors better, on the link's scale."""
        link, own = self.metric.link, self.assessment.own
        spread = link.spread(own.value, _OF_OWN * own.error)
        return float(link.score(link.utility(own.value) + z * spread))

    def _bar(self, price: float) -> float:
        """The least gain that matters."""
        own = self.assessment.own.value
        return max(
            price, self.metric.step if self.metric.link.direction > 0 else _NEGLIGIBLE_SHARE * own
        )

    def _worthless(self, gain: Interval, price: float) -> float:
        """A gain is refused if its interval ends below this."""
        slight = gain.score < self._bar(0)
        return max(self._bar(price), _AT_BEST * self._bar(0) * slight)

    def _rows_to_settle(self, gain: Interval, price: float) -> int | None:
        """If the estimate is right. An interval narrows with the root of the rows."""
        assert gain.low is not None and gain.high is not None
        surer, rows = 1 + ndtri(_POWER) / Z_90, self.assessment.own.rows
        to_buy = gain.score / (gain.score - gain.low) if gain.score > price else 0
        to_refuse = (self._worthless(gain, price) - gain.score) / (gain.high - gain.score)
        times = (surer / max(to_buy, to_refuse, EPSILON)) ** 2
        return None if times > _MOST_ROWS else int(float(f"{max(rows * (times - 1), 10):.2g}"))


def price_in_gain(goal: Goal, offer: Offer) -> float:
    """The gain that would pay for the offer."""
    return (offer.cost or 0) / goal.worth * goal.step if goal.worth else 0.0


def lopsided_note(metric: str, constant: float) -> list[Note]:
    lopsided = metric == "accuracy" and constant >= _LOPSIDED
    return [note("lopsided", share=constant)] if lopsided else []
