"""The requests that only a study under `privacy.epsilon` makes."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from marketplace.config.limits import MOST_PRIVATE_ROUNDS
from marketplace.federation.messages import Agreement, Masking, PublicKey
from marketplace.records import Frozen


class Summarise(Frozen):
    """Answered with `Summarised`, and the arrays that `statistics.shapes` lists."""

    kind: Literal["statistics"] = "statistics"
    agreement: Agreement
    # Those of the other sellers under a secure sum, so that a wrong one shows before it costs.
    keys: dict[str, PublicKey] = Field(default_factory=dict)


class Summarised(Frozen):
    rows: PositiveInt  # that were read


class Gradient(Frozen):
    """Sent with `weights` and the features' `centre`. Answered with the noisy `gradient`."""

    kind: Literal["gradient"] = "gradient"
    agreement: Agreement
    rows: PositiveInt
    round: NonNegativeInt
    rounds: int = Field(ge=1, le=2 * MOST_PRIVATE_ROUNDS)  # among which the budget is shared
    judged: bool = False  # as in `Sample`
    masking: Masking | None = None
