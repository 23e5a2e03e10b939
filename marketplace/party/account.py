"""A study's account of its guarantee. It says whom an answer reads, and charges them.

An answer is stored with its charge in one transaction, so the same question is never paid twice.
Nobody pays more than the study's budget for it, nor more than the policy's limit for all studies.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from safetensors.numpy import load, save

from marketplace.config.settings import Guarantee
from marketplace.errors import broken
from marketplace.party.holdings import Holdings, sold_out
from marketplace.party.ledger import Ledger
from marketplace.party.policy import Policy
from marketplace.party.register import Register
from marketplace.privacy.guarantee import NAMING_SHARE, budget_of, epsilon_of
from marketplace.privacy.mechanisms import Lot, Noise
from marketplace.records import Frozen

Make = Callable[[Lot, Noise], bytes]

# A person is for sale with this share of a study's budget left, and then counts by its root. The
# second holds once the study has begun, so that its own quote takes nobody off the market.
_FOR_SALE, _STILL_FOR_SALE = 0.7, 0.5
# A quote's noise is this small beside the people whom it reads, so a large seller's people pay next
# to nothing. It takes at most these shares of what they have left, and of the study's budget.
_SIGNAL, _OF_LEFT, _OF_BUDGET = 2_000, 0.05, 0.15
_REPLANNED = 3  # times that one study may ask for a quote's answers
_USED_UP = 0.02  # the share of the limit that is not worth offering


class Balance(Frozen):
    format: Literal[2] = 2
    guarantee: Guarantee
    summaries: float = 0.0  # the precision of the quote's answers
    rows: int = 0  # that were bought
    drawn: float = 0.0  # the share of the training's budget
    prepaid: float = 0.0  # the training's precision, if the whole file has paid for it


def balance_of(ledger: Ledger, study: str) -> Balance | None:
    """None unless the study runs under a guarantee."""
    content = ledger.recall(f"account/{study}")
    return None if content is None else Balance.model_validate_json(content)


def people_bought(ledger: Ledger, study: str) -> np.ndarray:
    lots = (load(own)["people"] for own in _of_study(ledger, "lot", study))
    return np.concatenate([np.empty(0, np.int64), *lots])


def _of_study(ledger: Ledger, kind: str, study: str) -> list[bytes]:
    """What is kept for its first purchase, and for each top-up."""
    first = ledger.recall(f"{kind}/{study}")
    return [*filter(None, [first]), *ledger.recall_all(f"{kind}/{study}/").values()]


def largest_epsilon(register: Register, policy: Policy) -> float:
    """The one at which a tenth or more of those who have anything left are for sale."""
    left = register.left()
    left = left[left >= _USED_UP * register.limit]
    if not register.limit or len(left) * register.rows_each < policy.min_rows:
        return 0.0
    if (level := np.quantile(left, 0.9, method="lower")) >= (1 - _OF_BUDGET) * register.limit:
        return policy.max_epsilon
    step = 10.0 ** math.floor(math.log10(epsilon := epsilon_of(level)) - 1)
    return float(f"{epsilon // step * step:.2g}")


def for_sale(left: np.ndarray, budget: float, share: float = _FOR_SALE) -> int:
    """How many of the people with so much left a study of this budget can buy."""
    return int(np.count_nonzero(left >= share * budget))


def rows_for_sale(register: Register, budget: float) -> int:
    return int(for_sale(register.left(), budget) * register.rows_each + 1e-6)


@dataclass(frozen=True)
class Account:
    register: Register
    holdings: Holdings
    ledger: Ledger
    policy: Policy
    study: str
    guarantee: Guarantee

    def open(self) -> int:
        """The rows that this study can buy. It refuses one that the owner's limits rule out."""
        self.policy.check_guarantee(self.guarantee)
        balance = self._balance()
        share = 0 if balance.prepaid else _STILL_FOR_SALE if balance.summaries else _FOR_SALE
        people = for_sale(self._left_to_buy(), budget_of(self.guarantee), share)
        stock = int(people * self.register.rows_each + 1e-6) + self._rows_bought()
        if stock < self.policy.min_rows:
            raise self._used_up()
        self._keep(balance)
        return stock

    def release(self, key: str, share: float, most: int, make: Make) -> bytes:
        """An answer that takes this share of a guarantee of its own, as under `release=dp`."""
        people, budget = self.register.people, budget_of(self.guarantee)

        def answer() -> bytes:
            self.policy.check_guarantee(self.guarantee)
            paid = min(self.ledger.charged(self.study), (1 - share) * budget)
            able = people[self.register.left() >= (budget - paid) * (1 - 1e-9)]
            if len(able) < min(self.policy.min_rows, len(people)):
                raise self._used_up()
            return self._paid(able[:most], share * budget, share, make)

        return self.ledger.once(key, answer)

    def summary(self, key: str, share: float, most: int, make: Make) -> bytes:
        """An answer that takes this share of a quote. Any study may have it again for nothing."""
        people, budget = self.register.people, budget_of(self.guarantee)

        def answer() -> bytes:
            self.policy.check_guarantee(self.guarantee)
            left, balance = self.register.left(), self._balance()
            if not len(able := np.flatnonzero(left >= _STILL_FOR_SALE * budget)[:most]):
                raise self._used_up()
            limits = (_SIGNAL / len(able)) ** 2, _OF_LEFT * left[able].min(), _OF_BUDGET * budget
            cost = share * min(limits)
            total = balance.summaries + cost
            if balance.rows or balance.prepaid or total > _REPLANNED * _OF_BUDGET * budget:
                raise broken("max_epsilon", "this study has spent its epsilon for a quote")
            self._keep(balance.model_copy(update={"summaries": total}))
            return self._paid(people[able], cost, share, make)

        return self.ledger.once(key, answer)

    def step(self, key: str, share: float, rows: int, make: Make, top_up: int = 0) -> bytes:
        """An answer that takes this share of the training. The first one pays for all.

        A top-up is a training of other people, which has a balance of its own.
        """
        name = f"{self.study}/{top_up}" if top_up else self.study
        self.register.people  # noqa: B018  It enrols them, which a refusal must not undo.

        def answer() -> bytes:
            balance = self._balance()
            if top_up:
                quoted = Balance(guarantee=self.guarantee, summaries=balance.summaries)
                balance = balance_of(self.ledger, name) or quoted
            if (drawn := balance.drawn + share) > 1 + 1e-9:
                raise broken("max_epsilon", "this study has spent its epsilon for training")
            if balance.rows not in (0, rows):
                raise broken("max_epsilon", f"this study has bought {balance.rows} rows")
            bought = load(self.ledger.once(f"lot/{name}", lambda: self._buy(balance, rows)))
            self._keep(balance.model_copy(update={"drawn": drawn, "rows": rows}), name)
            lot = self.register.lot(bought["people"], bought["weights"])
            return make(lot, Noise(share * budget_of(self.guarantee)))

        return self.ledger.once(f"answer/{self.study}/{key}", answer)

    def _buy(self, balance: Balance, rows: int) -> bytes:
        """Of those who can pay most, it takes the ones with least left, and so spares the fresh."""
        self.policy.check_guarantee(self.guarantee)
        register, budget = self.register, budget_of(self.guarantee)
        count, left = math.ceil(rows / register.rows_each - 1e-6), self._left_to_buy()
        if balance.prepaid:
            people = register.people[:count]
            costs = np.full(len(people), balance.prepaid)
        else:
            costs = np.minimum(left, budget - balance.summaries)
            chosen = np.lexsort((left, -costs))[:count]
            if len(chosen) < count or left[chosen].min() < _STILL_FOR_SALE * budget:
                raise self._used_up()
            people, costs = register.people[chosen], costs[chosen]
            register.charge(self.study, people, costs)
        return save({"people": people, "weights": np.sqrt(costs / budget)})

    def _left_to_buy(self) -> np.ndarray:
        """As `Register.left`, but -1 for the people whom this buyer has bought already."""
        register, taken = self.register, self.holdings.taken(self.study)
        bought = people_bought(self.ledger, self.study)
        gone = register.have(taken) | np.isin(register.people, bought)
        return np.where(gone, -1, register.left())

    def _rows_bought(self) -> int:
        stored = _of_study(self.ledger, "account", self.study)
        return sum(Balance.model_validate_json(own).rows for own in stored)

    def _paid(self, people: np.ndarray, cost: float, share: float, make: Make) -> bytes:
        failure = share * NAMING_SHARE * self.guarantee.delta
        self.register.charge(self.study, people, np.full(len(people), cost), failure)
        return make(self.register.lot(people, np.ones(len(people))), Noise(cost, failure))

    def _used_up(self) -> Exception:
        holdings = self.holdings
        if holdings.paid(holdings.buyer(self.study)) > holdings.size - self.policy.min_rows:
            return sold_out()
        return broken(
            "max_epsilon",
            f"too few of its rows have epsilon {self.guarantee.epsilon:g} left of "
            f"{self.policy.max_epsilon:g}",
        )

    def _balance(self) -> Balance:
        balance = balance_of(self.ledger, self.study)
        if balance is None or not (balance.summaries or balance.drawn):
            return Balance(guarantee=self.guarantee)
        if balance.guarantee != self.guarantee:
            raise broken("max_epsilon", "this study began under another epsilon or delta")
        return balance

    def _keep(self, balance: Balance, name: str | None = None) -> None:
        self.ledger.keep(f"account/{name or self.study}", balance.model_dump_json().encode())
