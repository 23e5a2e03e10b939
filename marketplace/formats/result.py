"""result.json. Formats 1 and 2 have their notes as sentences alone, and 1 has no verdict.

Format 4 adds `seen`, `owned`, `settling_offer`, `measured_gain` and two fields of each seller.
Format 5 adds `time`, `buyer`, `subject` and `currency`.
"""

from typing import Any

Json = dict[str, Any]


def upgrade_result(stored: Any) -> Any:
    """Whatever is no result of an older format comes back as it is."""
    if not isinstance(stored, dict) or stored.get("format") not in (1, 2, 3, 4):
        return stored
    notes = {} if stored["format"] >= 3 else {"notes": remarks(stored.get("warnings", []))}
    return stored | notes | {"format": 5}


def remarks(sentences: list[str]) -> list[Json]:
    return [{"code": "remark", "values": {"text": text}} for text in sentences]
