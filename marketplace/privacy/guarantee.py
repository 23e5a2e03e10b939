"""Guarantees as amounts that add up.

A Gaussian mechanism's *precision* is (sensitivity / sigma)^2. Mechanisms whose precisions add up to
p are one Gaussian mechanism of precision p, even if each question and its noise depend on the
earlier answers (Dong, Roth and Su, 2022; Smith and Thakurta, 2022). So accounts are kept in it.
"""

import math
from functools import cache

from marketplace.config.settings import USUAL_DELTA, Guarantee

# The share of delta that is set aside for showing a name which only one person has.
NAMING_SHARE = 0.01
_LARGEST = 1_000  # An epsilon beyond this limits nothing.


@cache
def precision_of(epsilon: float, delta: float = USUAL_DELTA) -> float:
    from dp_accounting.gaussian_mechanism import get_sigma_gaussian  # It is slow to load.

    if not 0 < epsilon <= _LARGEST:
        return math.inf if epsilon else 0.0
    return float(get_sigma_gaussian(epsilon, (1 - NAMING_SHARE) * delta) ** -2)


def epsilon_of(precision: float, delta: float = USUAL_DELTA) -> float:
    """The inverse of `precision_of`, to six digits."""
    if not precision:
        return 0.0
    from dp_accounting.gaussian_mechanism import get_epsilon_gaussian

    return float(f"{get_epsilon_gaussian(precision**-0.5, (1 - NAMING_SHARE) * delta):.6g}")


def budget_of(guarantee: Guarantee) -> float:
    """The precision that a whole study may have."""
    return precision_of(guarantee.epsilon, guarantee.delta)


def noise_share(sellers: int) -> float:
    """The part of the variance that each adds, where so many share the noise of one sum.

    Any one of them may take its own part out again, and the whole variance is still there.
    """
    return 1 / max(sellers - 1, 1)
