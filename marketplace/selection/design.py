"""Builds the pool of candidate mixtures that the guarded selector chooses among."""

import numpy as np

from marketplace.selection.ascent import least_distance
from marketplace.selection.market import Goal, Market
from marketplace.selection.mixtures import EPSILON, project
from marketplace.split import numbered

# The numbers of candidates of each kind. More would cover the simplex better, but each one costs
# a transport problem.
_SUBSET_SIZES, _VARIATIONS, _RANDOM_MIXTURES, _PRICE_LIMITS = 10, 25, 40, 5
# The Dirichlet's total concentration is at most this. In a large market a random mixture then
# rests on a few sellers, where a uniform draw would spread over nearly all of them.
_MAX_CONCENTRATION = 10
_MUCH_NEARER = 0.9  # A seller with a class that the others lack lowers the distance by more.
_SAME_DECIMALS = 4  # Mixtures that agree this far differ by about one row in 10,000.

# A variation's strength is the standard deviation of the log of each share. This range runs from
# a change of about 10% to one of about a factor of two.
_STRENGTHS = (0.1, 0.7)
# Multiplying cannot move a share to or from zero, so sellers are also added and dropped. Higher
# values would try more sets of sellers, and leave fewer variations close to their centre.
_ADD_CHANCE, _ADD_SHARE = 0.2, 0.5  # The share is in units of the strength times an even share.
_DROP_CHANCE = 0.3  # This is multiplied by the strength.


def candidates(market: Market, goal: Goal, rng: np.random.Generator) -> np.ndarray:
    """Return the first pool of mixtures, of shape (n, sellers).

    It starts with the even split, the mixture of least distance, and their midpoint. Then come even
    splits among the best few sellers, variations of the first two mixtures, and random mixtures.
    """
    even, sellers = goal.nearest_allowed(market, market.even), len(market.stock)
    closest = least_distance(market.landscape, goal.caps(market))[-1]
    pool = [even, closest, (even + closest) / 2]
    criteria = [-closest, market.landscape.at(even).gradient]  # In each, lower is better.
    if market.prices is not None and not goal.exact:
        criteria.append(market.prices)
    subset_sizes = np.unique(np.geomspace(1, sellers, _SUBSET_SIZES).round())
    for criterion in criteria:
        ranks = np.argsort(np.argsort(criterion, kind="stable"))
        pool += [1.0 * (ranks < size) for size in subset_sizes]
    pool += nearby(closest, _VARIATIONS, rng) + nearby(even, _VARIATIONS, rng)
    concentration = np.full(sellers, min(1.0, _MAX_CONCENTRATION / sellers))
    pool += list(rng.dirichlet(concentration, _RANDOM_MIXTURES))
    pool += cheaper(market, goal, even) + cheaper(market, goal, closest)
    if not goal.exact:  # A large share of a small stock would hold the whole purchase down.
        pool += [project(p / p.sum(), market.stock / market.stock.max()) for p in pool]
    return distinct(market, goal, pool)


def nearby(centre: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return `count` random variations of a mixture, from the weakest to the strongest.

    Each has shape (sellers,) and is not normalised. Some drop a seller, and some bring one back.
    """
    variations, sellers = [], len(centre)
    for strength in np.geomspace(*_STRENGTHS, count):
        added = rng.random(sellers) < _ADD_CHANCE
        shares = centre + added * strength * _ADD_SHARE / sellers
        shares = shares * np.exp(strength * rng.standard_normal(sellers))
        shares[(rng.random(sellers) < _DROP_CHANCE * strength) & (shares < shares.max())] = 0
        variations.append(shares)
    return variations


def cheaper(market: Market, goal: Goal, mixture: np.ndarray) -> list[np.ndarray]:
    """Return the mixture (sellers,) without its dearer sellers, at a few limits on the price.

    Where the cheaper sellers' stock runs out, the next in price fill the order. The cheapest result
    comes first. With equal prices there is none, nor with a target, which is already met at the
    least cost.
    """
    if not market.prices_differ or goal.target is not None:
        return []
    ranks = numbered(np.asarray(market.prices))
    results = []
    for limit in np.unique(np.geomspace(1, ranks.max(), _PRICE_LIMITS).round()):
        kept = (mixture + EPSILON) * (ranks < limit)
        # The projection gives nothing to a seller while one that lies 1 above it still has stock.
        results.append(project(kept / kept.sum() - ranks * (ranks >= limit), goal.caps(market)))
    return results


def distinct(market: Market, goal: Goal, mixtures: list[np.ndarray]) -> np.ndarray:
    """Normalise the mixtures, make them meet the goal's limits, and remove repeats.

    The result keeps their order, and has shape (n, sellers).
    """
    allowed = np.array([goal.nearest_allowed(market, p / p.sum()) for p in mixtures])
    return allowed[np.sort(np.unique(allowed.round(_SAME_DECIMALS), axis=0, return_index=True)[1])]


def typical_size(market: Market, goal: Goal) -> float:
    """Return the size of a sensible purchase, before any trial has shown which mixture is good.

    It is the largest size of the even split, of shares in proportion to stock, and of the cheaper
    half of the sellers. One small or dear seller therefore cannot hold it down.
    """
    mixtures = [market.even, market.stock / market.stock.sum()]
    if market.prices is not None:
        mixtures.append(market.stock * (market.prices <= np.median(market.prices)))
    return float(goal.max_sizes(market, distinct(market, goal, mixtures)).max())


def few_sellers(market: Market, size: float, most: int) -> np.ndarray:
    """Return the sellers (sellers,) of an even split, where each further one adds noise.

    They are taken one by one, by the distance of their even split. More than `most` are taken only
    to supply `size` rows, or while each brings the split much nearer.
    """
    chosen, distance = np.zeros(len(market.stock)), np.inf
    while not chosen.all():
        rest = np.flatnonzero(chosen == 0)
        wider = chosen + np.eye(len(chosen))[rest]
        distances = market.landscape.values(wider / (chosen.sum() + 1))
        enough = chosen.sum() >= most and market.stock @ chosen >= size
        if enough and distances.min() > _MUCH_NEARER * distance:
            break
        chosen, distance = wider[distances.argmin()], distances.min()
    return chosen
