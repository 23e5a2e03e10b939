"""The requests that only a study under a guarantee makes."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from marketplace.federation.messages import Agreement, Masking, PublicKey
from marketplace.federation.profile import Profile, Question, Terms
from marketplace.records import Frozen


class Inquire(Frozen):
    """Asks a seller for its common names, and for the gross faults of its columns."""

    kind: Literal["names"] = "names"
    terms: Terms
    asked: Question
    sizes: dict[str, PositiveFloat]  # the usual magnitude of each of the buyer's columns
    target_size: PositiveFloat | None = None
    # The buyer's summaries and their question. The seller compares its file with them at home.
    buyer: tuple[Question, Profile] | None = None
    # Those of the other sellers under a secure sum, so that a wrong one shows before it costs.
    keys: dict[str, PublicKey] = Field(default_factory=dict)


class Inquired(Frozen):
    profile: Profile
    # For each of the sizes, the target's last: the shares of the people whose value is missing, far
    # smaller and far larger.
    shares: list[tuple[float, float, float]]
    error: PositiveFloat  # the standard deviation of the noise in each


class Summarise(Frozen):
    """Answered with the arrays that `statistics.shapes` lists, and by a seller with `scale`.

    That holds the number of people who were read, and the deviation of the noise.
    """

    kind: Literal["statistics"] = "statistics"
    agreement: Agreement


class Step(Frozen):
    """Sent with `weights`, and answered with a noisy `sum` over the rows that are bought."""

    agreement: Agreement
    rows: PositiveInt
    number: NonNegativeInt  # of this step in its training
    share: float = Field(gt=0, le=1)  # of the budget for all training
    judged: bool = False  # as in `Sample`
    top_up: NonNegativeInt = 0  # Each one buys other people, with a budget of their own.
    masking: Masking | None = None


class Gradient(Step):
    """It is also sent with the features' `centre`, and asks for the clipped gradients."""

    kind: Literal["gradient"] = "gradient"


class LeafSums(Step):
    """Step 0 asks for the counts of the bins, and step n for the leaves of tree n - 1."""

    kind: Literal["leaves"] = "leaves"
