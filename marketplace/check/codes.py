"""Columns that are coded otherwise at one party: in other codes, or the other way round."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from marketplace.codes import find_codes
from marketplace.dictionary import Entries, Entry
from marketplace.lineup.evidence import SURE, agrees, of_opposites, products
from marketplace.lineup.recoding import Mapping, Recoding, changes, is_coded
from marketplace.lineup.units import reflection
from marketplace.notes import Note, note

_WITNESSES = 5  # further parties with which one is compared
_LIKE = 0.8  # the cosine between two parties' correlations of all columns


class Codes:
    """The buyer comes first. `alike` says whether two parties have much the same classes."""

    def __init__(self, parties: dict[str, Entries], alike: Callable[[str, str], bool]) -> None:
        self._parties, self._alike = parties, alike
        self._buyer, *self._sellers = parties
        self._products = cache(self._products_of)

    def findings(self) -> Iterator[Note]:
        for column, entry in self._parties[self._buyer].items():
            sellers = [
                name for name in self._sellers if self._parties[name].get(column, Entry()).rows
            ]
            coded = [name for name in sellers if is_coded(self._parties[name][column])]
            if is_coded(entry):
                yield from self._recoded(column, coded)
            rest = [name for name in sellers if not (is_coded(entry) and name in coded)]
            yield from self._turned(column, rest)

    def _recoded(self, column: str, sellers: list[str]) -> Iterator[Note]:
        def recoding(party: str, other: str) -> Recoding:
            entries = self._parties[party][column], self._parties[other][column]
            return Recoding(*entries, self._related(party, other, column))

        found = {name: changes(recoding(name, self._buyer)) for name in sellers}
        doubted = {name: own for name, own in found.items() if own and own[0][1] > 0}
        witnesses = [name for name in sellers if name not in doubted][:_WITNESSES]
        sure: dict[str, Mapping] = {}
        for name, candidates in doubted.items():
            others = [recoding(name, other) for other in (self._buyer, *witnesses)]
            if len(doubted) > 1:  # Shares that several parties have are no sign of a fault.
                others = [replace(own, by_shares=0) for own in others]
            leads = [
                _together([own.lead(mapping) for own in others]) - others[0].cost(mapping)
                for mapping, _ in candidates
            ]
            if max(leads) > SURE:
                sure[name] = candidates[leads.index(max(leads))][0]
        if len(sure) == len(sellers) > 1 and _all_alike(list(sure.values())):
            back = {new: old for own in sure.values() for old, new in own.items()}
            sure = {self._buyer: back}
        for name, mapping in sure.items():
            changed = {old: new for old, new in mapping.items() if old != new}
            yield note("check.codes", [name], [column], recode=changed)

    def _turned(self, column: str, sellers: list[str]) -> Iterator[Note]:
        def lead(party: str, other: str) -> float:
            own, theirs = self._parties[party][column], self._parties[other][column]
            return of_opposites(own, theirs) if self._related(party, other, column) else 0.0

        doubted = [name for name in sellers if lead(name, self._buyer) > 0]
        witnesses = [name for name in sellers if name not in doubted][:_WITNESSES]
        pairs = [(name, [self._buyer, *witnesses]) for name in doubted]
        if len(doubted) == len(sellers) > 1:
            pairs = [(self._buyer, sellers[:_WITNESSES])]
        for name, others in pairs:
            if _together([lead(name, other) for other in others]) > SURE and (
                turn := reflection(self._parties[name][column], self._parties[others[0]][column])
            ):
                yield note("check.sign", [name], [column], convert=turn.rule.model_dump())

    def _related(self, party: str, other: str, column: str) -> bool:
        """If the labels are swapped, every column seems to be."""
        return self._alike(party, other) and agrees(self._products(party, other), column)

    def _products_of(self, party: str, other: str) -> dict[str, float]:
        return products(self._parties[party], self._parties[other])


def other_labels(parties: dict[str, Entries], labels: dict[str, list[str]]) -> Iterator[Note]:
    """Two classes under other names than the buyer's two, which the columns tell apart alike."""
    (buyer, wanted), *sellers = parties.items()
    for name, own in sellers:
        two = len(labels[name]) == len(labels[buyer]) == 2
        if not two or min(find_codes(labels[name], labels[buyer])) >= 0:
            continue
        shared = [
            (own[n], wanted[n])
            for n in wanted
            if n in own and own[n].correlation and wanted[n].correlation
        ]
        # Each correlation is with the second class.
        a, b = (
            np.array([[*pair[side].correlation.values()][-1] for pair in shared]) for side in (0, 1)
        )
        rows = min((entry.rows or 1 for pair in shared for entry in pair), default=1)
        if (
            abs(a @ b) > _LIKE * np.linalg.norm(a) * np.linalg.norm(b)
            and min(a @ a, b @ b) * rows > len(a) + SURE**2
        ):
            pairs = zip(labels[name], labels[buyer][:: int(np.sign(a @ b))], strict=True)
            yield note("check.codes", [name], part="label", recode=dict(pairs))


def _together(leads: list[float]) -> float:
    """All comparisons share the one party, so they are not independent."""
    return sum(leads) / math.sqrt(len(leads))


def _all_alike(mappings: list[Mapping]) -> bool:
    return all(own.get(old, new) == new for own in mappings for old, new in mappings[0].items())
