"""How the sellers' answers are added up: in the open, or under masks that hide all but the sum."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from marketplace.federation.messages import Masking, Payload, Term
from marketplace.federation.replies import read_array, read_words
from marketplace.privacy.guarantee import noise_share
from marketplace.privacy.secure_sum import total, word_type
from marketplace.schema import fold
from marketplace.selection.trial import Trial
from marketplace.study.plan import Plan
from strategies import MarketStrategy
from strategies.masked import Masked


class OpenSum:
    """The platform sees each seller's answer."""

    def keys(self, seller: str, sellers: Collection[str]) -> dict[str, str]:
        """The lasting keys of the seller's partners among `sellers`."""
        return {}

    def strategy(self, rule: MarketStrategy) -> MarketStrategy:
        return rule

    def masking(self, terms: list[Term], nonce: str, done: int) -> Masking | None:
        """What a request for these terms asks of a seller."""
        return None

    def shares_noise(self, sellers: Collection[str]) -> bool:
        return False

    def variance(self, sellers: Collection[str]) -> float:
        """That of the noise in these sellers' sum, where one alone would add 1."""
        return len(sellers) * (noise_share(len(sellers)) if self.shares_noise(sellers) else 1)

    def parts(self, replies: Mapping[str, Payload], size: int) -> np.ndarray:
        """The arrays `sum` (parts, size), as far as they can be told apart."""
        return np.stack([read_array(*own, "sum", (size,)) for own in replies.items()])


class SecureSum(OpenSum):
    def __init__(self, plan: Plan) -> None:
        self._parties = plan.parties

    def keys(self, seller: str, sellers: Collection[str]) -> dict[str, str]:
        return {name: self._parties[name].sum_key or "" for name in sellers if name != seller}

    def strategy(self, rule: MarketStrategy) -> MarketStrategy:
        return Masked(rule, self.masking)

    def masking(self, terms: list[Term], nonce: str, done: int) -> Masking:
        partners = {name: self._parties[name] for term in terms for name in term.partners}
        return Masking(
            nonce=nonce,
            round=done,
            terms=terms,
            keys={name: own.sum_key or "" for name, own in partners.items()},
            study_keys={name: own.study_key or "" for name, own in partners.items()},
        )

    def shares_noise(self, sellers: Collection[str]) -> bool:
        """Only if each names all the others. Two would each have to add all of it anyway."""
        return len(sellers) > 2 and all(
            set(map(fold, sellers)) <= set(map(fold, [name, *self._parties[name].shares_with]))
            for name in sellers
        )

    def parts(self, replies: Mapping[str, Payload], size: int) -> np.ndarray:
        words = [read_words(*own, word_type(wide=True), (size,)) for own in replies.items()]
        return total(words, wide=True)[None]


def sums_for(plan: Plan, trials: Sequence[Trial] = ()) -> OpenSum:
    """A training on one seller's rows is no sum, and is not asked for as one."""
    several = all(np.count_nonzero(trial.rows) > 1 for trial in trials)
    return SecureSum(plan) if plan.protection.secure_sum and several else OpenSum()
