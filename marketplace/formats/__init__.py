"""Every older layout of a stored file, and how it becomes today's when the file is opened.

No other code knows of them. An upgrade leads from one format to the next, and works on plain data
and not on today's records, which go on changing. A record of YAML or JSON is upgraded in memory by
`upgraded`, and a SQLite file on the disk by `database.connect`.
"""

from collections.abc import Callable, Mapping
from typing import Any

Record = dict[str, Any]


def upgraded(record: Any, upgrades: Mapping[int, Callable[[Record], Record]]) -> Any:
    """One that names no `format` has the first. What is of no older format is returned as it is."""
    for number, upgrade in sorted(upgrades.items()):
        if isinstance(record, dict) and record.get("format", 1) == number:
            record = upgrade(record) | {"format": number + 1}
    return record


def only_adds_fields(record: Record) -> Record:
    """The upgrade to a format whose new fields, if left out, mean what the old format did."""
    return record
