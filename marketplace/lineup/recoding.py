"""Which code of one party's column is which of another's."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from marketplace.codes import find_codes
from marketplace.dictionary import MOST_CODES, Code, Entry
from marketplace.lineup import evidence, names

Mapping = dict[str, str]  # from each own code to the other party's
_WHOLE = re.compile(r"-?\d{1,3}")  # Longer numbers, such as years, are no codes that could shift.
_MOST_CODES = 8  # Numbers with more values are compared as quantities.
_FOREIGN = 0.5  # the share of the rows from which the codes count as another set
_FEWEST_HIDDEN = 10  # rows. A summary lists no code with fewer.
_BY_SHARES = 3.5
_ROUNDING = 0.015  # by which the shares of all codes may fall short of 1
_FEW_CODES = 5
_UNUSUAL = 1.0  # against words that mean their opposites, or codes both shifted and reversed
_CONVENTION = 3.0  # that yes is 1, or that a shift keeps the order


def is_coded(entry: Entry) -> bool:
    return bool(entry.codes) and (entry.kind == "category" or len(entry.codes) <= _MOST_CODES)


def assignment(scores: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of a row and a column with the highest total."""
    from scipy.optimize import linear_sum_assignment  # It would delay each worker's start.

    return list(zip(*(own.tolist() for own in linear_sum_assignment(-scores)), strict=True))


@dataclass(frozen=True)
class Recoding:
    """`related` says whether the two parties' labels mean the same, so that correlations count."""

    own: Entry
    other: Entry
    related: bool = True
    by_shares: float = _BY_SHARES  # the most that shares can say against the same codes
    maybe_alike: bool = False  # whether shares that agree very closely count for more

    @cached_property
    def unchanged(self) -> Mapping:
        known = list(self.other.codes)
        places = find_codes(self.own.codes, known)
        return {
            c: known[at] if at >= 0 else c for c, at in zip(self.own.codes, places, strict=True)
        }

    @cached_property
    def foreign(self) -> bool:
        """Whether the two have other sets of codes, beyond what the unlisted ones could explain."""
        mine = [code for code, new in self.unchanged.items() if new not in self.other.codes]
        theirs = [code for code in self.other.codes if code not in self.unchanged.values()]
        sides = self.own, self.other
        # Where a list was cut off, either may have the other's codes further down.
        if any(len(own.codes) == MOST_CODES and _hidden(own) > _ROUNDING for own in sides):
            return False
        if not mine or not theirs or len(self.own.codes) == len(self.other.codes) == 1:
            return False
        if len(mine) == len(self.own.codes):
            return True
        shares = (
            sum(self._share(self.own, code) for code in mine) - _hidden(self.other),
            sum(self._share(self.other, code) for code in theirs) - _hidden(self.own),
        )
        spelled = any(self._words(a, b) >= names.SHORTENED for a, b in product(mine, theirs))
        # An unlisted code may be the very one that is common at the other.
        whole = len(mine) == len(theirs) and max(map(_hidden, sides)) < _ROUNDING
        return spelled or (whole and min(shares) > _FOREIGN)

    def candidates(self) -> Iterator[tuple[Mapping, float]]:
        """The likely changes, each with what it must overcome."""
        codes, known = list(self.own.codes), list(self.other.codes)
        if len(codes) == len(known) == 1 and known != [*self.unchanged.values()]:
            return  # Each site may be all of one kind, as of one region.
        if codes and known and all(map(_WHOLE.fullmatch, [*codes, *known])):
            yield from self._in_order(sorted(map(int, codes)), sorted(map(int, known)))
        elif len(both := sorted({*known, *self.unchanged.values()})) == 2:
            yield {code: both[both[0] == new] for code, new in self.unchanged.items()}, _UNUSUAL / 2
        if self.foreign:
            yield from self._assigned()

    def _in_order(self, own: list[int], other: list[int]) -> Iterator[tuple[Mapping, float]]:
        """Shifted or reversed. An end of either set may be too rare to be listed."""
        (low, high), (first, last) = (own[0], own[-1]), (other[0], other[-1])
        for shift in {first - low, last - high} - {0}:
            yield {code: str(int(code) + shift) for code in self.own.codes}, 0.0
        sums = {low + last, high + first, min(low, first) + max(high, last)}
        for total in sums:
            shifted = total != min(low, first) + max(high, last) or (low != first and high != last)
            yield {code: str(total - int(code)) for code in self.own.codes}, _UNUSUAL * shifted
        if len(own) == len(other) and self.foreign:
            for order in other, other[::-1]:
                new = dict(zip(own, order, strict=True))
                yield (
                    {code: str(new[int(code)]) for code in self.own.codes},
                    _UNUSUAL * (order != other),
                )

    def _assigned(self) -> Iterator[tuple[Mapping, float]]:
        """The best assignment, and for each of its pairs the best without that one."""
        codes, known = list(self.own.codes), list(self.other.codes)
        scores = np.array([[self._pair(a, b) for b in known] for a in codes])
        best = assignment(scores)
        numbers = all(map(_WHOLE.fullmatch, [*codes, *known]))
        for banned in [None, *best[:12]]:
            own = scores.copy()
            if banned:
                own[banned] = -1e6
            found = {codes[a]: known[b] for a, b in assignment(own)}
            yield self.unchanged | found, _CONVENTION * numbers

    def rule(self, mapping: Mapping, codes: Iterable[str] = ()) -> Mapping:
        """What it changes. A shift or a reversal also brings back these codes, and the other's.

        Their own forms may be too rare to be listed, and would otherwise merge with others.
        """
        wanted = [code for code in (*self.other.codes, *codes) if code not in mapping.values()]
        more = {new: old for old, new in mapping.items() if old in wanted}
        if all(map(_WHOLE.fullmatch, [*mapping, *mapping.values(), *wanted])):
            pairs = [(int(old), int(new)) for old, new in mapping.items()]
            shifts, sums = {new - old for old, new in pairs}, {new + old for old, new in pairs}
            if len(shifts) == 1 and not (len(sums) == 1 and more):
                more = {str(int(code) - min(shifts)): code for code in wanted}
            elif len(sums) == 1:
                more = {str(min(sums) - int(code)): code for code in wanted}
        whole = mapping | {old: new for old, new in more.items() if old not in mapping}
        return {old: new for old, new in whole.items() if old != new}

    def cost(self, mapping: Mapping) -> float:
        return min(cost for own, cost in self.candidates() if own == mapping)

    def fit(self, mapping: Mapping) -> float:
        """The evidence that the two are one column under this mapping."""
        return sum(self._parts(mapping))

    def lead(self, mapping: Mapping) -> float:
        """The evidence for this mapping, against the codes meaning the same at both."""
        shares, related, words = np.subtract(self._parts(mapping), self._parts(self.unchanged))
        if self.foreign:
            return float(shares + related + words + _BY_SHARES)
        if self._mends_both_ends(mapping):
            return float(max(shares, 0) + related + 1.5 * _BY_SHARES)
        left = self._lacking(mapping)
        mended = self._lacking(self.unchanged) - left
        if mended > 0 and self._gap(self.unchanged) < self._gap(mapping):
            return 0.0  # The one only lacks a value, as of a count that is never 0 there.
        found = np.clip(shares, -_BY_SHARES / 2, self.by_shares) + related
        # Many values with a rare end are those of a count, whose range may really differ.
        moves = {*mapping.values()} != {*self.unchanged.values()} and len(mapping) <= _FEW_CODES
        if mended > 0 and moves and not left:
            found += mended * self.by_shares / 2
        return float(found + _BY_SHARES * min(mended, 0))

    def _mends_both_ends(self, mapping: Mapping) -> bool:
        """Whether a few codes reach beyond the other's at one end and fall short at the other."""
        if not all(map(_WHOLE.fullmatch, [*mapping, *mapping.values(), *self.other.codes])):
            return False
        own, other = sorted(map(int, mapping)), sorted(map(int, self.other.codes))
        moved = (own[0] - other[0]) * (own[-1] - other[-1]) > 0 and 1 < len(own) <= _FEW_CODES
        lands = min(map(int, mapping.values())) == other[0] and self._lacking(self.unchanged) == 2
        return moved and lands

    def _gap(self, mapping: Mapping) -> float:
        """How far the shares differ among the codes that both have, if those are three or more."""
        pairs = [(a, b) for a, b in mapping.items() if b in self.other.codes]
        shares = np.array(
            [(self._share(self.own, a), self._share(self.other, b)) for a, b in pairs]
        )
        if len(pairs) < 3 or not shares.sum(axis=0).all():
            return math.inf
        return float(np.abs(np.diff(shares / shares.sum(axis=0))).sum())

    def _lacking(self, mapping: Mapping) -> int:
        """On how many of the two sides there are codes that the other cannot have."""
        mine = sum(
            self._share(self.own, c) for c, new in mapping.items() if new not in self.other.codes
        )
        theirs = sum(
            self._share(self.other, c) for c in self.other.codes if c not in mapping.values()
        )
        return (mine > 3 * _hidden(self.other) + _ROUNDING) + (
            theirs > 3 * _hidden(self.own) + _ROUNDING
        )

    def _parts(self, mapping: Mapping) -> tuple[float, float, float]:
        """Of the shares, the correlations and the words. One code follows from the others."""
        pairs: list[tuple[str | None, str]] = list(mapping.items())
        pairs += [(None, code) for code in self.other.codes if code not in mapping.values()]
        free = max(len(self.own.codes) - 1, len(self.other.codes) - 1, 1) / len(pairs)
        return (
            free * sum(self._shares(a, b) for a, b in pairs),
            free * sum(self._correlations(a, b) for a, b in mapping.items()),
            free * sum(self._words(a, b) for a, b in mapping.items() if b in self.other.codes),
        )

    def _pair(self, code: str, new: str) -> float:
        return self._shares(code, new) + self._correlations(code, new) + self._words(code, new)

    @cached_property
    def _rows(self) -> tuple[int, int]:
        return evidence.rows_of(self.own, self.other)

    def _share(self, entry: Entry, code: str | None) -> float:
        if code not in entry.codes:
            return min(_hidden(entry), _FEWEST_HIDDEN / (entry.rows or evidence.UNKNOWN_ROWS))
        return share if (share := entry.codes[code].share) is not None else 1 / len(entry.codes)

    def _shares(self, code: str | None, new: str) -> float:
        if new in self.other.codes and self.other.codes[new].share is None:
            return 0.0
        shares = self._share(self.own, code), self._share(self.other, new)
        return evidence.of_shares(*shares, self._rows, self.maybe_alike)

    def _correlations(self, code: str, new: str) -> float:
        if not self.related:
            return 0.0
        own = self.own.codes[code].correlation
        theirs = _correlation(self.other, new)
        return evidence.of_correlations(evidence.paired(own, theirs), self._rows)

    def _words(self, code: str, new: str) -> float:
        """Digits say nothing, unless a meaning or a value label stands behind them."""
        mine, theirs = (
            [text for text in (name, entry.codes[name].meaning) if text]
            for name, entry in ((code, self.own), (new, self.other))
        )
        found = [
            _CONVENTION if names.truth(a) == b or names.truth(b) == a else names.likeness(a, b)
            for a, b in product(mine, theirs)
            if not (_WHOLE.fullmatch(a) and _WHOLE.fullmatch(b))
        ]
        return max([*found, float(self.own.codes[code].meaning == new)])


def _hidden(entry: Entry) -> float:
    """The share of the rows whose codes are not listed."""
    shares = [own.share for own in entry.codes.values()]
    return 0.0 if None in shares else max(1 - math.fsum(filter(None, shares)), 0)


def _correlation(entry: Entry, code: str) -> dict[str, float]:
    """The unlisted rest of a column goes the other way than its one listed code."""
    if code in entry.codes or len(entry.codes) != 1:
        return entry.codes.get(code, Code()).correlation
    return {name: -own for name, own in next(iter(entry.codes.values())).correlation.items()}


def changes(recoding: Recoding) -> list[tuple[Mapping, float]]:
    """The candidates that change something, each once and with its lead, the likeliest first."""
    found: dict[tuple[str, ...], tuple[Mapping, float]] = {}
    for mapping, cost in recoding.candidates():
        if mapping != recoding.unchanged:
            lead, key = recoding.lead(mapping) - cost, tuple(mapping.values())
            found[key] = mapping, max(lead, found.get(key, (None, lead))[1])
    return sorted(found.values(), key=lambda each: -each[1])
