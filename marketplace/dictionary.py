"""A data dictionary: what a party's columns are called and mean, with coarse summaries of them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from marketplace.config.limits import Bound
from marketplace.files import as_yaml, read_model, write_whole
from marketplace.records import Frozen

DICTIONARY_FILE = "dictionary.yaml"
MOST_CODES = 12  # that a summary lists
HIGHER = "higher"  # in place of a class, where the labels are quantities
Words = Annotated[str, Field(max_length=2_000)]
# With each class. Of two classes, only the second is listed.
Correlations = Annotated[dict[str, Annotated[float, Field(ge=-1, le=1)]], Field(max_length=100)]
_HEAD = """\
# A data dictionary. Fill in what is predicted, and each column's meaning and unit.
# Whoever gets this file reads all of it, so remove what you would not publish.
# usual: about the 10th, 50th and 90th percentile of the values other than 0
# correlation: with the label's classes, or with higher labels
"""


class Code(Frozen):
    meaning: Words = ""
    share: float | None = Field(None, ge=0, le=1)  # of the filled cells
    correlation: Correlations = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _meaning_alone(cls, code: Any) -> Any:
        return code if isinstance(code, dict | Code) else {"meaning": "" if code is None else code}


class Entry(Frozen):
    """One column. Numbers that take only a few values have `codes` too."""

    kind: Literal["number", "category", "text", "date"] = "number"
    meaning: Words = ""
    unit: Words = ""
    rows: NonNegativeInt | None = Field(None, lt=2**53)  # about so many cells are filled
    usual: tuple[Bound, Bound, Bound] | None = None
    correlation: Correlations = Field(default_factory=dict)
    codes: dict[str, Code] = Field(default_factory=dict, max_length=1_000)

    @model_validator(mode="before")
    @classmethod
    def _left_blank(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return {} if entry is None else entry
        return {name: value for name, value in entry.items() if value is not None}

    @field_validator("codes", mode="before")
    @classmethod
    def _listed(cls, codes: Any) -> Any:
        return {str(code): "" for code in codes} if isinstance(codes, list) else codes


Entries = dict[str, Entry]  # by column


class Dictionary(Frozen):
    format: Literal[1] = 1
    predicts: Words = ""  # in the buyer's words
    label: str | None = None  # which of the columns that is
    event: str | None = None  # as in `data.event`
    exposure: str | None = None
    columns: Entries = Field(max_length=20_001)

    @field_validator("predicts", mode="before")
    @classmethod
    def _left_blank(cls, words: Any) -> Any:
        return "" if words is None else words

    @model_validator(mode="after")
    def _has_its_columns(self) -> Self:
        for role in "label", "event", "exposure":
            if (name := getattr(self, role)) is not None and name not in self.columns:
                raise ValueError(f"the {role} '{name}' must be one of the columns")
        return self

    @property
    def features(self) -> Entries:
        return {name: own for name, own in self.columns.items() if name != self.label}

    def write(self, path: Path) -> None:
        """With room for the owner's words."""
        content = self.model_dump(mode="json", exclude_none=True)
        for entry in content["columns"].values():
            for own in (entry, *entry["codes"].values()):
                for name in [name for name, value in own.items() if value == {}]:
                    del own[name]
        write_whole(path, _HEAD + as_yaml(content))


def published(path: Path) -> Dictionary | None:
    """An owner publishes a dictionary by putting it there."""
    return read_model(path, Dictionary) if path.exists() else None
