"""What a runtime hands to the platform."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from pydantic import Field

from marketplace.config.settings import Command, Settings
from marketplace.errors import InputError, quoted
from marketplace.records import Frozen, Member, Role
from marketplace.schema import fold

_ON_REQUEST = "it was left out by exclude="


class Party(Protocol):
    """A member, or a party that a runtime has yet to start."""

    @property
    def name(self) -> str: ...

    @property
    def role(self) -> Role: ...


class StudyRequest(Frozen):
    command: Command
    settings: Settings
    out: Path
    members: tuple[Member, ...] = ()  # those who take part
    excluded: dict[str, str] = Field(default_factory=dict)  # why each other seller does not

    def among(self, members: Sequence[Member]) -> "StudyRequest":
        """The request for these members, less the sellers that it excludes."""
        request = self.excluding(members)
        kept = tuple(member for member in members if member.name not in request.excluded)
        return request.model_copy(update={"members": kept})

    def excluding(self, parties: Sequence[Party]) -> "StudyRequest":
        """Find the sellers that `exclude=` names, so that a runtime need not even start them."""
        sellers = sorted({*self.excluded, *(p.name for p in parties if p.role == "seller")})
        known, asked = set(map(fold, sellers)), set(map(fold, self.settings.exclude))
        if unknown := [name for name in self.settings.exclude if fold(name) not in known]:
            buyer = fold(unknown[0]) in {fold(party.name) for party in parties}
            what = f"the buyer '{unknown[0]}'" if buyer else quoted(unknown)
            raise InputError(f"exclude names {what}, but the sellers are {quoted(sellers)}")
        if asked and asked == known:
            raise InputError("exclude names every seller; keep at least one in the study")
        named = {name: _ON_REQUEST for name in sellers if fold(name) in asked}
        return self.model_copy(update={"excluded": self.excluded | named})
