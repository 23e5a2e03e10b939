"""Sellers that lack columns of the buyer while they hold others, which may be the same."""

from collections.abc import Iterator

from marketplace.federation.messages import Header
from marketplace.lineup.names import likeness
from marketplace.notes import Note, note
from marketplace.schema import calendar_names, fold

_COMPARED = 100  # names on each side
_MANY = 0.2  # of the buyer's columns


def renamed_notes(headers: dict[str, Header]) -> Iterator[Note]:
    """The buyer comes first. Its value `many` says whether so much is lost that none should pay."""
    buyer, *sellers = headers.values()
    apart = {fold(name) for own in headers.values() for name in own.left_out}
    apart |= set(map(fold, calendar_names(list(buyer.columns), buyer.dates)))
    wanted = {fold(name): name for name in buyer.columns if fold(name) not in apart}
    for seller in sellers:
        own = {fold(name): name for name in seller.columns if fold(name) not in apart}
        lacking = [name for key, name in wanted.items() if key not in own]
        unused = [name for key, name in own.items() if key not in wanted]
        if lacking and unused:
            many = min(len(lacking), len(unused)) >= _MANY * len(wanted)
            lacking, unused = lacking[:_COMPARED], unused[:_COMPARED]
            rename = _pairs(unused, lacking)
            yield note(
                "check.renamed", [seller.name], lacking, unused=unused, rename=rename, many=many
            )


def _pairs(unused: list[str], lacking: list[str]) -> dict[str, str]:
    if len(unused) == len(lacking) == 1:
        return {unused[0]: lacking[0]}
    found: dict[str, str] = {}
    for score, old, new in sorted(
        ((likeness(a, b), a, b) for a in unused for b in lacking), reverse=True
    ):
        if score and old not in found and new not in found.values():
            found[old] = new
    return found
