"""What each buyer wants of a seller's table, and the rules that its owner has confirmed for that.

Each buyer has a folder in the seller's state, so that the worker and the owner's commands share it.
"""

from pathlib import Path
from typing import Literal

from pydantic import Field

from marketplace.dictionary import DICTIONARY_FILE, Dictionary
from marketplace.errors import InputError, some
from marketplace.files import read_record, write_whole
from marketplace.lineup.rules import Proposal, Rule
from marketplace.records import Frozen
from marketplace.schema import fold
from marketplace.seeds import key_of

_FILE = "match.json"


class Match(Frozen):
    format: Literal[1] = 1
    buyer: str
    wanted: Dictionary
    confirmed: list[Rule] = Field(default_factory=list)  # They apply in turn, after the policy's.
    proposal: Proposal = Proposal()  # for the file as those give it
    compared: str = ""  # a digest of what the proposal was made from

    @property
    def id(self) -> str:
        """It changes with the proposal, so that nobody confirms rules that they have not seen."""
        return key_of(fold(self.buyer), [rule.text for rule in self.proposal.rules])[:8]

    def wish(self) -> str:
        entry = self.wanted.columns.get(self.wanted.label or "")
        what = self.wanted.predicts or (entry and entry.meaning) or self.wanted.label
        what = what.rstrip(".") if what else "your label"
        return f"{self.buyer} wants to predict: {what}."


def match_folder(state: Path, buyer: str) -> Path:
    return state / "buyers" / key_of(fold(buyer))[:16]


def match_of(state: Path, buyer: str) -> Match | None:
    path = match_folder(state, buyer) / _FILE
    return read_record(path, Match) if path.exists() else None


def matches(state: Path) -> list[Match]:
    found = (read_record(path, Match) for path in state.glob(f"buyers/*/{_FILE}"))
    return sorted(found, key=lambda own: own.buyer)


def keep_match(state: Path, found: Match) -> None:
    folder = match_folder(state, found.buyer)
    found.wanted.write(folder / DICTIONARY_FILE)
    write_whole(folder / _FILE, found.model_dump_json(indent=2) + "\n")


def confirm_rules(state: Path, id: str, numbers: list[int] | None = None) -> Match:
    """The proposed rules of these numbers, counted from 1, or else all that are beyond doubt."""
    found = _by_id(state, id)
    rules = found.proposal.rules
    if numbers is None:
        numbers = [number for number, rule in enumerate(rules, 1) if rule.sure]
    if strays := [number for number in numbers if not 1 <= number <= len(rules)]:
        raise InputError(f"there is no rule {strays[0]}; `fedmarket status` lists {len(rules)}")
    chosen = [rule for number, rule in enumerate(rules, 1) if number in numbers]
    left = [rule for rule in rules if rule not in chosen]
    unnamed = {new for rule in left for new in rule.reading.get("rename", {}).values()}
    if early := [rule for rule in chosen if unnamed & rule.columns]:
        raise InputError(f"'{early[0].text}' needs its column's rename; confirm that too")
    proposal = found.proposal.model_copy(update={"rules": left})
    update = {"confirmed": [*found.confirmed, *chosen], "proposal": proposal}
    keep_match(state, found := found.model_copy(update=update))
    return found


def withdraw_rules(state: Path, id: str) -> Match:
    """The buyer's next study gets the file as the policy gives it, and a new proposal."""
    old = _by_id(state, id)
    keep_match(state, found := Match(buyer=old.buyer, wanted=old.wanted))
    return found


def _by_id(state: Path, id: str) -> Match:
    known = matches(state)
    if (found := next((own for own in known if own.id == id), None)) is None:
        hint = f"there are {some([own.id for own in known])}" if known else "no buyer has asked yet"
        raise InputError(f"there is no proposal {id!r}, or it has changed; {hint}")
    return found
