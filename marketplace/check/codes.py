"""Columns that are coded otherwise at one party: in other codes, or the other way round."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from marketplace.codes import find_codes
from marketplace.dictionary import Entries, Entry
from marketplace.lineup.evidence import SURE, agrees, gaps, of_opposites, products, stands_out
from marketplace.lineup.recoding import Mapping, Recoding, changes, is_coded
from marketplace.lineup.units import reflection
from marketplace.notes import Note, note

_WITNESSES = 5  # further parties with which one is compared
_MANY = 20  # columns
_LIKE = 0.8  # the cosine between two parties' correlations of all columns


class Codes:
    """The buyer comes first. `alike` says whether two parties have much the same classes."""

    def __init__(self, parties: dict[str, Entries], alike: Callable[[str, str], bool]) -> None:
        self._parties, self._alike = parties, alike
        self._buyer, *self._sellers = parties
        self._products = cache(lambda a, b: products(parties[a], parties[b]))
        self._gaps = cache(lambda a, b: gaps(parties[a], parties[b]))

    def findings(self) -> Iterator[Note]:
        for column, entry in self._parties[self._buyer].items():
            sellers = [
                name for name in self._sellers if self._parties[name].get(column, Entry()).rows
            ]
            # A quantity may take few values at some parties, but codes do at all.
            coded = [name for name in sellers if is_coded(self._parties[name][column])]
            if is_coded(entry) and (entry.kind == "category" or coded == sellers):
                yield from self._recoded(column, coded)
            else:
                yield from self._turned(column, sellers)

    def _recoded(self, column: str, sellers: list[str]) -> Iterator[Note]:
        found = {name: changes(self._recoding(column, name, self._buyer)) for name in sellers}
        doubted = {name: own[0][0] for name, own in found.items() if own and own[0][1] > SURE / 4}
        trials = {
            name: [self._buyer, *(n for n in sellers if n not in (name, *doubted))]
            for name in sellers
        }
        if len(doubted) == len(sellers) > 1 and _all_alike(list(doubted.values())):
            trials, doubted = {self._buyer: sellers}, {}
        for name, others in trials.items():
            judges = [self._recoding(column, name, other) for other in others[: 1 + _WITNESSES]]
            leads = []
            # The buyer's rows may be too few to tell, but they must not speak clearly against it.
            for mapping, lead in found.get(name) or changes(judges[0]):
                if lead > -SURE / 2 and not self._has_both(column, name, others[0], mapping):
                    # Shares that several parties have are no sign of a fault.
                    shared = any(own == mapping for n, own in doubted.items() if n != name)
                    own = [replace(each, by_shares=0) for each in judges] if shared else judges
                    total = _together([each.lead(mapping) for each in own])
                    leads.append((total - judges[0].cost(mapping), mapping))
            if leads and (best := max(leads, key=lambda each: each[0]))[0] > SURE:
                rule = judges[0].rule(best[1], [code for own in judges for code in own.other.codes])
                yield note("check.codes", [name], [column], recode=rule)

    def _recoding(self, column: str, party: str, other: str) -> Recoding:
        entries = self._parties[party][column], self._parties[other][column]
        return Recoding(*entries, self._related(party, other, column))

    def _has_both(self, column: str, party: str, other: str, mapping: Mapping) -> bool:
        """Whether somebody has a word that the `other` lacks beside the one it would become."""
        wanted = list(self._parties[other][column].codes)
        pairs = [
            pair
            for pair in mapping.items()
            if pair[0] != pair[1] and find_codes(pair[:1], wanted) == [-1]
        ]
        others = (own for name, own in self._parties.items() if name != party and column in own)
        lists = [list(own[column].codes) for own in others if own[column].kind == "category"]
        return any(min(find_codes(pair, codes)) >= 0 for pair in pairs for codes in lists)

    def _turned(self, column: str, sellers: list[str]) -> Iterator[Note]:
        def lead(party: str, other: str) -> float:
            own, theirs = self._parties[party][column], self._parties[other][column]
            lead = of_opposites(own, theirs) if self._related(party, other, column) else 0.0
            return lead if lead <= 0 or stands_out(self._gaps(party, other), column) else 0.0

        # Among many quantities, some really do turn, as the readings of ageing sensors do.
        needed = SURE + 2 * math.log(max(len(self._parties[self._buyer]) / _MANY, 1))
        doubted = [name for name in sellers if lead(name, self._buyer) > 0]
        witnesses = [name for name in sellers if name not in doubted][:_WITNESSES]
        pairs = [(name, [self._buyer, *witnesses]) for name in doubted]
        if len(doubted) == len(sellers) > 1:
            pairs = [(self._buyer, sellers[:_WITNESSES])]
        for name, others in pairs:
            if _together([lead(name, other) for other in others]) > needed and (
                turn := reflection(self._parties[name][column], self._parties[others[0]][column])
            ):
                yield note("check.sign", [name], [column], convert=turn.rule.model_dump())

    def _related(self, party: str, other: str, column: str) -> bool:
        """If the labels are swapped, every column seems to be."""
        return self._alike(party, other) and agrees(self._products(party, other), column)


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
    """All comparisons share the one party, so they are not independent. Some say nothing."""
    sizes = np.abs(leads)
    return float(sum(leads) * np.linalg.norm(sizes) / sizes.sum()) if sizes.any() else 0.0


def _all_alike(mappings: list[Mapping]) -> bool:
    return all(own.get(old, new) == new for own in mappings for old, new in mappings[0].items())
