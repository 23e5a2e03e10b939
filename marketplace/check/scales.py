"""The parties that hold one column of numbers on another scale than the others do."""

from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any

from marketplace.check import units
from marketplace.check.relations import entry_of
from marketplace.federation.profile import Sketch
from marketplace.lineup.evidence import SURE
from marketplace.lineup.recoding import is_coded
from marketplace.lineup.units import usual_conversion

_OVERLAP = 0.3  # Kolmogorov's distance, up to which two parties' values need no explanation


class Scales:
    """The buyer comes first. `excuse` is the share of two parties' rows whose labels differ.

    `covered` says whether each of two has all the classes of the other.
    """

    def __init__(
        self,
        name: str,
        sketches: dict[str, Sketch],
        excuse: Callable[[str, str], float],
        covered: Callable[[str, str], bool],
    ) -> None:
        self._name, self._sketches, self._excuse, self._covered = name, sketches, excuse, covered
        self._values = {p: known for p, own in sketches.items() if (known := units.Values.of(own))}
        self._entry = cache(lambda party: entry_of(sketches[party]))

    def findings(self, subtle: bool) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """The code, the party and the values of each. A `subtle` one needs all others to agree."""
        values, odd = self._values, odd_ones(self._values, self._differ)
        if subtle and not odd and (alone := units.alone_in_scale(values)):
            other = next(party for party in values if party != alone)
            if self._are_quantities(alone, other) and self._excuse(alone, other) <= _OVERLAP:
                odd = [(alone, other)]
        for party, other in odd:
            found: dict[str, Any] = units.difference(values[party], values[other])
            usual = usual_conversion(self._name, self._entry(party), self._entry(other))
            factor = units.plain_factor(values[party], values[other])
            if usual and (usual.is_likely or not factor):
                found["convert"] = usual.rule.model_dump()
            elif factor:
                found["convert"] = {"times": float(f"{1 / factor:.2g}"), "plus": 0.0}
            yield "check.units" if "convert" in found else "check.apart", party, found

    def _differ(self, a: str, b: str) -> bool:
        if units.differ(self._values[a], self._values[b], excuse := self._excuse(a, b)):
            return True
        # Where both have every class, other shares of those move fewer values.
        moved = excuse / (1 + self._covered(a, b))
        own, other = self._values[a].quantiles, self._values[b].quantiles
        return (
            units.separation(own[own != 0], other[other != 0]) > _OVERLAP + moved
            and self._are_quantities(a, b)
            and usual_conversion(self._name, self._entry(a), self._entry(b), SURE) is not None
        )

    def _are_quantities(self, a: str, b: str) -> bool:
        """A column of a few values may fit some conversion by chance."""
        coded = is_coded(self._entry(a)) and is_coded(self._entry(b))
        few = is_small_count(self._sketches[a]) or is_small_count(self._sketches[b])
        return not coded and not (few and 0.5 < self._values[a].size / self._values[b].size < 2)


def odd_ones(parties: Collection[str], differ: Callable[[str, str], bool]) -> list[tuple[str, str]]:
    """Those that differ from the first and from all that are like it, each with whom to compare.

    If the first differs from several others, which are like each other, it is the odd one.
    """
    if len(parties) < 2:
        return []
    first, *rest = parties
    apart = [party for party in rest if differ(party, first)]
    if len(apart) == len(rest) > 1 and not any(differ(party, rest[0]) for party in rest[1:]):
        return [(first, rest[0])]
    alike = [party for party in rest if party not in apart]
    return [(party, first) for party in apart if all(differ(party, other) for other in alike)]


def is_small_count(sketch: Sketch) -> bool:
    """Whether its values other than zero are so few that most runs repeat another's mean."""
    bins = [value for value in sketch.bins if value]
    return 0 < len(set(bins)) <= len(bins) / 2
