"""The buyer gets the schema unpaid, so it takes no figures from a seller that lends a sample."""

import math
from collections.abc import Collection
from statistics import median_low

from marketplace.federation.profile import Moments, Profile, Sketch

# A few rows may lack a column's larger values, on which a network with their scale would explode.
# So where the sellers' values lie this many times as far out, their order of magnitude is used.
_FURTHER = 3.0


def without_figures(profiles: dict[str, Profile], sellers: Collection[str]) -> dict[str, Profile]:
    """These `sellers` keep only their names, and what the buyer's rows fail to show.

    The buyer comes first.
    """
    buyer, *others = ([*own.moments, own.target] for own in profiles.values())
    needed = [
        _is_too_narrow(own, list(theirs)) for own, *theirs in zip(buyer, *others, strict=True)
    ]

    def discreet(own: Profile) -> Profile:
        pairs = zip([*own.moments, own.target], needed, strict=True)
        *moments, target = (_rough(each) if wanted else Moments() for each, wanted in pairs)
        far = own.target_sketch
        found = {
            "moments": moments,
            "sketches": [Sketch()] * len(own.sketches),
            "target": target,
            "target_sketch": far and Sketch(rows=far.rows, known=far.rows, tame=far.tame),
        }
        return own.model_copy(update=found)

    return {name: discreet(own) if name in sellers else own for name, own in profiles.items()}


def _is_too_narrow(buyer: Moments, sellers: list[Moments]) -> bool:
    squares = [own.variance + (own.mean - buyer.mean) ** 2 for own in sellers if own.count]
    return not buyer.variance or median_low(squares or [0]) > _FURTHER**2 * buyer.variance


def _rough(own: Moments) -> Moments:
    """The deviation as a power of two, and the mean as a multiple of that."""
    if not own.variance:
        return Moments()
    step = 2.0 ** round(math.log2(own.variance) / 2)
    return Moments(count=own.count, mean=step * round(own.mean / step), variance=step**2)
