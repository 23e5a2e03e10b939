"""Sellers play the buyer, each with models that the others have trained at full size.

Those models never reach the buyer, and are not kept.
"""

from dataclasses import replace
from itertools import chain, islice

import numpy as np

from marketplace.federation.messages import Play, Played
from marketplace.records import Frozen
from marketplace.seeds import derive
from marketplace.selection.market import Goal, Market
from marketplace.selection.trial import Trial
from marketplace.study.distances import Distances
from marketplace.study.federation import Federation
from marketplace.study.plan import Plan
from marketplace.study.regime import regime_of
from marketplace.study.regime.base import LARGEST_SHARE

_PLAYERS = 4  # Each costs a training at every size.
_STEP = 4  # the factor between the sizes at which the gain is measured
_SPARE_ROWS = 100  # that a seller needs beyond the buyer's number, to judge by
_PLAYS = "plays"


class Plays(Frozen):
    """What each seller found of the samples, of any owned rows, and of these `sizes`."""

    sizes: list[float]
    found: dict[str, Played]


def plays(
    plan: Plan, federation: Federation, distances: Distances, sample: Trial, size: int
) -> Plays:
    """`sample` is the rehearsal of a purchase of this `size`."""
    if not (store := federation.store).has(_PLAYS):
        sizes = _sizes(distances.market, sample, size)
        nearest = np.argsort(distances.landscape.singles).tolist()
        every = ((plan.order.sellers[n], _cast(plan, distances, n, sample, sizes)) for n in nearest)
        casts = dict(islice((own for own in every if own[1]), _PLAYERS))
        buyer, regime, found = plan.parties[plan.buyer], regime_of(plan.protection), {}
        if len(casts) > 1:  # One word decides nothing.
            request = Play(agreement=plan.agreement, rows=2 * buyer.stock, groups=buyer.groups)
            found = regime.play(plan, federation, _PLAYS, request, casts)
        with store.transaction():
            asked = bool(found) and regime.real_plays
            store.put(_PLAYS, Plays(sizes=sizes, found=found), exchanges=int(asked))
            store.drop_arrays(_PLAYS)
    return store.require(_PLAYS, Plays)


def _sizes(market: Market, sample: Trial, size: float) -> list[float]:
    """From a few steps below the purchase to one above, as far as the stock goes."""
    everything = Goal(int(market.stock.sum()), exact=False)
    top = min(_STEP * size, everything.max_sizes(market, sample.mixture[None])[0])
    below = [size / _STEP**n for n in (3, 2, 1) if size / _STEP**n > 2 * sample.size]
    return [*below, size, *[top] * int(top > 1.5 * size)]


def _cast(
    plan: Plan, distances: Distances, player: int, sample: Trial, sizes: list[float]
) -> list[Trial]:
    """The other sellers' trainings for this one, or none if it cannot play.

    They are of the samples, of what the buyer owns if it owns any, and of that with each size.
    """
    order, name, owned = plan.order, plan.order.sellers[player], plan.order.owned
    undated = plan.agreement.terms.period is not None and not plan.parties[name].dated
    needed = 2 * plan.parties[plan.buyer].stock + _SPARE_ROWS
    # A model of its own rows, from a twin, would flatter the purchase.
    twins = [own.parties for own in distances.findings if own.code == "twins"]
    others = ~np.isin(order.sellers, [name, *chain(*(own for own in twins if name in own))])
    mixture = _shares(plan, sample.mixture * others, others)
    if undated or order.stock[player] + owned[player] < needed or mixture is None:
        return []
    seed, parties = derive(plan.seed, "play", player), [plan.parties[n] for n in order.sellers]
    most = np.array([own.rehearsal_rows or own.stock for own in parties])
    rows = np.where(sample.rows > 0, sample.rows, order.pilots) * (mixture > 0)
    trials = [replace(sample, mixture=mixture, rows=rows, seed=seed)]
    for size in [0.0, *sizes] if owned.any() else sizes:
        wanted = _shares(plan, (owned + size * sample.mixture) * others, others)
        total = owned.sum() + size
        rows = _filled(mixture if wanted is None else wanted, total, order.min_rows, most)
        steps = plan.samples_per_round(max(rows.sum(), sizes[0]))
        trials.append(Trial(rows / rows.sum(), rows, sample.strategy, steps, seed, "rehearsal"))
    lopsided = max(trial.mixture.max() for trial in trials) > LARGEST_SHARE + 0.01
    return [] if plan.protection.only_sums and lopsided else trials


def _shares(plan: Plan, weights: np.ndarray, others: np.ndarray) -> np.ndarray | None:
    """Under a secure sum, nobody trains alone before a sale."""
    if not weights.any():
        return None
    shares, rest = weights / weights.sum(), others & (weights == 0)
    if not plan.protection.secure_sum or shares.max() < 1:
        return shares
    return LARGEST_SHARE * shares + (1 - LARGEST_SHARE) * rest / rest.sum() if rest.any() else None


def _filled(shares: np.ndarray, total: float, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Rows (sellers,) in about these shares, which come to `total` if the sellers have as many."""
    rows = np.zeros(len(shares))
    for _ in shares:
        if (unfilled := shares * (rows < most)).any():
            rows = np.minimum(rows + (total - rows.sum()) * unfilled / unfilled.sum(), most)
    return np.where(shares > 0, np.maximum(rows.round(), least), 0).astype(np.int64)
