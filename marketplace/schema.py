"""The one description of rows and labels that all parties agree on."""

import math
import unicodedata
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from marketplace.records import Frozen, Task

Kind = Literal["table", "array", "images"]


def fold(name: str) -> str:
    """The form in which names are compared: without case or stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def label_key(label: str) -> str:
    """As `fold`, and 1, 01 and 1.0 are one label."""
    text = fold(label)
    whole, _, decimals = text.replace(",", ".").partition(".")
    if whole.removeprefix("-").isdecimal() and decimals in ("", "0", "00"):
        return str(int(whole))
    return text


def label_order(label: str) -> tuple[int, int, str]:
    """Whole numbers by value, then text."""
    key = label_key(label)
    return (0, int(key), "") if key.removeprefix("-").isdecimal() else (1, 0, key)


class Column(Frozen):
    """A numeric column, or with `categories` one that becomes a 0/1 feature for each of them."""

    name: str
    categories: list[str] | None = None


class Schema(Frozen):
    """A model's input is (features - centre) / scale, with one entry or one for each feature."""

    kind: Kind
    shape: tuple[PositiveInt, ...]
    task: Task
    columns: list[Column] = Field(default_factory=list)
    array_order: list[str] = Field(default_factory=list)  # the columns of a bare array
    centre: list[float] = Field(default_factory=lambda: [0.0])
    scale: list[PositiveFloat] = Field(default_factory=lambda: [1.0])
    labels: list[str] = Field(default_factory=list)
    target_centre: float = 0.0
    target_scale: PositiveFloat = 1.0
    encoder: str | None = None  # for the distance
    encoder_width: PositiveInt | None = None
    head: bool = False  # whether the model, too, reads the encoder's features

    def widened(self, columns: list[Column]) -> "Schema":
        """A table's schema with the 0/1 features of further categories after its own."""
        if not (added := sum(len(column.categories or ()) for column in columns)):
            return self
        scaling = {"centre": self.centre + [0.0] * added, "scale": self.scale + [1.0] * added}
        wider = {"columns": self.columns + columns, "shape": (self.shape[0] + added,)}
        return self.model_copy(update=scaling | wider)

    @property
    def outputs(self) -> int:
        return len(self.labels) if self.task == "classification" else 1

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.feature_width,) if self.head else self.shape

    @property
    def feature_width(self) -> int:
        """How many features of a row enter the distance."""
        return self.encoder_width or math.prod(self.shape)
