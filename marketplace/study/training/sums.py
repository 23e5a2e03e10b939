"""How the sellers' answers are added up: in the open, or under masks that hide all but the sum."""

from collections.abc import Collection, Mapping

import numpy as np

from marketplace.federation.messages import Masking, Payload, Term
from marketplace.federation.replies import read_array, read_words
from marketplace.privacy.secure_sum import total, word_type
from strategies import MarketStrategy
from strategies.masked import Masked


class OpenSum:
    """The platform sees each seller's answer."""

    def keys(self, seller: str, sellers: Collection[str]) -> dict[str, str]:
        """The public keys of the seller's partners among `sellers`."""
        return {}

    def strategy(self, rule: MarketStrategy) -> MarketStrategy:
        return rule

    def masking(
        self, seller: str, sellers: Collection[str], nonce: str, done: int
    ) -> Masking | None:
        """What a request for one array asks of the seller."""
        return None

    def total(
        self, replies: Mapping[str, Payload], name: str, shape: tuple[int, ...]
    ) -> np.ndarray:
        return np.sum([read_array(*own, name, shape) for own in replies.items()], axis=0)


class SecureSum(OpenSum):
    def __init__(self, keys: Mapping[str, str]) -> None:
        self._keys = keys

    def keys(self, seller: str, sellers: Collection[str]) -> dict[str, str]:
        return {name: self._keys[name] for name in sellers if name != seller}

    def strategy(self, rule: MarketStrategy) -> MarketStrategy:
        return Masked(rule, self._keys)

    def masking(self, seller: str, sellers: Collection[str], nonce: str, done: int) -> Masking:
        keys = self.keys(seller, sellers)
        term = Term(slot=0, partners=list(keys))
        return Masking(nonce=nonce, round=done, keys=keys, terms=[term])

    def total(
        self, replies: Mapping[str, Payload], name: str, shape: tuple[int, ...]
    ) -> np.ndarray:
        size = 1, int(np.prod(shape))
        words = [read_words(*own, word_type(wide=True), size) for own in replies.items()]
        return total(words, wide=True).reshape(shape)
