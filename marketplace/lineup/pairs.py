"""Which column of a file is which of a dictionary, and the rules that would make it the same.

A rule is sure only on clear evidence. What is merely likely is told to the owner as a doubt.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from marketplace.dictionary import Code, Entries, Entry
from marketplace.errors import some
from marketplace.lineup import evidence, names
from marketplace.lineup.evidence import CLEAR, SURE
from marketplace.lineup.recoding import Recoding, assignment, changes, is_coded
from marketplace.lineup.rules import Rule
from marketplace.lineup.units import conversions, reflection, through
from marketplace.schema import fold
from marketplace.wording import number

_MOST_UNNAMED = 200  # columns on each side that are compared by their values
_SAME_KIND, _OTHER_KIND = 2.0, -8.0
_BY_SHARES = 2.0  # Beside one other party, shares alone say even less.
_FEW = 30  # rows, with which a code may well be missing from a dictionary
_DIGITS = re.compile(r"-?\d+(\.\d+)?")


@dataclass(frozen=True)
class Pair:
    """The file's column `old` beside the dictionary's `new`."""

    old: str
    new: str
    own: Entry
    other: Entry
    related: bool = True  # as in `Recoding`

    @property
    def coded(self) -> bool:
        sides = self.own, self.other
        worded = any(side.kind == "category" for side in sides)
        return all(side.codes for side in sides) and (worded or all(map(is_coded, sides)))

    @cached_property
    def recoding(self) -> Recoding:
        return Recoding(self.own, self.other, self.related, maybe_alike=True)

    @cached_property
    def likeness(self) -> float:
        texts = [self.old, self.own.meaning], [self.new, self.other.meaning]
        return max(names.likeness(a, b) for a in texts[0] for b in texts[1])

    def fit(self) -> float:
        """The evidence that they are one column. Values seldom outweigh a name."""
        values = self._values()
        named = self.likeness >= names.SHORTENED and values != _OTHER_KIND
        return self.likeness + (max(values, -1) if named else values)

    def _values(self) -> float:
        own, other = self.own, self.other
        if self.coded:
            found, counts = self.recoding, (len(own.codes), len(other.codes))
            fits = [found.fit(mapping) - cost - CLEAR for mapping, cost in found.candidates()]
            best = max([found.fit(found.unchanged) - SURE * found.foreign, *fits])
            return best + _SAME_KIND * (2 * min(counts) / max(counts) - 1.5)
        if own.kind != other.kind:
            return _OTHER_KIND
        if own.kind in ("date", "text"):
            return _SAME_KIND
        if own.rows and other.rows and is_coded(own) != is_coded(other):
            return -_SAME_KIND
        pairs = evidence.paired(own.correlation, other.correlation)
        alike = evidence.of_correlations(pairs, evidence.rows_of(own, other))
        return conversions((self.old, self.new), own, other)[0].fit + max(alike, -1)

    def rename(self) -> Rule:
        why = "The names are alike." if self.likeness else "No other column fits it as well."
        if self.coded:
            why += f" It has {len(self.own.codes)} codes, and {len(self.other.codes)} are listed."
        elif self.own.usual and self.other.usual:
            why += f" It is {_range(self.own.usual)} here, and {_range(self.other.usual)} there."
        return Rule(reading={"rename": {self.old: self.new}}, why=why)

    def rules(self) -> Iterator[Rule]:
        """Those about its cells."""
        if self.coded:
            yield from self._recode()
        elif self.own.kind == self.other.kind == "number":
            yield from self._convert()

    def kind(self) -> Iterator[Rule]:
        """Digits would be read as a quantity."""
        codes = self.other.codes if self.other.kind == "category" else {}
        digits = bool(codes) and all(map(_DIGITS.fullmatch, codes))
        if digits and (self.own.kind == "number" or self.recoding.foreign):
            why = "The dictionary has its codes as categories."
            yield Rule(reading={"categorical": [self.new]}, why=why)

    def _recode(self) -> Iterator[Rule]:
        found = self.recoding
        # Shares that agree closely are no reason to change codes that could be the same.
        options = changes(
            found if found.foreign else replace(found, by_shares=_BY_SHARES, maybe_alike=False)
        )
        if not options or (options[0][1] <= SURE / 2 and not found.foreign):
            return
        (mapping, lead), *others = options
        changed = {old: new for old, new in mapping.items() if old != new}
        whole = all(new in self.other.codes or self._is_rare(old) for old, new in mapping.items())
        clear = all(lead - other > SURE / 2 for _, other in others)
        # Among many classes or categories, the two may simply have different ones.
        fits = found.fit(mapping) > 0 or max(len(self.own.codes), len(self.other.codes)) < 3
        sure = whole and clear and fits and (found.foreign or lead > SURE)
        why = "; ".join(self._compared(old, new) for old, new in changed.items())
        if found.foreign and (
            left := [old for old in mapping if mapping[old] == old not in self.other.codes]
        ):
            why += (
                f". The dictionary lists nothing for {some(left)}, which you must recode yourself"
            )
        yield Rule(reading={"recode": {self.new: changed}}, why=f"{why}.", sure=sure)

    def _is_rare(self, code: str) -> bool:
        return (self.own.codes[code].share or 0) * (self.other.rows or 0) < _FEW

    def _compared(self, old: str, new: str) -> str:
        own, other = self.own.codes[old], self.other.codes.get(new, Code())
        text = f"'{old}' is {own.share or 0:.0%} here, and '{new}'"
        text += f" ({other.meaning})" * bool(other.meaning)
        text += f" {other.share:.0%} there" if other.share is not None else " has no share there"
        if pairs := evidence.paired(own.correlation, other.correlation):
            here, there = max(pairs, key=lambda pair: abs(pair[1]))
            text += f", with correlations of {here:+.2f} and {there:+.2f}"
        return text

    def _convert(self) -> Iterator[Rule]:
        own, other = self.own, self.other
        turned = evidence.of_opposites(own, other) if self.related else 0.0
        if turned > SURE / 2 and (turn := reflection(own, other)):
            why = "It goes with the label the other way round than there."
            yield Rule.converting(self.new, turn.rule, why, turned > SURE and not turn.rule.plus)
            return
        best, *others = found = conversions((self.old, self.new), own, other)
        second = next(each for each in others if each.is_named or not best.is_named)
        lead = best.fit - next(each.fit for each in found if not each.units)
        if lead < CLEAR:
            return
        why = f"This converts {best.units}{'' if best.is_likely else ', though no name says so'}."
        if own.usual and other.usual:
            after = through(own.usual, best.rule)
            why += f" It is {_range(own.usual)}, would be {_range(after)}, and there is "
            why += f"{_range(other.usual)}."
        sure = lead > SURE and best.fit - second.fit > CLEAR and best.fit > -SURE / 2
        if not best.is_named:  # Then the values alone must fit well, and single it out.
            values = sorted(each.fit + each.cost for each in others)
            sure &= best.is_likely and best.fit + best.cost > max(SURE, values[-1] + CLEAR / 3)
        yield Rule.converting(self.new, best.rule, why, sure)


def _range(usual: evidence.Usual) -> str:
    return f"mostly {number(usual[0])} to {number(usual[2])}"


def pair_up(own: Entries, wanted: Entries) -> Iterator[tuple[Pair, float]]:
    """Each with the evidence by which it leads all other ways to pair the columns."""
    by_key = {fold(name): name for name in wanted}
    olds = [name for name in own if fold(name) not in by_key][:_MOST_UNNAMED]
    for name in own:
        if new := by_key.pop(fold(name), None):
            yield Pair(name, new, own[name], wanted[new]), math.inf
    if not olds or not (news := list(by_key.values())[:_MOST_UNNAMED]):
        return
    pairs = [[Pair(old, new, own[old], wanted[new]) for new in news] for old in olds]
    prior = math.log(max(len(olds), len(news))) / 2
    scores = np.array([[pair.fit() - prior for pair in row] for row in pairs]).clip(0)

    def total(table: np.ndarray) -> float:
        return sum(table[at] for at in assignment(table))

    best = total(scores)
    for a, b in assignment(scores):
        if scores[a, b] > 0:
            (without := scores.copy())[a, b] = 0
            yield pairs[a][b], best - total(without)
