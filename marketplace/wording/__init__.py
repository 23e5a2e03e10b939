"""Numbers and names as people read them."""

import json
import re

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[-+=@]\s*\S|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def money(value: float | None, currency: str | None = None) -> str:
    if value is None:
        return ""
    amount = f"{value:,.2f}" if value == 0 or abs(value) >= 0.1 else f"{value:.2g}"
    return f"{amount} {currency}" if currency else amount


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def moment(time: str | None) -> str:
    return f"{time[:16].replace('T', ' ')} UTC" if time else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def ordinal(place: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(place % 10, "th")
    return f"{place}{'th' if 11 <= place % 100 <= 13 else ending}"


def listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def filled_columns(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """A table without the columns that are empty throughout."""
    names = [name for name in rows[0] if any(row.get(name) for row in rows)] if rows else []
    return [{name: row.get(name, "") for name in names} for row in rows]


def escaped(text: str) -> str:
    """On one line, with control characters spelled out, so that different texts stay different."""
    return _CONTROL.sub(lambda found: json.dumps(found[0])[1:-1], text)


def harmless(cell: str) -> str:
    """A spreadsheet takes a cell that starts with an apostrophe for text, and runs nothing."""
    return "'" * bool(_FORMULA.match(cell) and not _NUMBER.fullmatch(cell)) + escaped(cell)


def printable(text: str) -> str:
    """Without the control characters that a terminal would obey, or that SVG forbids."""
    return "".join(filter(str.isprintable, text))
