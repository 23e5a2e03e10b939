"""The fixed set of requests that a party answers, and their replies."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from marketplace.config.settings import ModelSettings, ReleaseSettings
from marketplace.records import Frozen, Role, Task
from marketplace.schema import Kind, Schema

Arrays = dict[str, np.ndarray]
Source = Literal["pilot", "stock", "best"]  # where a seller draws the rows of a training


@dataclass(frozen=True)
class Payload:
    """One request or reply as it travels: a JSON body and named arrays."""

    body: str
    arrays: Arrays = field(default_factory=dict)

    @classmethod
    def of(cls, body: Frozen, **arrays: np.ndarray) -> "Payload":
        return cls(body.model_dump_json(), arrays)


class Terms(Frozen):
    """What the parties of one study have in common. Every request after the first repeats it."""

    study: str = Field(pattern=r"^[0-9a-f]{1,32}$")
    seed: int
    pilot: PositiveInt
    release: ReleaseSettings
    labelled: bool  # whether the buyer has labels


class Sgd(Frozen):
    lr: PositiveFloat
    batch_size: int = Field(ge=2, le=65_536)
    momentum: float = Field(0.0, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0


class Agreement(Frozen):
    """The terms, the schema and the model: all that a party needs to train or score."""

    terms: Terms
    layout: Schema
    model: ModelSettings
    sgd: Sgd
    metric: str
    # The digest of the model's frozen part, if all parties hold it and it does not travel.
    frozen: str | None = Field(None, exclude_if=lambda digest: digest is None)
    # Further models that are trained on the same rows. A seller is asked for each one apart.
    others: list[ModelSettings] = Field(default_factory=list, exclude_if=lambda others: not others)
    own_rows: bool = Field(False, exclude_if=lambda own_rows: not own_rows)

    @property
    def parts(self) -> list["Agreement"]:
        """One agreement for each model."""
        alone = {"others": [], "own_rows": False}
        return [self.model_copy(update=alone | {"model": m}) for m in (self.model, *self.others)]

    @property
    def blended(self) -> bool:
        """Whether the buyer's side makes the delivered model from several."""
        return self.own_rows or bool(self.others)


class Hello(Frozen):
    kind: Literal["hello"] = "hello"
    study: str = Field(pattern=r"^[0-9a-f]{1,32}$")
    release: ReleaseSettings
    model: ModelSettings | None
    encoder: str | None


class Header(Frozen):
    """A party's public face: sizes, column names and the limits that its owner set."""

    name: str
    role: Role
    version: str  # a keyed hash that changes when the data does
    kind: Kind
    shape: tuple[PositiveInt, ...]
    resizable: bool = False
    columns: dict[str, bool | None] = Field(default_factory=dict)  # is it numeric? None if empty
    left_out: list[str] = Field(default_factory=list)
    labels: Literal["none", "text", "classes", "numbers", "scattered", "unclear"]
    stock: PositiveInt
    min_rows: PositiveInt
    encoder_width: PositiveInt | None = None
    notes: list[str] = Field(default_factory=list)
    # The models that `model=auto` would try and its policy does not allow.
    forbids: list[str] = Field(default_factory=list, exclude_if=lambda forbids: not forbids)


class Describe(Frozen):
    kind: Literal["describe"] = "describe"
    terms: Terms
    task: Task
    labels: bool  # which parts are wanted
    categories: list[str]
    moments: Literal["none", "columns", "shared"]
    columns: list[str]
    target: bool

    @property
    def parts(self) -> int:
        return self.labels + bool(self.categories) + (self.moments != "none") + self.target


class Moments(Frozen):
    count: NonNegativeFloat = 0.0
    mean: float = 0.0
    variance: NonNegativeFloat = 0.0


class Profile(Frozen):
    labels: list[str] = Field(default_factory=list)
    categories: dict[str, list[str]] = Field(default_factory=dict)
    moments: list[Moments] = Field(default_factory=list)
    target: Moments = Moments()


class ReleaseRequest(Frozen):
    """Answered with the arrays `points` and `mass`."""

    kind: Literal["release"] = "release"
    terms: Terms
    layout: Schema
    described: Describe  # what the same study asked before; under dp they share one epsilon


class Compare(Frozen):
    """Asks whether the party's own copy of the model has the agreement's frozen part."""

    kind: Literal["compare"] = "compare"
    agreement: Agreement


class Compared(Frozen):
    same: bool


class Sample(Frozen):
    """The rows of one model at one seller. The seller draws them; no index is ever sent."""

    rows: PositiveInt
    sample_seed: NonNegativeInt
    source: Source = "pilot"


class Job(Sample):
    """One model's round of local steps at one seller."""

    steps: int = Field(ge=1, le=10_000_000)
    order_seed: NonNegativeInt


class Train(Frozen):
    """Sent with `weights` (jobs, size), and under SCAFFOLD with `corrections`.

    Both are float32, or packed by `precision.narrow`.
    """

    kind: Literal["train"] = "train"
    agreement: Agreement
    jobs: list[Job] = Field(min_length=1)
    mu: NonNegativeFloat = 0.0
    fixed: bool = False  # whether BatchNorm uses its stored statistics, and leaves them as they are


class Trained(Frozen):
    """Sent with the new `weights`, or with their packed `changes` if they came packed.

    A job that diverged has no loss, and its weights come back unchanged.
    """

    rows: list[PositiveInt]
    losses: list[NonNegativeFloat | None]


class SumJob(Frozen):
    """The further questions of one model. The seller follows them all, and answers the last."""

    sample: Sample
    after: str  # the digest of the questions before these, or "" if there were none
    lengths: list[PositiveInt] = Field(min_length=1)  # of each question, in bytes


class Sum(Frozen):
    """Sent with `questions` (bytes,): the jobs' questions end to end, each as safetensors."""

    kind: Literal["sums"] = "sums"
    agreement: Agreement
    jobs: list[SumJob] = Field(min_length=1)


class Summed(Frozen):
    """Sent with `sums`, the jobs' answers end to end, unless the earlier questions are `lost`."""

    lost: bool = False


def chained(digest: str, question: bytes) -> str:
    """The digest of some questions and one more."""
    return hashlib.sha256(digest.encode() + question).hexdigest()


def model_arrays(models: Sequence[np.ndarray]) -> Arrays:
    """Names the weights (count, size) of each of an agreement's parts for a request."""
    return {weights_name(part): weights for part, weights in enumerate(models)}


def weights_name(part: int) -> str:
    return f"weights{part or ''}"


class Evaluate(Frozen):
    """Sent with `model_arrays`. Answered with their scores on the rows that guide the selection."""

    kind: Literal["evaluate"] = "evaluate"
    agreement: Agreement


class Score(Frozen):
    value: float
    error: NonNegativeFloat  # the standard error from the buyer's finite sample
    rows: PositiveInt


class Context(Frozen):
    """What a reader needs in order to place a score on the buyer's rows."""

    constant: float  # the score of a constant answer
    positive: Literal[0, 1] | None = None  # which of two classes the metric scores


class Scores(Frozen):
    scores: list[Score | None]
    context: Context | None = None  # on delivery


class ErrorGroup(Frozen):
    """The mistakes on some of the buyer's rows: one class, or one fifth by their prediction."""

    label: str | None = None  # of the class
    predicted: float | None = None  # the mean prediction, in a regression
    actual: float | None = None  # the mean label, in a regression
    rows: PositiveInt
    error: NonNegativeFloat  # the share of wrong answers, or the mean absolute error
    own_error: NonNegativeFloat | None = None  # the same for the model from its own rows alone


class Deliver(Frozen):
    """Hands over the final `weights`. Answered with their score on the held-out rows."""

    kind: Literal["deliver"] = "deliver"
    agreement: Agreement


class Assess(Frozen):
    """Asks what a purchase adds to the buyer's own model. Answered with an `Assessment`.

    It is sent with `model_arrays` of one purchase. If the buyer's selecting rows `helped` to choose
    that, they may not judge it, and a second purchase may follow that they did not help to choose.
    """

    kind: Literal["assess"] = "assess"
    agreement: Agreement
    helped: bool


class Assessment(Frozen):
    constant: float
    own: Score  # of the best model from the buyer's rows alone
    blend: Score  # of the model that also draws on the purchase
    gain_error: NonNegativeFloat  # the standard error of their difference


class Finish(Frozen):
    """As `Deliver`, for a blend. It comes with `model_arrays`, or bare if nothing was bought."""

    kind: Literal["finish"] = "finish"
    agreement: Agreement
    assess: Assess | None = None  # to be answered too, where no quote has done so


class Finished(Frozen):
    achieved: Score  # on the held-out rows
    own: float | None = None  # on the same rows
    context: Context
    weights: dict[str, NonNegativeFloat]  # of the blend's members
    errors: list[ErrorGroup]
    assessment: Assessment | None = None


class Appraise(Frozen):
    """Returns the `gradients` of a seller's own released points, for it to keep.

    A lone seller also gets each point's `demand`, if the buyer has no labels.
    """

    kind: Literal["appraise"] = "appraise"
    release: ReleaseRequest


class Statement(Frozen):
    rows: NonNegativeInt
    payment: float | None = None
    contribution: float | None = None
    contribution_error: float | None = None


class Settle(Frozen):
    kind: Literal["settle"] = "settle"
    terms: Terms
    statement: Statement


class Done(Frozen):
    pass


Request = Annotated[
    Hello
    | Describe
    | ReleaseRequest
    | Compare
    | Train
    | Sum
    | Evaluate
    | Deliver
    | Assess
    | Finish
    | Appraise
    | Settle,
    Field(discriminator="kind"),
]
