"""A party's side of privacy. No other part of a worker asks whether there is an epsilon.

The regime follows from each request and from the party's own ledger, never from an earlier request.
"""

from dataclasses import dataclass

from marketplace.errors import InputError, RefusalError, broken
from marketplace.federation.messages import Header, Hello, Masking
from marketplace.federation.profile import Terms
from marketplace.party.account import Account, balance_of
from marketplace.party.masks import Masks
from marketplace.party.owner import Owner
from marketplace.privacy.coverage import is_covered
from marketplace.privacy.releases import release_class
from marketplace.records import Role
from marketplace.wording.notes import worded

_SECURE = "secure sum/"  # in the ledger, before a study's id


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
            raise broken("require_epsilon", "it joins only studies that set privacy.epsilon")
        if balance_of(self.owner.ledger, self.terms.study):
            raise RefusalError("this study began under privacy.epsilon, and stays under it")

    def join(self, hello: Hello, header: Header) -> Header:
        """Hold a seller's study to what it begins with. The header gains what that takes."""
        if not hello.secure_sum:
            return header
        ledger, policy = self.owner.ledger, self.owner.policy
        ledger.keep(_SECURE + hello.study, b"yes")
        keys = {
            "sum_key": Masks(ledger, policy).public_key,
            "knows_peers": policy.peers is not None,
        }
        return header.model_copy(update=keys)

    def check_masking(self, masking: Masking | None) -> None:
        if masking is None and self.owner.ledger.recall(_SECURE + self.terms.study):
            raise RefusalError("this study began under privacy.secure_sum, and stays under it")


class NoisyParty(PartyRegime):
    tells_values = False


class PrivateSeller(PartyRegime):
    """A seller under `privacy.epsilon`. It gives public facts and noisy sums, and nothing else."""

    tells_reading = tells_values = False

    def check_release(self) -> None:
        """The study's release is the buyer's alone."""

    def admit(self, kind: str) -> None:
        if not is_covered(kind):
            raise RefusalError(f"under privacy.epsilon a seller does not answer '{kind}'")
        if "dp" not in (allowed := self.owner.policy.releases):
            raise broken("releases", f"privacy.epsilon needs dp among {allowed}")
        if calls := worded(self.owner.data.close_calls):
            raise InputError(
                f"under privacy.epsilon no single row may decide how a file is read, but {calls[0]}"
            )

    def join(self, hello: Hello, header: Header) -> Header:
        assert hello.guarantee is not None
        account = Account(self.owner.ledger, self.owner.policy, hello.study, hello.guarantee)
        account.open(trains=hello.model is not None)
        return super().join(hello, header)


def party_regime(owner: Owner, role: Role, terms: Terms | Hello) -> PartyRegime:
    if terms.guarantee is not None and role == "seller":
        return PrivateSeller(owner, terms)
    name = terms.release.name
    noisy = name in owner.policy.releases and release_class(name).private
    return (NoisyParty if noisy else PartyRegime)(owner, terms)
