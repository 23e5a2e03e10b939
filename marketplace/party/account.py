"""A study's account of its one epsilon, kept in the ledger.

The account has two pots, for the statistics and for training. An answer draws its share from one,
and is stored with it in one transaction, so that the same question is never paid for twice.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field
from safetensors.numpy import load, save

from marketplace.config.settings import Guarantee
from marketplace.errors import broken
from marketplace.federation.messages import Arrays
from marketplace.party.ledger import Ledger
from marketplace.party.policy import Policy
from marketplace.privacy.guarantee import STATISTICS_SHARE, noise_for, quote_epsilon
from marketplace.privacy.mechanisms import perturb
from marketplace.records import Frozen

Pot = Literal["statistics", "training"]
_POTS = {"statistics": STATISTICS_SHARE, "training": 1 - STATISTICS_SHARE}


class Balance(Frozen):
    format: Literal[1] = 1
    guarantee: Guarantee
    drawn: dict[Pot, float] = Field(default_factory=dict)  # shares of the whole
    charged: float = 0.0  # the epsilon that the ledger's total holds for this study


def balance_of(ledger: Ledger, study: str) -> Balance | None:
    """None unless the study runs under `privacy.epsilon`."""
    content = ledger.recall(f"account/{study}")
    return None if content is None else Balance.model_validate_json(content)


@dataclass(frozen=True)
class Account:
    ledger: Ledger
    policy: Policy
    study: str
    guarantee: Guarantee

    def open(self, trains: bool) -> None:
        """Refuse now a study that the owner's limits would not let finish."""
        with self.ledger.transaction():
            balance = self._balance()
            self.ledger.check_limits(*self._due(balance, trains), self.policy)
            self._keep(balance)

    def answer(
        self, key: str, pot: Pot, share: float, sensitivity: float, exact: Callable[[], Arrays]
    ) -> Arrays:
        """`exact` with noise. `key` stands for the question and the data."""

        def make() -> bytes:
            balance = self._balance()
            drawn = balance.drawn.get(pot, 0) + share
            if drawn > _POTS[pot] and not math.isclose(drawn, _POTS[pot], rel_tol=1e-12):
                raise broken("max_epsilon", f"this study has spent its epsilon for {pot}")
            epsilon, delta = self._due(balance, pot == "training")
            if epsilon or delta:
                self.ledger.charge(self.study, epsilon, delta, self.policy)
            now = {"drawn": balance.drawn | {pot: drawn}, "charged": balance.charged + epsilon}
            self._keep(balance.model_copy(update=now))
            sigma = noise_for(self.guarantee, share, sensitivity)
            return save({name: perturb(array, sigma) for name, array in exact().items()})

        return load(self.ledger.once(f"answer/{self.study}/{key}", make))

    def _due(self, balance: Balance, trains: bool) -> tuple[float, float]:
        """The first round of training pays for all of them."""
        total = self.guarantee.epsilon if trains else quote_epsilon(self.guarantee)
        due = 0 if math.isclose(total, balance.charged) else max(total - balance.charged, 0)
        return due, 0 if balance.drawn else self.guarantee.delta

    def _balance(self) -> Balance:
        balance = balance_of(self.ledger, self.study) or Balance(guarantee=self.guarantee)
        if balance.guarantee != self.guarantee:
            raise broken("max_epsilon", "this study began under another epsilon or delta")
        return balance

    def _keep(self, balance: Balance) -> None:
        self.ledger.keep(f"account/{self.study}", balance.model_dump_json().encode())
