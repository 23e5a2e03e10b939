"""The base of every record that is stored or sent, and the words that they share."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

Task = Literal["classification", "regression", "counts", "survival"]
# What a party's labels look like. Times come with events, and counts with exposures. Under a
# guarantee a seller leaves the others untold, since one row can decide between them.
LabelKind = Literal[
    "none", "text", "classes", "numbers", "scattered", "unclear", "untold", "times", "counts"
]
USUAL_TASKS: dict[LabelKind, Task] = {
    "text": "classification",
    "classes": "classification",
    "numbers": "regression",
    "scattered": "regression",
    "times": "survival",
    "counts": "counts",
}
Role = Literal["seller", "buyer"]


class Frozen(BaseModel):
    """An immutable record that rejects unknown fields and numbers that are not finite."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        populate_by_name=True,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


class Member(Frozen):
    """A party of a federation."""

    name: str
    role: Role
    key: str  # the public key, as the SuperLink reports it


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
