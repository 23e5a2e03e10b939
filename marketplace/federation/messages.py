"""The fixed set of requests that a party answers, and their replies."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from marketplace.config.settings import Command, Guarantee, ModelSettings, ReleaseSettings
from marketplace.design import Design, Period
from marketplace.dictionary import Dictionary
from marketplace.federation.profile import Describe, Terms
from marketplace.notes import Note
from marketplace.records import Frozen, LabelKind, Role
from marketplace.sales import Sale
from marketplace.schema import Depth, Kind, Schema, Text

Arrays = dict[str, np.ndarray]
PublicKey = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
# Where a seller draws the rows of a training. The buyer may see a model of the pilot for nothing,
# pays for one of the stock or the best rows, and never gets that of a rehearsal.
Source = Literal["pilot", "stock", "best", "rehearsal"]


@dataclass(frozen=True)
class Payload:
    """One request or reply as it travels: a JSON body and named arrays."""

    body: str
    arrays: Arrays = field(default_factory=dict)

    @classmethod
    def of(cls, body: Frozen, **arrays: np.ndarray) -> "Payload":
        return cls(body.model_dump_json(), arrays)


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
    frozen: str | None = None
    # Further models that are trained on the same rows. A seller is asked for each one apart.
    others: list[ModelSettings] = Field(default_factory=list)
    own_rows: bool = False
    # Under a guarantee, about how much variance the noise adds to a purchase, beside its sample's.
    noise_ratio: NonNegativeFloat = 0.0
    # The study whose purchased models the buyer starts from. It had the same schema.
    earlier: str | None = Field(None, pattern=r"^[0-9a-f]{1,32}$")

    @property
    def parts(self) -> list["Agreement"]:
        """One agreement for each model."""
        alone = {"others": [], "own_rows": False}
        return [self.model_copy(update=alone | {"model": m}) for m in (self.model, *self.others)]

    @property
    def blended(self) -> bool:
        """Whether the buyer's side makes the delivered model from several."""
        return self.own_rows or bool(self.others)


class Browse(Frozen):
    """Asks a seller what it offers to this buyer. Answered with a `Listing`."""

    kind: Literal["browse"] = "browse"
    buyer: str


class Define(Frozen):
    """Asks the buyer what it wants. Answered with `Defined`."""

    kind: Literal["define"] = "define"
    release: ReleaseSettings  # Under a private one, a draft has no figures.
    model: ModelSettings | None


class Defined(Frozen):
    dictionary: Dictionary | None = None  # Only a table has one.


class Listing(Frozen):
    """A seller's entry in the catalog. Fields that share a name with a rule are its policy's."""

    rows: PositiveInt
    kind: Kind
    shape: tuple[PositiveInt, ...]  # empty for a folder of images
    columns: list[str]
    price: NonNegativeFloat | None
    approval: Literal["auto", "manual"]
    releases: list[str]
    models: list[str]
    min_group: PositiveInt
    min_rows: PositiveInt
    max_pilot: PositiveInt | None
    require_epsilon: bool = False
    secure_sum: bool = False
    # Whether this buyer gets an exact study: unasked, by asking, or only with the owner's approval.
    exact: Literal["unasked", "trusted", "approval", "never"] = "unasked"
    epsilon: NonNegativeFloat | None = None  # the largest that its rows can still bear
    rows_left: NonNegativeInt | None = None  # for sale at that epsilon
    free_rows: PositiveInt | None = None
    owned: NonNegativeInt = 0  # of its rows, by this buyer
    dictionary: Dictionary | None = None  # if its owner has published one


class Purpose(Frozen):
    """Who asks, and for what. A seller's owner decides by it."""

    buyer: str
    command: Command
    pilot: PositiveInt
    budget: PositiveInt | None
    price: NonNegativeFloat | None = None  # what the platform lists for this seller
    buying: NonNegativeInt = 0  # this seller's rows in the purchase that the buyer has accepted


class Hello(Frozen):
    kind: Literal["hello"] = "hello"
    study: str = Field(pattern=r"^[0-9a-f]{1,32}$")
    release: ReleaseSettings
    model: ModelSettings | None
    encoder: str | None
    text_encoder: str | None = None
    purpose: Purpose | None = None
    guarantee: Guarantee | None = None
    secure_sum: bool = False
    only_sums: bool = False
    dictionary: Dictionary | None = None  # the buyer's, whenever the study is planned


class Earlier(Frozen):
    """The study from which the buyer has its latest models."""

    study: str = Field(pattern=r"^[0-9a-f]{1,32}$")
    layout: Schema


class Header(Frozen):
    """A party's public face: sizes, column names and the limits that its owner set."""

    name: str
    role: Role
    version: str  # a keyed hash that changes when the data does
    aliases: list[str] = Field(default_factory=list)  # by which a stored study may know that data
    kind: Kind
    shape: tuple[PositiveInt, ...]
    resizable: bool = False
    # How its images store values of over 8 bits, with their rough range if the release tells it.
    depths: dict[Depth, tuple[float, float] | None] = Field(default_factory=dict)
    columns: dict[str, bool | None] = Field(default_factory=dict)  # is it numeric? None if empty
    left_out: list[str] = Field(default_factory=list)
    free_text: list[str] = Field(default_factory=list)  # of `columns`
    text: Text | None = None  # what its copy of the text encoder gives
    labels: LabelKind
    dated: bool = False  # whether it knows when its rows happened
    weighted: bool = False
    # Only the buyer has these. Its `columns` include those that are made of `dates`.
    file_order: list[str] = Field(default_factory=list)  # of the columns that a model reads
    design: Design = Design()
    groups: PositiveInt | None = None
    period: Period | None = None
    dates: dict[str, list[str]] = Field(default_factory=dict)  # as in `Schema`
    exposure: str | None = None
    earlier: Earlier | None = None
    stock: PositiveInt  # the rows that it offers; of a labelled buyer, half
    owned: NonNegativeInt = 0  # further rows, which the buyer had bought before this study
    free_rows: PositiveInt | None = None  # if it limits those behind what the buyer gets unpaid
    seen: NonNegativeInt = 0  # the rows that have been in this buyer's free sample
    sample_seed: NonNegativeInt = 0  # under a guarantee, of the noise that stands in for that
    rehearsal_rows: PositiveInt | None = None  # the most behind a model that the buyer never gets
    min_rows: PositiveInt
    price: NonNegativeFloat | None = None  # its own, which overrides any other
    max_pilot: PositiveInt | None = None
    match_key: PublicKey | None = None  # for comparing rows, if its policy allows that
    sum_key: PublicKey | None = None  # for a secure sum
    study_key: PublicKey | None = None  # its second key for that, which no other study has
    knows_peers: bool = False  # whether its policy lists the other sellers' keys for that
    shares_with: list[str] = Field(default_factory=list)  # the peers that may add part of its noise
    rows_each: float = Field(1.0, ge=1)  # under a guarantee, the mean rows of a person
    encoder_width: PositiveInt | None = None
    encoder_digest: str | None = None  # of its copy's weights and preprocessing
    notes: list[Note] = Field(default_factory=list)
    # The models that `model=auto` would try and its policy does not allow.
    forbids: list[str] = Field(default_factory=list)

    @field_validator("depths")
    @classmethod
    def _ordered(cls, depths: Any) -> Any:
        if not all(-1e38 < low < high < 1e38 for low, high in filter(None, depths.values())):
            raise ValueError("each range is [low, high] with low below high")
        return depths


class Peer(Frozen):
    key: PublicKey
    most: int = Field(ge=1, le=1 << 20)  # tags to send


class Checks(Frozen):
    """Asks for the checks against cheating, and for the array `tagsN` for peer number N."""

    peers: list[Peer]
    stock: bool  # whether to compare the pilot with the rest of the stock


class Checked(Frozen):
    rows: NonNegativeInt = 0  # that were examined
    distinct: NonNegativeInt = (
        0  # of those, the different ones that are too rare to recur by chance
    )
    repeats: NonNegativeInt = 0  # further copies of such rows
    unlike_pilot: bool = False


class ReleaseRequest(Frozen):
    """Answered with the arrays `points` and `mass`, and with `Checked`."""

    kind: Literal["release"] = "release"
    terms: Terms
    layout: Schema
    described: Describe  # what the same study asked before; under dp they share one epsilon
    checks: Checks | None = None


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
    judged: bool = True  # If so, it lacks those of the rows that lie in the terms' `period`.


class Job(Sample):
    """One model's round of local steps at one seller."""

    steps: int = Field(ge=1, le=10_000_000)
    order_seed: NonNegativeInt


class Term(Frozen):
    """A seller's part in one model's secure sum."""

    slot: NonNegativeInt  # Its partners use the same one for this model.
    partners: list[str]
    share: float = Field(1.0, ge=0, le=1)  # the weight of its loss, its buffers and its control
    factor: NonNegativeFloat = 1.0  # that of its step
    span: PositiveFloat | None = None  # lr * a_i, if it keeps a control of SCAFFOLD


class Masking(Frozen):
    """Asks for the array `masked`, with one row for each term, in place of the plain answer."""

    nonce: str = Field(pattern=r"^[0-9a-f]{32}$")
    round: NonNegativeInt
    keys: dict[str, PublicKey]  # of the partners
    terms: list[Term] = Field(min_length=1)
    study_keys: dict[str, PublicKey] = Field(default_factory=dict)
    shared: bool = False  # whether each partner adds only its part of the noise


class Train(Frozen):
    """Sent with `weights` (jobs, size), and under SCAFFOLD with `corrections`.

    Both are float32, or packed by `precision.narrow`. With `masking`, the corrections are the
    platform's control alone.
    """

    kind: Literal["train"] = "train"
    agreement: Agreement
    jobs: list[Job] = Field(min_length=1)
    mu: NonNegativeFloat = 0.0
    fixed: bool = False  # whether BatchNorm uses its stored statistics, and leaves them as they are
    masking: Masking | None = None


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
    masking: Masking | None = None


class Summed(Frozen):
    """Sent with `sums` or `masked`, the jobs' answers end to end, unless questions are `lost`."""

    lost: bool = False


def chained(digest: str, question: bytes) -> str:
    """The digest of some questions and one more."""
    return hashlib.sha256(digest.encode() + question).hexdigest()


def model_arrays(models: Sequence[np.ndarray]) -> Arrays:
    """Names the weights (count, size) of each of an agreement's parts for a request."""
    return {weights_name(part): weights for part, weights in enumerate(models)}


def weights_name(part: int) -> str:
    return f"weights{part or ''}"


class Simulation(Frozen):
    """Asks the buyer to make the models itself, from the sellers' statistics that come with it."""

    people: list[list[NonNegativeInt]]  # of each purchase, by seller
    noises: list[PositiveFloat]  # in the mean of all of its gradients, were they of length 1
    seeds: list[NonNegativeInt]


class Evaluate(Frozen):
    """Sent with `model_arrays`. Answered with their scores on the rows that guide the selection."""

    kind: Literal["evaluate"] = "evaluate"
    agreement: Agreement
    alone: bool = False  # whether each purchase is scored without the buyer's own model
    simulation: Simulation | None = None


class Unblended(Frozen):
    """The scores of a blend's two sides, each on its own."""

    own: float
    purchased: float
    error: NonNegativeFloat  # of the purchased model's


class Score(Frozen):
    value: float
    error: NonNegativeFloat  # the standard error from the buyer's finite sample
    rows: PositiveInt
    groups: PositiveInt | None = None  # to which those rows belong
    unblended: Unblended | None = None  # in a trial that the buyer's rows finish


class Context(Frozen):
    """What a reader needs in order to place a score on the buyer's rows."""

    constant: float  # the score of a constant answer
    positive: Literal[0, 1] | None = None  # which of two classes the metric scores


class Scores(Frozen):
    scores: list[Score | None]


class ErrorGroup(Frozen):
    """The mistakes on some of the buyer's rows: one class, or one fifth by their prediction."""

    label: str | None = None  # of the class
    predicted: float | None = None  # the mean prediction, in a regression
    actual: float | None = None  # the mean label, in a regression
    rows: PositiveInt
    error: NonNegativeFloat  # the share of wrong answers, or the mean absolute error
    own_error: NonNegativeFloat | None = None  # the same for the model from its own rows alone


class Survivors(Frozen):
    """The share of some of the buyer's rows that lasted to a time, as predicted and as observed."""

    risk: Literal["all", "low", "middle", "high"]  # which rows, by their predicted risk
    time: PositiveFloat
    predicted: float = Field(ge=0, le=1)
    observed: float = Field(ge=0, le=1)
    rows: PositiveInt


class Assess(Frozen):
    """Asks what a purchase adds to the buyer's own model. Answered with an `Assessment`.

    It is sent with `model_arrays` of one purchase. If the buyer's selecting rows `helped` to choose
    that, they may not judge it, and a second purchase may follow that they did not help to choose.
    """

    kind: Literal["assess"] = "assess"
    agreement: Agreement
    helped: bool
    simulation: Simulation | None = None


class Kinship(Frozen):
    """How a party's labels go with what some models say, usually those of the free samples."""

    correlation: float = Field(ge=-1, le=1)  # of the labels and the models' estimates
    error: PositiveFloat
    share: float | None = Field(None, ge=0, le=1)  # of the second class, if there are two
    # Unless the labels are classes: how far they lie above the estimates on average, in their own
    # deviations, or for a rate as a logarithm.
    bias: float | None = None
    rows: PositiveInt  # or groups


class Assessment(Frozen):
    constant: float
    own: Score  # of the best model from the buyer's rows alone
    blend: Score  # of the model that also draws on the purchase
    # How far the 90% interval of their difference reaches below the gain, and above it.
    gain_reach: tuple[NonNegativeFloat, NonNegativeFloat]
    kinship: Kinship | None = None


class Play(Frozen):
    """Asks a seller to play a buyer of so many rows and groups. Answered with `Played`.

    It is sent with `model_arrays` of other sellers' rows, of which the first are of their samples.
    """

    kind: Literal["play"] = "play"
    agreement: Agreement
    rows: PositiveInt
    groups: PositiveInt | None = None


class Played(Frozen):
    """It is empty if the seller has too few rows for that."""

    # For each draw of its own rows, the score of the own model and then of each blend.
    scores: list[list[float]] = Field(default_factory=list, max_length=100)
    kinship: Kinship | None = None
    full_size: Kinship | None = None  # the same, with the largest purchase's models


class Finish(Frozen):
    """Hands over the final `model_arrays`, or none if nothing was bought.

    With a `period` in the terms, the models that were trained without it follow, to be judged.
    Where a top-up has added models to earlier ones, those come last, in the same form.
    """

    kind: Literal["finish"] = "finish"
    agreement: Agreement
    assess: Assess | None = None  # to be answered too, where no quote has done so
    sales: list[Sale] = Field(default_factory=list)


class Finished(Frozen):
    """A buyer without labels has nothing to say."""

    achieved: Score | None = None  # on the held-out rows
    own: float | None = None  # on the same rows
    context: Context | None = None
    weights: dict[str, NonNegativeFloat] = Field(default_factory=dict)  # of the blend's members
    errors: list[ErrorGroup] = Field(default_factory=list)
    calibration: list[Survivors] = Field(default_factory=list)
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


class Sign(Frozen):
    """Asks a party to sign its parts of a sale."""

    kind: Literal["sign"] = "sign"
    terms: Terms
    sales: list[Sale]


class Signed(Frozen):
    """By the seller of each part. A party without a kit has no key, and gives none."""

    signatures: dict[str, str] = Field(default_factory=dict)


class Settle(Frozen):
    kind: Literal["settle"] = "settle"
    terms: Terms
    sample: Sample | None = None  # of the formal training, if that was exact
    statement: Statement
    sales: list[Sale] = Field(default_factory=list)  # its own part, if it sold any rows


class Done(Frozen):
    pass
