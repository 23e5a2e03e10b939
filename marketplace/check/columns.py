"""The findings about each column, from the sketches of all parties or of an owner alone."""

import math
from collections.abc import Iterator
from functools import cache, partial
from statistics import median_low
from typing import Any, Literal, NamedTuple

from marketplace.check import units
from marketplace.check.codes import Codes, other_labels
from marketplace.check.relations import MOST_RELATED, entry_of
from marketplace.check.scales import Scales, is_small_count, odd_ones
from marketplace.codes import label_key
from marketplace.federation.profile import Profile, Question, Sketch
from marketplace.notes import Note, note

Sketches = dict[str, Sketch]  # of one column, by party

_NEARLY_EMPTY, _OFTEN_MISSING, _MORE_MISSING = 0.9, 1 / 3, 0.25  # shares of the rows
# A column is constant by mistake if this share of its cells, and so many, should have differed.
_VARIED_SHARE, _VARIED_CELLS = 0.1, 15
_SOME_ZEROS, _FEWEST_ZEROS = 0.05, 10  # the share of the cells, and their number
_GIVEN_AWAY, _ORDINARY = 0.9, 0.5  # shares of the label's variance that one column explains
_ALIKE = 0.3  # the greatest `excuse` between parties whose labels count as the same


class Subject(NamedTuple):
    """What a sketch is of: a column by its name, a feature by its number, or a whole part."""

    column: str | None = None
    feature: int | None = None
    part: Literal["label", "features"] | None = None

    def finding(self, code: str, party: str | None, **values: Any) -> Note:
        parties = [] if party is None else [party]
        if self.column is not None:
            return note(code, parties, [self.column], **values)
        if self.feature is not None:
            return note(code, parties, feature=self.feature, **values)
        return note(code, parties, part=self.part, **values)


_LABEL, _FEATURES = Subject(part="label"), Subject(part="features")


def subjects(asked: Question, profile: Profile) -> dict[Subject, Sketch]:
    """A party's sketches."""
    numeric = [_FEATURES] if asked.sketches == "rows" else _numeric(asked, len(profile.sketches))
    found = dict(zip(numeric, profile.sketches, strict=False))
    found |= {
        Subject(name): profile.category_sketches.get(name, Sketch()) for name in asked.categories
    }
    return found | ({_LABEL: profile.target_sketch} if profile.target_sketch else {})


def _numeric(asked: Question, count: int) -> list[Subject]:
    return list(map(Subject, asked.columns)) or [Subject(feature=n) for n in range(count)]


def own_findings(asked: Question, profile: Profile) -> Iterator[Note]:
    """All that can be seen without another party to compare with."""
    for subject, own in subjects(asked, profile).items():
        yield from _strays(None, subject, own, odd_zeros=own.code == 0)
        if own.copies_label:
            yield subject.finding("check.leak", None)
        if _constant(own):
            yield subject.finding("check.constant", None, value=own.usual)
        if own.rows and _missing(own) >= _OFTEN_MISSING:
            yield _empty(None, subject, own)


class Comparison:
    """The buyer comes first in `profiles`."""

    def __init__(self, asked: Question, profiles: dict[str, Profile]) -> None:
        self._asked, self._profiles, self._buyer = asked, profiles, next(iter(profiles))
        self._shares = {party: _class_shares(profile) for party, profile in profiles.items()}
        self._excuse = cache(self._label_distance)

    def findings(self) -> Iterator[Note]:
        columns: dict[Subject, Sketches] = {}
        for party, profile in self._profiles.items():
            for subject, own in subjects(self._asked, profile).items():
                columns.setdefault(subject, {})[party] = own
        narrow = len(columns) <= MOST_RELATED + 1
        entries = {
            party: {
                name: entry_of(own[party], name not in self._asked.categories)
                for subject, own in columns.items()
                if (name := subject.column) and party in own and own[party].tame and narrow
            }
            for party in self._profiles
        }
        yield from (coded := list(Codes(entries, self._same_classes).findings()))
        yield from other_labels(entries, {p: own.labels for p, own in self._profiles.items()})
        explained = {(*own.parties, *own.columns) for own in coded}
        for subject, sketches in columns.items():
            # A column that is wholly empty or absent has a note from its header.
            present = {party: own for party, own in sketches.items() if own.known}
            apart = self._units(subject, present)
            yield from (
                found for found in apart if (*found.parties, *found.columns) not in explained
            )
            for party in present:
                yield from self._faults(party, subject, present)

    def rough_findings(self) -> Iterator[Note]:
        """All that moments can show which were found under noise."""
        count = len(self._profiles[self._buyer].moments)
        numeric = _numeric(self._asked, count)
        for number in range(count):
            sizes = {p: units.rough_size(own.moments[number]) for p, own in self._profiles.items()}
            known = {party: size for party, size in sizes.items() if size}
            subject = _FEATURES if self._asked.moments == "shared" else numeric[number]
            for party, _ in odd_ones(known, partial(_roughly_differ, known)):
                yield subject.finding("check.units", party)

    def _units(self, subject: Subject, sketches: Sketches) -> Iterator[Note]:
        """Labels really differ between sites, and excuse nothing of their own."""
        excuse = (lambda a, b: 0.0) if subject == _LABEL else self._excuse
        scales = Scales(
            subject.column or "",
            sketches,
            excuse,
            lambda a, b: self._covers(a, b) and self._covers(b, a),
        )
        for code, party, values in scales.findings(subtle=subject != _LABEL):
            yield subject.finding(code, party, **values)

    def _same_classes(self, a: str, b: str) -> bool:
        """How a column goes with one class depends on which other classes there are."""
        return max(len(self._shares[a]), len(self._shares[b])) <= 2 or self._excuse(a, b) <= _ALIKE

    def _faults(self, party: str, subject: Subject, sketches: Sketches) -> Iterator[Note]:
        own = sketches[party]
        others = {name: other for name, other in sketches.items() if name != party and other.tame}
        yield from _strays(party, subject, own, self._odd_zeros(party, own, others))
        if (own.copies_label or own.telling >= _GIVEN_AWAY) and self._leaks(party, own, others):
            yield subject.finding("check.leak", party)
        if _constant(own) and self._should_vary(party, own, others):
            yield subject.finding("check.constant", party, value=own.usual)
        if (missing := _missing(own)) >= _OFTEN_MISSING:
            fullest = min(sketches.values(), key=_missing)
            chance = 2 * math.sqrt(1 / own.rows + 1 / fullest.rows)
            if missing >= _NEARLY_EMPTY or missing - _missing(fullest) >= max(
                _MORE_MISSING, chance
            ):
                yield _empty(party, subject, own)

    def _odd_zeros(self, party: str, own: Sketch, others: Sketches) -> bool:
        """Whether it has many zeros, and a party with the same classes has next to none.

        The zeros must also lie apart from the values of either, or the other values must be alike.
        """
        if own.zeros < max(_SOME_ZEROS * own.tame, _FEWEST_ZEROS) and own.code != 0:
            return False
        values = units.Values.of(own)
        for name, other in others.items():
            expected = own.zeros / own.tame * other.tame
            if expected < _FEWEST_ZEROS or other.zeros > expected / 20:
                continue
            theirs = units.Values.of(other)
            varied = len(set(other.bins)) > 3 and not (is_small_count(own) or is_small_count(other))
            alike = values and theirs and units.alike(values, theirs) and varied
            apart = own.code == 0 or (varied and 2 * other.bins[0] > other.bins[-1] - other.bins[0])
            if self._covers(name, party) and (apart or alike):
                return True
        return False

    def _leaks(self, party: str, own: Sketch, others: Sketches) -> bool:
        """An honest column may well tell a few of the classes apart, so all must be there.

        A seller with none of the buyer's classes may only spell them differently.
        """
        wanted = self._shares[self._buyer].keys()
        known = [name for name, own in self._shares.items() if wanted & own.keys()]
        if not all(self._covers(party, name) for name in known or self._profiles):
            return False
        alike = [other for name, other in others.items() if self._excuse(party, name) <= _ALIKE]
        telling = [other.telling for other in alike if other.known >= 30]
        return own.copies_label or (bool(telling) and max(telling) <= _ORDINARY)

    def _should_vary(self, party: str, own: Sketch, others: Sketches) -> bool:
        """Whether it varies at most of the others, by more than their other labels explain."""
        shares = [
            _varied_share(other, own.usual) - self._excuse(party, name) - 1 / math.sqrt(other.tame)
            for name, other in others.items()
            if not _constant(other)
        ]
        share = median_low(shares or [0.0])
        return share >= _VARIED_SHARE and share * own.tame >= _VARIED_CELLS

    def _covers(self, party: str, other: str) -> bool:
        """Whether `party` has the classes of nearly all the rows of `other`."""
        own = self._shares[party]
        return sum(share for key, share in self._shares[other].items() if key not in own) < 0.05

    def _label_distance(self, a: str, b: str) -> float:
        """The share of one party's rows whose labels would have to change to match the other's."""
        if self._shares[a] and self._shares[b]:
            return 1 - sum(
                min(s, self._shares[b].get(key, 0)) for key, s in self._shares[a].items()
            )
        targets = [self._profiles[party].target_sketch for party in (a, b)]
        first, second = (own and units.Values.of(own) for own in targets)
        if first and second:  # Targets in other units excuse nothing.
            apart = units.separation(first.quantiles, second.quantiles)
            return apart if apart < units.APART else 0.0
        # A buyer without labels may have any of the classes on sale.
        if own := self._shares[a] or self._shares[b]:
            return 1 - len(own) / len(set().union(*self._shares.values()))
        return 0.0


def _roughly_differ(sizes: dict[str, float], a: str, b: str) -> bool:
    return max(sizes[a] / sizes[b], sizes[b] / sizes[a]) >= units.GROSS_FACTOR


def _class_shares(profile: Profile) -> dict[str, float]:
    """The classes that are too small to be counted share the rest of the rows evenly."""
    if not profile.labelled_rows:
        return {}
    counts = {label_key(label): rows for label, rows in profile.class_rows.items()}
    small = set(map(label_key, profile.labels)) - counts.keys()
    rest = max(profile.labelled_rows - sum(counts.values()), 0) / max(len(small), 1)
    return {
        key: rows / profile.labelled_rows
        for key, rows in (dict.fromkeys(small, rest) | counts).items()
    }


def _strays(party: str | None, subject: Subject, own: Sketch, odd_zeros: bool) -> Iterator[Note]:
    code, rows = (own.code, own.code_count) if own.code else (0, own.zeros * odd_zeros)
    if rows:
        yield subject.finding("check.code", party, value=code, rows=rows)
    if own.wild:
        yield subject.finding("check.wild", party, rows=own.wild)


def _varied_share(sketch: Sketch, value: float | None) -> float:
    """About the share of the cells that hold neither `value` nor the column's own usual one."""
    same = (
        sketch.zeros
        if value == 0
        else 0
        if len(set(sketch.bins)) == len(sketch.bins) > 3
        else sketch.tame / 2
    )
    return 1 - (sketch.usual_count or same) / sketch.tame


def _constant(sketch: Sketch) -> bool:
    """One that is nearly empty is reported as that."""
    return 0 < sketch.tame == sketch.usual_count and _missing(sketch) < _NEARLY_EMPTY


def _missing(sketch: Sketch) -> float:
    return 1 - sketch.known / sketch.rows


def _empty(party: str | None, subject: Subject, own: Sketch) -> Note:
    return subject.finding("check.empty", party, missing=own.rows - own.known, rows=own.rows)
