"""What a study or a reader has to say beside its answer. `marketplace.wording.notes` words it."""

from collections.abc import Callable, Iterable
from typing import Any

from pydantic import Field

from marketplace.records import Frozen


class Note(Frozen):
    """Code and tests go by the `code`. The rest fills in the sentence that the code stands for."""

    code: str
    parties: list[str] = Field(default_factory=list)
    columns: list[str] = Field(default_factory=list)
    values: dict[str, Any] = Field(default_factory=dict)


Sentence = str | Callable[[Note], str]


def note(
    code: str, parties: Iterable[str] = (), columns: Iterable[str] = (), **values: Any
) -> Note:
    return Note(code=code, parties=list(parties), columns=list(columns), values=values)
