"""How one (epsilon, delta) is shared among all that a seller sends under `privacy.epsilon`.

Gaussian mechanisms whose shares of 1 / multiplier^2 add up to 1 are one Gaussian mechanism, even if
each question depends on the earlier answers (Dong, Roth and Su, 2022).
"""

from dp_accounting.gaussian_mechanism import get_epsilon_gaussian

from marketplace.config.settings import Guarantee
from marketplace.privacy.mechanisms import gaussian_sigma

STATISTICS_SHARE = 0.25  # The rounds of formal training share the rest equally.


def round_share(rounds: int) -> float:
    return (1 - STATISTICS_SHARE) / rounds


def noise_for(guarantee: Guarantee, share: float, sensitivity: float) -> float:
    """The standard deviation that makes a query cost this share."""
    return gaussian_sigma(guarantee.epsilon, guarantee.delta, share, sensitivity)


def quote_epsilon(guarantee: Guarantee) -> float:
    """What the statistics alone cost, at the same delta."""
    multiplier = noise_for(guarantee, STATISTICS_SHARE, 1)
    return min(float(get_epsilon_gaussian(multiplier, guarantee.delta)), guarantee.epsilon)
