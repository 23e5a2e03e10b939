"""The one description of rows and labels that all parties agree on."""

import math
import re
import unicodedata
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from marketplace.records import Frozen, Task
from marketplace.tasks import get_task, task_of

Kind = Literal["table", "array", "images"]
Depth = Literal["bytes", "integers", "floats"]  # how an image stores its values
Windows = dict[Depth, tuple[float, float]]  # the stored values that become the pixels 0 and 255
# Of the features of one cell of free text. At this length, the usual rates and rounds fit a linear
# model of words about as far as a well-chosen penalty would.
TEXT_LENGTH = 8
# Hashed features: of one column, and of all together. With fewer, unrelated words share too many.
_WIDTH, ALL_TEXT_WIDTHS = 8_192, 16_384


# The name of a column that is made of dates: what it tells of them, and whose they are.
CALENDAR = re.compile(r"(weekday|(?:season|hour) (?:sine|cosine)|days|age) \((.*)\)")


def fold(name: str) -> str:
    """The form in which names are compared: without case or stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def calendar_names(names: list[str], dates: dict[str, list[str]]) -> list[str]:
    """Those of these columns that are made of a schema's `dates`."""
    return [name for name in names if (found := CALENDAR.fullmatch(name)) and found[2] in dates]


def held(scaled: np.ndarray, limit: float | None) -> np.ndarray:
    return scaled if limit is None else scaled.clip(-limit, limit)


class Squash(Frozen):
    """asinh((x - origin) / knee): a straight line near the origin, and a logarithm far from it."""

    origin: float
    knee: PositiveFloat

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh((values - self.origin) / self.knee)


class Text(Frozen):
    """How a cell of free text becomes `width` features: by hashing, or through an encoder."""

    width: int = Field(ge=1, le=65_536)
    encoder: str | None = None
    digest: str | None = None  # of the encoder's weights and preprocessing

    @classmethod
    def hashed(cls, columns: int, together: int = ALL_TEXT_WIDTHS) -> "Text":
        """For each of so many `columns` of free text, which have at most `together` features."""
        return cls(width=min(_WIDTH, together // columns))


class Column(Frozen):
    """A column of numbers, of free `text`, or of `categories`, which each become a 0/1 feature."""

    name: str
    categories: list[str] | None = None
    text: Text | None = None

    @property
    def numeric(self) -> bool:
        return self.categories is None and self.text is None

    @property
    def width(self) -> int:
        """The number of its features."""
        if self.text is not None:
            return self.text.width
        return 1 if self.categories is None else len(self.categories)


class Schema(Frozen):
    """A model's input is (features - centre) / scale, with one entry or one for each feature.

    Two kinds of feature need more, and are listed by their numbers. One in `squashed` goes through
    its squash first, and one in `clipped` is held within its own limit afterwards.
    """

    kind: Kind
    shape: tuple[PositiveInt, ...]
    task: Task
    columns: list[Column] = Field(default_factory=list)
    array_order: list[str] = Field(default_factory=list)  # the columns of a bare array
    # The order of the buyer's file, where some columns are no numbers.
    file_order: list[str] = Field(default_factory=list, exclude_if=lambda names: not names)
    centre: list[float] = Field(default_factory=lambda: [0.0])
    scale: list[PositiveFloat] = Field(default_factory=lambda: [1.0])
    squashed: dict[NonNegativeInt, Squash] = Field(default_factory=dict)
    clipped: dict[NonNegativeInt, PositiveFloat] = Field(default_factory=dict)
    labels: list[str] = Field(default_factory=list)
    target_centre: float = 0.0
    target_scale: PositiveFloat = 1.0
    rare_targets: bool = False  # whether labels that lie far off are real, up to `target_limit`
    # For counts and survival: the expected count of a usual row, at some exposures or times.
    baseline: list[tuple[PositiveFloat, PositiveFloat]] = Field(default_factory=list)
    exposure: str | None = None  # the buyer's column, which `predict` reads too
    weighted: bool = False
    # By the name that their calendar columns carry: the columns of the buyer's file that hold them.
    dates: dict[str, list[str]] = Field(default_factory=dict)
    # Training, the distance and the purchased models hold scaled values within these.
    limit: PositiveFloat | None = None
    target_limit: PositiveFloat | None = None
    encoder: str | None = None  # for the distance
    encoder_width: PositiveInt | None = None
    encoder_digest: str | None = None  # of its weights and preprocessing
    windows: Windows | None = None  # where some images have over 8 bits
    head: bool = False  # whether the model, too, reads the encoder's features

    def widened(self, columns: list[Column]) -> "Schema":
        """A table's schema with the features of further categories or text after its own."""
        if not (more := sum(column.width for column in columns)):
            return self
        scaling = {"centre": self.centre + [0.0] * more, "scale": self.scale + [1.0] * more}
        wider = {"columns": self.columns + columns, "shape": (self.shape[0] + more,)}
        return self.model_copy(update=scaling | wider)

    @property
    def file_columns(self) -> list[Column]:
        """Those that a table to predict must have, in the order of the buyer's file if known."""
        made = calendar_names([column.name for column in self.columns], self.dates)
        own = {column.name: column for column in self.columns if column.name not in made}
        further = [*(name for names in self.dates.values() for name in names), self.exposure]
        own |= {name: Column(name=name) for name in further if name and name not in own}
        places = {fold(name): n for n, name in enumerate(self.file_order or self.array_order)}
        return sorted(own.values(), key=lambda column: places.get(fold(column.name), len(places)))

    @property
    def discrete(self) -> bool:
        """Whether its labels are classes, and not numbers."""
        return get_task(self.task).discrete

    @property
    def outputs(self) -> int:
        return task_of(self).outputs

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.feature_width,) if self.head else self.shape

    @property
    def feature_width(self) -> int:
        """How many features of a row enter the distance."""
        return self.encoder_width or math.prod(self.shape)
