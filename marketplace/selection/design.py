"""Which mixtures to consider, and which of them to spend trials on."""

import numpy as np

from marketplace.selection.ascent import least_distance
from marketplace.selection.market import Goal, Market, Trial
from marketplace.selection.mixtures import project


def rehearsal(market: Market, mixture: np.ndarray, budget: float, strategy: str) -> Trial:
    """A purchase in miniature: the same weights, on as many of its rows as the pilots hold."""
    floor = max(market.min_rows[mixture > 0.02].sum(), market.min_rows.max())
    rows = market.purchase(mixture, int(min(max(budget + 1e-6, floor), market.stock.sum())))
    return Trial(rows / rows.sum(), np.minimum(rows, market.pilot), strategy)


def distinct(market: Market, goal: Goal, mixtures: list[np.ndarray]) -> np.ndarray:
    """The mixtures, fitted to the goal, in their order and without repeats."""
    fitted = np.array([goal.fit(market, mixture / mixture.sum()) for mixture in mixtures])
    return fitted[np.sort(np.unique(fitted.round(4), axis=0, return_index=True)[1])]


def nearby(centre: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Variations of a mixture, small and large. Some drop a seller; some bring one back."""
    variations = []
    for strength in np.geomspace(0.1, 0.7, count):
        revived = rng.random(len(centre)) < 0.2
        shares = centre + revived * strength * 0.5 / len(centre)
        shares = shares * np.exp(strength * rng.standard_normal(len(centre)))
        shares[(rng.random(len(centre)) < 0.3 * strength) & (shares < shares.max())] = 0
        variations.append(shares)
    return variations


def candidates(market: Market, goal: Goal, rng: np.random.Generator) -> np.ndarray:
    """A pool of mixtures. The even split is first, then those that the distance favours."""
    even, sellers = goal.fit(market, market.even), len(market.stock)
    closest = least_distance(market.landscape, goal.caps(market))[-1]
    pool = [even, closest, (even + closest) / 2]
    rankings = [-closest, market.landscape.at(even).gradient]
    if market.prices is not None and not goal.exact:
        rankings.append(market.prices)
    for ranking in rankings:  # even splits among the best few
        order = np.argsort(np.argsort(ranking, kind="stable"))
        pool += [1.0 * (order < few) for few in np.unique(np.geomspace(1, sellers, 10).round())]
    pool += nearby(closest, 25, rng) + nearby(even, 25, rng)
    pool += list(rng.dirichlet(np.full(sellers, min(1.0, 10 / sellers)), 40))
    if not goal.exact:  # a share of a small stock would hold the whole purchase down
        pool += [project(p / p.sum(), market.stock / market.stock.max()) for p in pool]
    return distinct(market, goal, pool)


def typical_size(market: Market, goal: Goal) -> float:
    """The size of a sensible purchase, which one small or dear seller does not hold down."""
    mixtures = [market.even, market.stock / market.stock.sum()]
    if market.prices is not None:
        mixtures.append(market.stock * (market.prices <= np.median(market.prices)))
    return float(goal.sizes(market, distinct(market, goal, mixtures)).max())


def spread_out(market: Market, pool: np.ndarray, count: int) -> np.ndarray:
    """The pool's first three, then mixtures far from one another among those near the buyer."""
    distances = market.landscape.values(pool)
    near = distances <= max(np.quantile(distances, 0.6), distances[0])
    places = np.sqrt(pool)
    picked = list(range(min(3, len(pool), count)))
    while len(picked) < count:
        gaps = np.linalg.norm(places[:, None] - places[picked], axis=2).min(axis=1)
        # Every fourth may be anywhere, so that a misleading distance is found out.
        picked.append(int((gaps if len(picked) % 4 == 3 else gaps * near).argmax()))
    return pool[picked]


def most_promising(mean: np.ndarray, covariance: np.ndarray, noise: float, count: int) -> list[int]:
    """A batch by upper confidence bound. Each pick lowers the doubt about its neighbours."""
    picked, covariance = [], covariance.copy()
    for _ in range(count):
        best = int((mean + 1.5 * np.sqrt(np.maximum(np.diag(covariance), 0))).argmax())
        picked.append(best)
        column = covariance[:, best].copy()
        covariance -= np.outer(column, column) / (column[best] + noise**2)
    return picked
