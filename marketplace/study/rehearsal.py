"""Trains the favoured purchase once more on the pilots, and has the buyer judge what it adds."""

from dataclasses import dataclass, replace

import numpy as np

from marketplace.errors import MarketError
from marketplace.federation.messages import Assess, Assessment, Payload, model_arrays
from marketplace.federation.replies import read_body
from marketplace.seeds import derive
from marketplace.selection.anchor import Anchor
from marketplace.selection.market import Market
from marketplace.selection.selector import Selector
from marketplace.selection.trial import Trial, pilot_trial
from marketplace.study.handshake import Handshake
from marketplace.study.private import simulation
from marketplace.study.stage import Federation, remembered
from marketplace.study.training import samples_per_round, train_models

# Shares that differ by less than this in sum are one mixture, rounded to other whole rows.
_SAME_MIXTURE = 0.02


@dataclass(frozen=True)
class Rehearsal:
    trial: Trial
    assessment: Assessment

    @property
    def anchor(self) -> Anchor:
        blend, own = self.assessment.blend, self.assessment.own
        return Anchor(self.trial, blend.value, blend.error, own.value, self.assessment.gain_reach)


def rehearse(
    federation: Federation, market: Handshake, offers: Market, selector: Selector
) -> Rehearsal:
    """The even split, which no score chose, is rehearsed too if the trials chose another."""
    best, trials = selector.recommend(), []
    for number, mixture in enumerate([best.purchase.mixture, offers.even]):
        trial = pilot_trial(offers, mixture, best.purchase.budget, best.strategy)
        samples = samples_per_round(market.settings, market.order, selector.trial_budget(trial))
        seed = derive(market.settings.seed, "rehearsal", number)
        trials.append(replace(trial, samples_per_round=samples, seed=seed))
    if np.abs(trials[0].mixture - trials[1].mixture).sum() < _SAME_MIXTURE:
        del trials[1]
    return Rehearsal(trials[0], _assess(federation, market, trials))


@remembered("assessment", exchanges=1)
def _assess(federation: Federation, market: Handshake, trials: list[Trial]) -> Assessment:
    request = Assess(agreement=market.agreement, helped=len(trials) > 1)
    if market.settings.guarantee is not None:
        asked, arrays = simulation(federation, market, trials)
        request = request.model_copy(update={"simulation": asked})
    else:
        finished, models = train_models(federation, market, "rehearsal", "Rehearsal", trials)
        if finished[0].loss is None:
            raise MarketError("the purchase diverged; try a lower training.lr and another out=")
        arrays = model_arrays(models)
    buyer = federation.dispatcher.roster.buyer
    federation.progress("Verdict", 0, 1)
    replies = federation.dispatcher.ask({buyer: Payload.of(request, **arrays)})
    federation.progress("Verdict", 1, 1)
    return read_body(buyer, replies[buyer], Assessment)
