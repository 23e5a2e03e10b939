"""A party's side of privacy. No other part of a worker asks whether there is an epsilon.

The regime follows from each request and from the party's own ledger, never from an earlier request.
"""

import hmac
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from marketplace.errors import RefusalError, broken
from marketplace.federation.messages import Header, Hello, Masking, Sample
from marketplace.federation.profile import Terms
from marketplace.party.account import balance_of, people_bought
from marketplace.party.holdings import sold_out
from marketplace.party.masks import Masks
from marketplace.party.owner import Owner
from marketplace.privacy.coverage import is_covered
from marketplace.privacy.releases import release_class
from marketplace.records import Role

_ONLY_SUMS = "only sums/"  # in the ledger, before a study's id


@dataclass(frozen=True)
class PartyRegime:
    """The exact one, in which a party tells all that its policy allows."""

    owner: Owner
    terms: Terms | Hello

    tells_reading = True  # whether the header may say how the file was read
    tells_values = True  # whether exact figures of the rows may leave, beside a release

    @property
    def takes_checks(self) -> bool:
        """Whether it takes part in the checks against cheating."""
        return self.owner.policy.checks and self.tells_values

    def check_release(self) -> None:
        self.owner.policy.check_release(self.terms.release)

    def admit(self, kind: str) -> None:
        """Refuse a kind of request that a seller may not answer in this study."""
        if self.owner.policy.require_epsilon:
            raise broken("require_epsilon", "it joins only studies under a guarantee")
        if balance_of(self.owner.ledger, self.terms.study):
            raise RefusalError("this study began under a guarantee, and stays under it")

    def join(self, hello: Hello, header: Header) -> Header:
        """Hold a seller's study to what it begins with. The header gains what that takes."""
        ledger, policy = self.owner.ledger, self.owner.policy
        found: dict[str, object] = {"min_rows": policy.fewest_rows(hello.guarantee is None)}
        found |= self._stock(hello)
        if policy.secure_sum and hello.model is not None and not hello.secure_sum:
            raise broken("secure_sum", "it trains only under a secure sum with other sellers")
        if hello.only_sums:
            ledger.keep(_ONLY_SUMS + hello.study, b"yes")
        if hello.secure_sum:
            masks = Masks(ledger, policy)
            found |= {
                "sum_key": masks.public_key,
                "study_key": masks.study_key(hello.study),
                "knows_peers": policy.peers is not None,
                "shares_with": list(policy.peers or {}) if policy.share_noise else [],
            }
        return header.model_copy(update=found)

    def _stock(self, hello: Hello) -> dict[str, object]:
        """The header's fields on what the buyer may have of it."""
        holdings, policy, study = self.owner.holdings, self.owner.policy, hello.study
        owned, purpose = len(holdings.owned(study)), hello.purpose
        left = holdings.size - len(np.unique(holdings.taken(study))) + len(holdings.bought(study))
        if owned and holdings.size - owned < policy.fewest_rows(exact=True):
            raise sold_out()
        if purpose and len(holdings.bought(study)) and purpose.buying > left:
            raise RefusalError("a later study has bought the rows that this top-up needs")
        if purpose and purpose.command == "run":
            policy.check_sample()
        lent = {"free_rows": policy.sample_rows, "seen": holdings.seen(study)}
        return {"stock": holdings.size - owned, "owned": owned, **lent}

    def bought(self, sample: Sample | None, draw: Callable[[Sample], np.ndarray]) -> np.ndarray:
        """The rows that the study has bought, by the `sample` of its formal training."""
        if sample is None:
            raise RefusalError("the request does not say which rows were bought")
        return draw(sample)

    def check_masking(self, masking: Masking | None) -> None:
        if masking is None and self.owner.policy.secure_sum:
            raise broken("secure_sum", "it trains only under a secure sum with other sellers")
        if masking is None and self.owner.ledger.recall(_ONLY_SUMS + self.terms.study):
            raise RefusalError("this study began under privacy.secure_sum, and stays under it")


class NoisyParty(PartyRegime):
    tells_values = False


class PrivateSeller(PartyRegime):
    """A seller under a guarantee. It gives public facts and noisy sums, and nothing else."""

    tells_reading = tells_values = False

    def check_release(self) -> None:
        """The study's release is the buyer's alone."""

    def admit(self, kind: str) -> None:
        if not is_covered(kind):
            raise RefusalError(f"under a guarantee a seller does not answer '{kind}'")

    def _stock(self, hello: Hello) -> dict[str, object]:
        """People who were bought cannot be trained on again, so only the buyer's models count."""
        assert hello.guarantee is not None
        owner, policy = self.owner, self.owner.policy
        stock = owner.account(hello.study, hello.guarantee).open()
        buyer = f"sample {owner.holdings.buyer(hello.study)}".encode()
        return {
            "stock": stock,
            "rows_each": owner.register.rows_each,
            "free_rows": policy.sample_rows and max(policy.sample_rows, policy.min_rows),
            "sample_seed": int.from_bytes(hmac.digest(owner.ledger.secret, buyer, "sha256")[:7]),
        }

    def bought(self, sample: Sample | None, draw: Callable[[Sample], np.ndarray]) -> np.ndarray:
        people = people_bought(self.owner.ledger, self.terms.study)
        return self.owner.register.lot(people, np.ones(len(people))).rows

    def join(self, hello: Hello, header: Header) -> Header:
        """The header loses what is no part of the fixed reading, and so might hang on one row."""
        found = {
            "columns": {name: kind is not False for name, kind in header.columns.items()},
            "labels": header.labels if header.labels in ("times", "counts") else "untold",
            "shape": (1, 1, 1) if header.resizable else header.shape,
        }
        return super().join(hello, header).model_copy(update=found)


def party_regime(owner: Owner, role: Role, terms: Terms | Hello) -> PartyRegime:
    if terms.guarantee is not None and role == "seller":
        return PrivateSeller(owner, terms)
    name = terms.release.name
    noisy = name in owner.policy.releases and release_class(name).private
    return (NoisyParty if noisy else PartyRegime)(owner, terms)
