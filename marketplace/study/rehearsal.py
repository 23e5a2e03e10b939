"""The rehearsal: one more training of the favoured purchase, which the buyer judges afresh.

Where the buyer may see only samples, the sellers also play its part, with models of full size.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from marketplace.errors import MarketError
from marketplace.federation.messages import Assess, Assessment, Payload, Play, Played
from marketplace.federation.replies import read_body, refuse
from marketplace.learning.metrics import get_metric
from marketplace.records import Frozen
from marketplace.seeds import derive
from marketplace.selection.anchor import Anchor
from marketplace.selection.forecast import Forecast, Sampled, Testimony, forecast
from marketplace.selection.gaussian_process import STEEPEST_SLOPE
from marketplace.selection.guarded import GuardedSelector
from marketplace.selection.market import Goal, Market
from marketplace.selection.mixtures import EPSILON
from marketplace.selection.sampled import SampledSelector
from marketplace.selection.selector import Recommendation, Selector
from marketplace.selection.trial import Trial, pilot_trial
from marketplace.study.distances import Distances
from marketplace.study.federation import Federation, remembered
from marketplace.study.plan import Plan
from marketplace.study.regime import regime_of
from marketplace.study.regime.base import LARGEST_SHARE
from marketplace.study.trials import ready

# Shares that differ by less than this in sum are one mixture, rounded to other whole rows.
_SAME_MIXTURE = 0.02
_PLAYERS = 4  # Each costs a training at every size.
_STEP = 4  # the factor between the sizes at which the gain is measured
_SPARE_ROWS = 100  # that a seller needs beyond the buyer's number, to judge by
_PLAYS = "plays"


class Plays(Frozen):
    """What each seller found, for the free samples and then for purchases of these `sizes`."""

    sizes: list[float]
    found: dict[str, Played]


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
    plays = _plays(plan, federation, distances, trials[0], _sizes(market, trials[0], size))
    # A first purchase is held against the own model, and a later one against what is owned.
    columns = slice(2, None) if plan.order.owned.any() else [0, *range(2, len(plays.sizes) + 2)]
    told = {
        name: Testimony(np.array(own.scores)[:, columns], own.kinship)
        for name, own in plays.found.items()
        if own.scores and own.kinship
    }
    link, sampled = get_metric(plan.agreement.metric).link, _sampled(plan, trials[0], assessment)
    foretold = forecast(link, sampled, np.array(plays.sizes), list(told.values()))
    return Rehearsal(trials[0], assessment, foretold, tuple(told))


def _sampled(plan: Plan, trial: Trial, found: Assessment) -> Sampled:
    metric, own, regime = get_metric(plan.agreement.metric), found.own, regime_of(plan.protection)
    return Sampled(
        size=trial.size,
        own=own.value,
        error=own.error,
        gain=metric.link.direction * (found.blend.value - own.value),
        reach=found.gain_reach,
        kinship=found.kinship,
        step=metric.step if metric.link.greater_is_better else max(own.value / 100, EPSILON),
        kept=regime.kept_gain,
        steepest=STEEPEST_SLOPE * regime.plays,
    )


@remembered("assessment", exchanges=1)
def _assess(plan: Plan, federation: Federation, trials: list[Trial]) -> Assessment:
    models = regime_of(plan.protection).try_out(plan, federation, "rehearsal", "Rehearsal", trials)
    if models.diverged[0]:
        raise MarketError("the purchase diverged; try a lower training.lr and another out=")
    request = Assess(agreement=plan.agreement, helped=len(trials) > 1, simulation=models.simulation)
    with federation.step("Verdict"):
        return read_body(plan.buyer, federation.ask_buyer(request, models.all()), Assessment)


def _sizes(market: Market, sample: Trial, size: float) -> list[float]:
    """From a step or two below the purchase to one above, as far as the stock goes."""
    everything = Goal(int(market.stock.sum()), exact=False)
    top = min(_STEP * size, everything.max_sizes(market, sample.mixture[None])[0])
    below = [size / _STEP**n for n in (3, 2, 1) if size / _STEP**n > 2 * sample.size]
    return [*below, size, *[top] * int(top > 1.5 * size)]


@remembered(_PLAYS, exchanges=1)
def _plays(
    plan: Plan, federation: Federation, distances: Distances, sample: Trial, sizes: list[float]
) -> Plays:
    """The models go to the sellers alone, and are not kept."""
    order, buyer = plan.order, plan.parties[plan.buyer]
    regime = regime_of(plan.protection)
    casts = dict(_casts(plan, distances, sample, sizes)) if regime.plays else {}
    if len(casts) < 2:  # One seller's word decides nothing.
        return Plays(sizes=sizes, found={})
    trials = [trial for own in casts.values() for trial in own]
    models = regime.train(plan, federation, _PLAYS, "Full size", trials)
    request, requests = (
        Play(agreement=plan.agreement, rows=2 * buyer.stock, groups=buyer.groups),
        {},
    )
    for seller, numbers in zip(casts, np.arange(len(trials)).reshape(len(casts), -1), strict=True):
        if not any(models.diverged[n] for n in numbers):
            requests[order.sellers[seller]] = Payload.of(request, **models.arrays(numbers.tolist()))
    with federation.step("Sellers play the buyer"):
        replies = federation.dispatcher.ask(requests)
    found = {name: read_body(name, reply, Played) for name, reply in replies.items()}
    low, high = get_metric(plan.agreement.metric).bounds
    for name, own in found.items():
        for scores in own.scores:
            if len(scores) != 1 + len(trials) // len(casts):
                raise refuse(name, "it scores other models than it was sent")
            if not low - 1e-9 <= min(scores) <= max(scores) <= high + 1e-9:
                raise refuse(name, f"it reports a score outside {low:g} to {high:g}")
    with federation.store.transaction():
        federation.store.put(_PLAYS, plays := Plays(sizes=sizes, found=found), exchanges=1)
        federation.store.drop_arrays(_PLAYS)
    return plays


def _casts(
    plan: Plan, distances: Distances, sample: Trial, sizes: list[float]
) -> Iterator[tuple[int, list[Trial]]]:
    """The sellers that are nearest to the buyer, each with the other sellers' trainings.

    Those are of the samples, of what the buyer owns if it owns any, and of that with each size.
    """
    order, needed, cast = plan.order, 2 * plan.parties[plan.buyer].stock + _SPARE_ROWS, 0
    parties = [plan.parties[name] for name in order.sellers]
    most = np.array([own.rehearsal_rows or own.stock for own in parties])
    owned = order.owned
    for player in np.argsort(distances.landscape.singles).tolist():
        others = np.arange(len(most)) != player
        undated = plan.agreement.terms.period is not None and not parties[player].dated
        if cast == _PLAYERS or undated or order.stock[player] + owned[player] < needed:
            continue
        if not (shares := sample.mixture * others).any():
            continue
        shares, seed = shares / shares.sum(), derive(plan.seed, "play", player)
        trials = [replace(sample, mixture=shares, rows=sample.rows * others, seed=seed)]
        for size in [0.0, *sizes] if owned.any() else sizes:
            wanted = (owned + size * sample.mixture) * others
            if not wanted.any():
                wanted = shares
            rows = _filled(wanted, owned.sum() + size, order.min_rows, most)
            steps = plan.samples_per_round(max(rows.sum(), sizes[0]))
            trials.append(Trial(rows / rows.sum(), rows, sample.strategy, steps, seed, "rehearsal"))
        if not plan.protection.secure_sum or all(t.mixture.max() < 1 for t in trials):
            if plan.protection.only_sums and max(t.mixture.max() for t in trials) > LARGEST_SHARE:
                continue
            cast += 1
            yield player, trials


def _filled(wanted: np.ndarray, total: float, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Rows (sellers,) in about these proportions, which come to `total` if the sellers have it."""
    rows, some = np.zeros(len(wanted)), wanted > 0
    for _ in wanted:
        if (open_ := some & (rows < most)).any():
            rows = np.minimum(
                rows + (total - rows.sum()) * wanted * open_ / wanted[open_].sum(), most
            )
    return np.where(some, np.maximum(rows.round(), least), 0).astype(np.int64)
