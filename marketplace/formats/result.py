"""result.json. Formats 1 and 2 have their notes as sentences alone, and 1 has no verdict."""

from typing import Any

Json = dict[str, Any]


def upgrade_result(stored: Any) -> Any:
    """Whatever is no result of an older format comes back as it is."""
    if not isinstance(stored, dict) or stored.get("format") not in (1, 2):
        return stored
    return stored | {"format": 3, "notes": remarks(stored.get("warnings", []))}


def remarks(sentences: list[str]) -> list[Json]:
    return [{"code": "remark", "values": {"text": text}} for text in sentences]
