"""Decisions that rest on all of a file's rows, made alike whether it is read whole or in parts.

A rule of the reader does not look at cells. It is given *facts*, which add up over the parts of a
file: numbers are summed, sets are joined, and of anything else the first counts. A fact that is
0, empty or None is left out.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, TypeVar

from marketplace.errors import InputError

Facts = dict[Any, Any]
T = TypeVar("T")


class Survey:
    """Of a file that is in hand as a whole."""

    def settle(self, matter: Hashable, facts: Facts, rule: Callable[[Facts], T]) -> T:
        """What the rule makes of the whole file, given the facts of the rows in hand."""
        return rule(self._of_all_rows(matter, {k: own for k, own in facts.items() if own}, rule))

    def anywhere(self, matter: Hashable, here: Any) -> bool:
        return self.settle(matter, {matter: bool(here)}, bool)

    @contextmanager
    def first_fault(self, matter: Hashable) -> Iterator[None]:
        """For a check of single cells, so that the file's first fault is the one that is named."""
        fault = None
        try:
            yield
        except InputError as error:
            fault = error.args[0]
        self.settle(matter, {"fault": fault}, _refuse)

    def _of_all_rows(self, matter: Hashable, facts: Facts, rule: Callable[[Facts], Any]) -> Facts:
        return facts


class Pass(Survey):
    """One pass over the parts of a file. Each is read by the facts that are known so far.

    If a later part overturns a decision, the file must be read again, knowing all that this pass
    has found. An error is a decision too, since later rows may lift a doubt or hold a prior fault.
    """

    def __init__(self, earlier: "Pass | None" = None) -> None:
        self._known: dict[Hashable, Facts] = earlier._found if earlier else {}
        self._found: dict[Hashable, Facts] = {}
        self._made: dict[Hashable, tuple[Callable[[Facts], Any], Any]] = {}
        self.overturned = False

    @property
    def stands(self) -> bool:
        """Whether every part was read as the facts of all of them together demand."""
        return not self.overturned and all(
            _outcome(rule, self._found[matter]) == made
            for matter, (rule, made) in self._made.items()
        )

    def _of_all_rows(self, matter: Hashable, facts: Facts, rule: Callable[[Facts], Any]) -> Facts:
        found = self._found.setdefault(matter, {})
        for key, own in facts.items():
            found[key] = _joined(found[key], own) if key in found else own
        outcome = _outcome(rule, facts := found | self._known.get(matter, {}))
        self.overturned |= self._made.setdefault(matter, (rule, outcome))[1] != outcome
        return facts


def _joined(first: Any, later: Any) -> Any:
    if isinstance(first, Real):
        return first + later
    return first | later if isinstance(first, set) else first


def _outcome(rule: Callable[[Facts], Any], facts: Facts) -> Any:
    try:
        return rule(facts)
    except InputError as error:
        return InputError, error.args


def _refuse(facts: Facts) -> None:
    if facts:
        raise InputError(facts["fault"])
