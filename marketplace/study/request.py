"""What a runtime hands to the platform."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import Field, NonNegativeInt, PositiveInt

from marketplace.config.reading import ReadOptions
from marketplace.config.settings import Command, ModelSettings, Settings
from marketplace.errors import InputError, quoted
from marketplace.records import Frozen, Member, Role
from marketplace.schema import fold

_ON_REQUEST = "it was left out by exclude="
# How far a study goes. "buy" is all the way, which may end in buying nothing. `fedmarket quote` and
# `accept` are the two halves of the command "run", and `catalog` is "value" with "browse".
Step = Literal["quote", "buy", "accept", "browse"]


class Party(Protocol):
    """A member, or a party that a runtime has yet to start."""

    @property
    def name(self) -> str: ...

    @property
    def role(self) -> Role: ...


class Instruction(Frozen):
    """What is to be done with a study."""

    command: Command
    step: Step = "buy"
    offer: NonNegativeInt | None = None  # to accept, in place of the recommended purchase
    revision: PositiveInt = 1  # of the quote that may be bought; a later one needs a new decision
    repair: bool = False  # whether the buyer is to get its purchased models once more


class StudyRequest(Instruction):
    settings: Settings
    out: Path
    place: dict[str, Any] = Field(default_factory=dict)  # the settings that say where it runs
    book: Path | None = None  # where the platform records its sales, besides `out`
    ticket: str | None = None  # its name in the queue, if a buyer asked for it
    wait: float | None = None  # seconds for the parties to appear, if not runtime.patience
    steps_aside: bool = False  # whether it then waits for another turn, and leaves nobody out
    members: tuple[Member, ...] = ()  # those who take part
    excluded: dict[str, str] = Field(default_factory=dict)  # why each other seller does not
    buying: dict[str, int] = Field(default_factory=dict)  # the rows of a purchase under way
    reading: ReadOptions = ReadOptions()  # the buyer's, where its policy is on this machine

    @property
    def books(self) -> list[Path]:
        return [self.out] if self.book is None else [self.out, self.book]

    @property
    def model(self) -> ModelSettings | None:
        return None if self.command == "value" else self.settings.model

    @property
    def buyer_elsewhere(self) -> bool:
        """Whether an operator asked for the study, who does not get what the buyer's side makes."""
        return self.settings.runtime.name == "remote" and self.ticket is None

    def repairing(self) -> "StudyRequest":
        return self.model_copy(update={"repair": True})

    def among(self, members: Sequence[Member]) -> "StudyRequest":
        """The request for these members, less the sellers that it excludes and other buyers."""
        buyer = self._buyer([member.name for member in members if member.role == "buyer"])
        kept = tuple(m for m in members if m.role == "seller" or m.name == buyer)
        return self.excluding(members).model_copy(update={"members": kept}).without({})

    def without(self, reasons: Mapping[str, str]) -> "StudyRequest":
        """The request less these sellers too."""
        excluded = self.excluded | dict(reasons)
        kept = tuple(member for member in self.members if member.name not in excluded)
        return self.model_copy(update={"members": kept, "excluded": excluded})

    def _buyer(self, buyers: list[str]) -> str:
        wanted = self.settings.buyer
        found = [name for name in buyers if wanted is None or fold(name) == fold(wanted)]
        if len(found) != 1:
            raise InputError(f"buyer= must name the study's buyer; choose from {quoted(buyers)}")
        return found[0]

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
