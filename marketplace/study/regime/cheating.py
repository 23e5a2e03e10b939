"""The platform's side of the checks against cheating: what it asks, and whom it then names."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from marketplace.federation.messages import Checked, Checks, Header, Payload, Peer
from marketplace.federation.replies import read_body, refuse
from marketplace.notes import Note, note

CHEATING = {"padded", "unlike_pilot", "copies_buyer", "twins"}  # the codes of the findings
# The tags that a party sends for all sellers together, and those that the buyer sends. A small
# buyer's rows would be lost in a thin sample of a large stock, so it gets the larger share.
_TAGS, _BUYERS_TAGS = 1 << 16, 1 << 20
_FEWEST_TAGS, _MOST_TAGS = 256, 1 << 17  # for one pair
# Honest sources repeat some rows and share some. A finding needs these shares, and this many rows.
_PADDED, _SHARED, _FEWEST = 0.2, 0.1, 10


def checks_for(headers: Mapping[str, Header], buys: bool) -> dict[str, Checks]:
    """The request for each party that takes part in the checks."""
    keys = {name: header.match_key for name, header in headers.items() if header.match_key}

    def most(*pair: str) -> int:
        share = _BUYERS_TAGS if any(headers[name].role == "buyer" for name in pair) else _TAGS
        return min(max(share // len(keys), _FEWEST_TAGS), _MOST_TAGS)

    return {
        name: Checks(
            peers=[
                Peer(key=key, most=most(name, peer)) for peer, key in keys.items() if peer != name
            ],
            stock=buys and headers[name].role == "seller",
        )
        for name in keys
    }


def cheating_notes(headers: Mapping[str, Header], replies: Mapping[str, Payload]) -> Iterator[Note]:
    """The buyer comes first in `headers`."""
    buyer, names = next(iter(headers)), [name for name in headers if headers[name].match_key]
    if not names:  # as under a private release, whose own note says what is not checked
        return
    if shy := [name for name in headers if name not in names]:
        yield note("no_checks", shy)
    found = {name: read_body(name, replies[name], Checked) for name in names}
    for name, own in found.items():
        if name != buyer and own.repeats >= max(_PADDED * own.rows, _FEWEST):
            yield note("padded", [name], share=min(own.repeats / own.rows, 1))
        if own.unlike_pilot:
            yield note("unlike_pilot", [name])
    twins: list[list[str]] = []
    for a, b in combinations(names, 2):
        tags = [_tags(one, other, names, replies) for one, other in ((a, b), (b, a))]
        matches, counts = (
            len(np.intersect1d(tags[0], tags[1])),
            (found[a].distinct, found[b].distinct),
        )
        if matches < _FEWEST:
            continue
        sampled = min(len(own) / max(n, len(own)) for own, n in zip(tags, counts, strict=True))
        rows = found[a].rows if a == buyer else min(found[a].rows, found[b].rows)
        if (share := min(matches / sampled / max(rows, 1), 1)) < _SHARED:
            continue
        if a == buyer:
            yield note("copies_buyer", [b], share=share)
        else:
            joined = [name for group in twins if {a, b} & set(group) for name in group]
            twins = [g for g in twins if not {a, b} & set(g)] + [sorted({*joined, a, b})]
    for group in twins:
        yield note("twins", group)


def _tags(party: str, peer: str, names: list[str], replies: Mapping[str, Payload]) -> np.ndarray:
    number = [name for name in names if name != party].index(peer)
    tags = replies[party].arrays.get(f"tags{number}")
    if tags is None or tags.dtype != np.int64 or tags.ndim != 1 or len(tags) > _MOST_TAGS:
        raise refuse(party, "it lacks the tags of its rows")
    return tags
