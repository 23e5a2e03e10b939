"""How a party's file is read under a guarantee. Once that is settled, it stays as it is.

It settles by itself where no person's rows could tip it. Otherwise, or if a later version of the
file reads differently, the owner confirms it. The worker and the owner's commands share the record.
"""

import logging
from pathlib import Path
from typing import Literal

from marketplace.config.reading import ReadOptions
from marketplace.data.dataset import Dataset
from marketplace.data.decisions import Reading, differences
from marketplace.errors import InputError
from marketplace.files import read_record, write_whole
from marketplace.records import Frozen
from marketplace.wording import printable

_NAMED = 3  # doubts in a message


class FixedReading(Frozen):
    format: Literal[1] = 1
    fixed: dict[str, str]  # each matter's outcome
    found: dict[str, str]  # in the file as it is now
    doubts: list[str]  # the matters that wait for the owner

    def question(self) -> str:
        matters = [*self.lines()[:_NAMED], *["and more"] * (len(self.doubts) > _NAMED)]
        return f"This has changed, or hangs on a few rows: {'; '.join(matters)}."

    def lines(self) -> list[str]:
        """The matters in doubt."""
        return [
            f"{matter}: {self.found.get(matter, 'as usual')}"
            + (f", in place of {self.fixed[matter]}" if matter in self.fixed else "")
            for matter in self.doubts
        ]


def _path(state: Path, scope: str) -> Path:
    """The rules that an owner has confirmed for a buyer make a reading of its own."""
    return state / f"reading{'-' * bool(scope)}{scope}.json"


def fixed_reading(state: Path, scope: str = "") -> FixedReading | None:
    return read_record(path, FixedReading) if (path := _path(state, scope)).exists() else None


def _readings(state: Path) -> dict[Path, FixedReading]:
    return {path: read_record(path, FixedReading) for path in sorted(state.glob("reading*.json"))}


def open_doubts(state: Path) -> list[str]:
    return list(dict.fromkeys(line for own in _readings(state).values() for line in own.lines()))


def settle_reading(
    state: Path, data: Dataset, options: ReadOptions, scope: str = ""
) -> FixedReading:
    """Compare the file with what is fixed, and fix whatever is new and beyond doubt."""
    reading, kept = Reading(data, options), fixed_reading(state, scope)
    fixed, found = kept.fixed if kept else {}, reading.decisions
    # A column that has gone changes no other. Any other matter that has gone is now as usual.
    fixed = {key: own for key, own in fixed.items() if key in found or "column '" not in key}
    unsettled = differences(found, fixed)
    doubts = [matter for matter in unsettled if matter in fixed]
    if kept is None or unsettled:
        doubts += [m for m in reading.doubts() if m not in doubts and m not in fixed]
    _keep(
        _path(state, scope),
        now := FixedReading(fixed=fixed if doubts else found, found=found, doubts=doubts),
    )
    if doubts:
        logging.getLogger("fedmarket").warning(
            printable(
                f"{data.path}: {now.question()} It joins no study under a guarantee until you "
                f"confirm that with `fedmarket confirm {state}`."
            )
        )
    return now


def confirm_reading(state: Path) -> list[str]:
    """Returns what was in doubt."""
    if not (kept := _readings(state)):
        raise InputError(f"{state} has no reading to confirm; start the party's worker first")
    lines = open_doubts(state)
    for path, own in kept.items():
        _keep(path, FixedReading(fixed=own.found, found=own.found, doubts=[]))
    return lines


def _keep(path: Path, reading: FixedReading) -> None:
    write_whole(path, reading.model_dump_json(indent=2) + "\n")
