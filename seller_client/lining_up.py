"""Which rules a seller reads its table by in each study, and what it proposes to its owner.

Only the owner is told of a proposal. Whatever is found, and whatever goes wrong, no reply differs.
"""

import logging
from pathlib import Path

from pydantic import TypeAdapter

from marketplace.config.reading import ReadOptions
from marketplace.data.table import TableData
from marketplace.dictionary import Dictionary
from marketplace.lineup.rules import Rule
from marketplace.party.ledger import Ledger
from marketplace.party.matches import Match, keep_match, match_of
from marketplace.party.proposal import propose
from marketplace.seeds import key_of

log = logging.getLogger("fedmarket")
_RULES = TypeAdapter(list[Rule])


def confirmed(state: Path, buyer: str) -> list[Rule]:
    return found.confirmed if (found := match_of(state, buyer)) else []


def pin(ledger: Ledger, study: str, rules: list[Rule]) -> None:
    """A study keeps the rules that it was planned with, whatever the owner confirms later."""
    if rules != pinned(ledger, study):
        ledger.keep(f"rules/{study}", _RULES.dump_json(rules))


def pinned(ledger: Ledger, study: str) -> list[Rule]:
    return _RULES.validate_json(ledger.recall(f"rules/{study}") or b"[]")


def compare(
    state: Path, buyer: str, wanted: Dictionary, data: TableData, reading: ReadOptions
) -> None:
    """`data` is the table as it is read for that buyer."""
    try:
        kept = match_of(state, buyer) or Match(buyer=buyer, wanted=wanted)
        digest = key_of(wanted.model_dump_json(), data.version, reading.model_dump_json())
        if kept.compared == digest:
            return
        proposal = propose(data, reading.label or "label", wanted)
        if (now := match_of(state, buyer)) and now.confirmed != kept.confirmed:
            return  # The owner has confirmed some meanwhile.
        found = {"wanted": wanted, "proposal": proposal, "compared": digest}
        keep_match(state, kept.model_copy(update=found))
        if proposal.rules:
            log.warning(
                "Your file may not line up with %s's; see `fedmarket status` or `match`", buyer
            )
    except Exception as error:
        log.warning("Your file could not be compared with %s's dictionary: %r", buyer, error)
