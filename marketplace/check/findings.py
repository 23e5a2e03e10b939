"""What the check found, folded into one line for each kind of fault."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from marketplace.wording import listed, printable

PREFIX = "Data check: "
_SHOWN = 6  # parties in a line, and columns of a party
_LONGEST = 80  # characters of a name
# In the order in which they are told. The places go in the braces.
_LINES = {
    "swap": "the labels look swapped {}. Ask whether they mean there what they mean elsewhere.",
    "leak": "a column gives the label away {}. If it will not be known when you predict, leave it "
    "out with data.ignore=[NAME].",
    "units": "values lie far from the others' {}. They may be in other units, or have an offset.",
    "code": "a value looks like a code for missing {}. If it is one, name it with "
    "data.missing=[VALUE].",
    "wild": "wild cells lie far from all others {}. Training holds them in check, but they may be "
    "slips, or codes for data.missing=.",
    "constant": "a column is constant {}.",
    "empty": "a column is often missing or nearly empty {}.",
}


class Finding(NamedTuple):
    kind: str
    party: str
    subject: str  # such as a column's name in quotes
    detail: str = ""


def named(name: str) -> str:
    return f"'{printable(name)[:_LONGEST]}'"


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.12g}" if 1e-4 <= abs(value) < 1e12 else f"{value:.3g}"


def lines(findings: Iterable[Finding]) -> Iterator[str]:
    """A finding without a party is an owner's, about its own file."""
    places: dict[str, dict[str, list[str]]] = {kind: {} for kind in _LINES}
    for kind, party, subject, detail in findings:
        places[kind].setdefault(party, []).append(f"{subject} ({detail})" if detail else subject)
    for kind, by_party in places.items():
        alike: dict[str, list[str]] = {}
        for party, subjects in by_party.items():
            alike.setdefault(_some(subjects), []).append(party)
        parts = [
            (f"at {_some(list(map(named, parties)))} " if any(parties) else "") + f"in {subjects}"
            for subjects, parties in alike.items()
        ]
        if rest := [party for parties in list(alike.values())[_SHOWN:] for party in parties]:
            parts[_SHOWN:] = [f"and at {_some(list(map(named, rest)))}"]
        if parts:
            yield PREFIX + _LINES[kind].format("; ".join(parts))


def _some(parts: list[str]) -> str:
    more = len(parts) - _SHOWN
    return listed([*parts[:_SHOWN], f"{more:,} more"] if more > 1 else parts)
