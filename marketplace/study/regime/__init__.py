"""The platform's side of privacy. No other part of a study asks whether there is an epsilon."""

from marketplace.config.settings import Protection
from marketplace.privacy.releases import get_release
from marketplace.study.regime.base import Regime
from marketplace.study.regime.exact import Exact, NoisyRelease
from marketplace.study.regime.private import Private

__all__ = ["Regime", "regime_of"]


def regime_of(protection: Protection) -> Regime:
    if protection.guarantee is not None:
        return Private(protection)
    return (NoisyRelease if get_release(protection.release).private else Exact)(protection)
