"""The rehearsal: one more training of the favoured purchase, which the buyer judges afresh.

Where the buyer may see only samples, the sellers also play its part, with models of full size.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from marketplace.errors import MarketError
from marketplace.federation.messages import Assess, Assessment, Played
from marketplace.federation.replies import read_body
from marketplace.learning.metrics import get_metric
from marketplace.seeds import derive
from marketplace.selection.anchor import Anchor
from marketplace.selection.forecast import REAL, SIMULATED, Forecast, Sampled, Testimony, forecast
from marketplace.selection.guarded import GuardedSelector
from marketplace.selection.mixtures import EPSILON
from marketplace.selection.sampled import SampledSelector
from marketplace.selection.selector import Recommendation, Selector
from marketplace.selection.trial import Trial, pilot_trial
from marketplace.study.distances import Distances
from marketplace.study.federation import Federation, remembered
from marketplace.study.plan import Plan
from marketplace.study.plays import plays
from marketplace.study.regime import regime_of
from marketplace.study.trials import ready

# Shares that differ by less than this in sum are one mixture, rounded to other whole rows.
_SAME_MIXTURE = 0.02


@dataclass(frozen=True)
class Rehearsal:
    trial: Trial
    assessment: Assessment
    forecast: Forecast | None = None
    players: tuple[str, ...] = ()  # the sellers on whose plays that rests

    @property
    def anchor(self) -> Anchor:
        found = self.assessment
        blend, own = found.blend, found.own
        return Anchor(
            self.trial, blend.value, blend.error, own.value, found.gain_reach, self.forecast
        )

    def told(self, size: int) -> dict[str, float]:
        """The gain that each seller found at about this size."""
        if (found := self.forecast) is None:
            return {}
        gains = (np.interp(np.log(size), np.log(found.sizes[1:]), own) for own in found.told)
        return dict(zip(self.players, map(float, gains), strict=True))


@dataclass(frozen=True)
class Evidence:
    selector: Selector  # which has been told all trials
    rehearsal: Rehearsal | None

    def recommend(self) -> Recommendation:
        return self.selector.recommend(self.rehearsal.anchor if self.rehearsal else None)


def rehearse(
    plan: Plan, federation: Federation, distances: Distances, selector: Selector
) -> Rehearsal | None:
    """The even split, which no score chose, is rehearsed too if the trials chose another."""
    if not (plan.agreement.own_rows and isinstance(selector, GuardedSelector | SampledSelector)):
        return None
    best, market, trials = selector.recommend(), distances.market, []
    size = best.purchase.budget
    for number, mixture in enumerate([best.purchase.mixture, market.even]):
        trial = pilot_trial(market, mixture, size, best.strategy)
        trials.append(ready(plan, selector, trial, derive(plan.seed, "rehearsal", number)))
    if np.abs(trials[0].mixture - trials[1].mixture).sum() < _SAME_MIXTURE:
        del trials[1]
    assessment = _assess(plan, federation, trials)
    if not plan.order.sampled:
        return Rehearsal(trials[0], assessment)
    played = plays(plan, federation, distances, trials[0], size)
    # A first purchase is held against the own model, and a later one against what is owned.
    columns = slice(2, None) if plan.order.owned.any() else [0, *range(2, len(played.sizes) + 2)]
    told = {
        name: Testimony(np.array(own.scores)[:, columns], own.kinship, own.full_size)
        for name, own in played.found.items()
        if own.scores and own.kinship
    }
    link, sampled = get_metric(plan.agreement.metric).link, _sampled(plan, trials[0], assessment)
    sampled = replace(sampled, full_size=played.found.get(plan.buyer, Played()).full_size)
    credit = REAL if regime_of(plan.protection).real_plays else SIMULATED
    foretold = forecast(link, sampled, np.array(played.sizes), list(told.values()), credit)
    return Rehearsal(trials[0], assessment, foretold, tuple(told))


def _sampled(plan: Plan, trial: Trial, found: Assessment) -> Sampled:
    metric, own, layout = get_metric(plan.agreement.metric), found.own, plan.agreement.layout
    weights = math.prod(layout.input_shape) * max(layout.outputs - 1, 1)
    return Sampled(
        size=trial.size,
        own=own.value,
        error=own.error,
        gain=metric.link.direction * (found.blend.value - own.value),
        reach=found.gain_reach[0],
        kinship=found.kinship,
        step=metric.step if metric.link.greater_is_better else max(own.value / 100, EPSILON),
        unknowns=weights / (own.groups or 2 * plan.parties[plan.buyer].stock),
    )


@remembered("assessment", exchanges=1)
def _assess(plan: Plan, federation: Federation, trials: list[Trial]) -> Assessment:
    models = regime_of(plan.protection).try_out(plan, federation, "rehearsal", "Rehearsal", trials)
    if models.diverged[0]:
        raise MarketError("the purchase diverged; try a lower training.lr and another out=")
    request = Assess(agreement=plan.agreement, helped=len(trials) > 1, simulation=models.simulation)
    with federation.step("Verdict"):
        return read_body(plan.buyer, federation.ask_buyer(request, models.all()), Assessment)
