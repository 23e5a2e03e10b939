"""The model card: what card.json holds. The buyer's side makes it, and the platform never gets it.

`buyer_client/card.py` measures its figures, and `page.py` here words them.
"""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from marketplace.config.reading import ReadOptions
from marketplace.config.settings import Guarantee
from marketplace.design import Design
from marketplace.errors import InputError
from marketplace.federation.messages import Survivors
from marketplace.files import read_record
from marketplace.records import Frozen, Task
from marketplace.schema import Kind, Schema
from marketplace.together import located

CARD_FILE, CARD_PAGE = "card.json", "card.html"


class Subject(Frozen):
    """What is predicted."""

    task: Task
    kind: Kind  # of the rows
    label: str | None = None  # the buyer's column, if there is one and it is known here
    classes: list[str] = Field(default_factory=list)
    event: str | None = None
    exposure: str | None = None
    meaning: str = ""  # in the words of the buyer's dictionary

    @classmethod
    def of(cls, layout: Schema, reading: ReadOptions | None, meaning: str = "") -> Self:
        own = cls(
            task=layout.task,
            kind=layout.kind,
            classes=layout.labels,
            exposure=layout.exposure,
            meaning=meaning,
        )
        return own.read_by(reading) if reading else own

    def read_by(self, reading: ReadOptions) -> Self:
        label = reading.label or ("label" if self.kind == "table" else None)
        return self.model_copy(update={"label": label, "event": reading.event})


class Source(Frozen):
    """What one study bought from one seller."""

    study: str
    seller: str
    rows: int
    training: Literal["exact", "private", "unknown"]
    guarantee: Guarantee | None = None  # of a private one


class Provenance(Frozen):
    study: str
    buyer: str
    sources: list[Source]
    refitted: bool = False

    @property
    def bought(self) -> dict[str, int]:
        """The rows that this study bought, by seller."""
        return {own.seller: own.rows for own in self.sources if own.study == self.study}


class Inputs(Frozen):
    columns: dict[str, Literal["number", "category", "text", "date"]]
    shape: list[int]  # of one row, if it has no columns
    encoders: list[str]


class Figure(Frozen):
    """`low` and `high` bound a 90% interval."""

    value: float
    low: float
    high: float
    rows: int


class Bin(Frozen):
    """Rows with like predictions."""

    predicted: float
    observed: Figure


class Subgroup(Frozen):
    name: str
    rows: int
    score: Figure | None  # None where the metric is undefined, as for a ranking of one class


class Importance(Frozen):
    """By how much a metric worsens when one column's values are shuffled among the rows."""

    metric: str
    columns: dict[str, Figure]  # The most important comes first.
    untried: int  # further columns


class Evaluation(Frozen):
    """All of it is from answers for held-out rows, by models that were made without those."""

    design: Design
    metric: str
    score: Figure
    own: float | None  # the score of the buyer's own model
    constant: float  # and that of a constant answer
    least_rows: int  # behind any figure below
    positive: str | None  # the class whose probability is calibrated, if not the likeliest one's
    calibration: list[Bin]
    survival: list[Survivors]
    classes: dict[str, Figure]  # the share of each one's rows that get the right answer
    subgroups: dict[str, list[Subgroup]]  # by column
    importance: Importance | None


class ModelCard(Frozen):
    format: Literal[1] = 1
    model: str  # the id in the seal of its files
    time: str
    subject: Subject
    inputs: Inputs
    provenance: Provenance
    own_rows: int  # of the buyer, from which it learned
    members: dict[str, float]  # each one's weight
    evaluation: Evaluation | None  # None if the buyer has no labels


def load_card(folder: Path) -> ModelCard | None:
    """None for a model from before there were cards, for a platform's, and for a damaged card."""
    try:
        return read_record(located(folder)[CARD_FILE], ModelCard)
    except (InputError, KeyError, OSError):
        return None
