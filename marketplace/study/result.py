"""The content of result.json. A field that does not apply is None."""

from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from marketplace.config.settings import Command
from marketplace.errors import InputError, explain
from marketplace.federation.messages import ErrorGroup, Statement
from marketplace.records import Frozen

Verdict = Literal["buy", "do_not_buy", "unclear"]


class Interval(Frozen):
    """A predicted score. `low` and `high` bound a 90% interval."""

    score: float
    low: float | None = None
    high: float | None = None


class Baseline(Frozen):
    """What the buyer could have for nothing, as judged on `rows` of its own."""

    constant: float  # the score of the best answer that ignores the features
    own: Interval  # the score of the best model from its own rows alone
    rows: int


class Achieved(Frozen):
    score: float
    error: float
    rows: int
    own: float | None = None  # the score on the same rows of the model from its own rows alone


class SellerResult(Frozen):
    distance: float
    gradient: float
    stock: int
    price: float | None = None
    statement: Statement | None = None


class Offer(Frozen):
    """A purchase and the score expected from it."""

    budget: int
    cost: float | None
    rows: dict[str, int]
    predicted: Interval
    gain: Interval | None = None  # over the buyer's own model; positive is better


class TrialResult(Frozen):
    wave: int
    strategy: str
    mixture: dict[str, float]
    rows: dict[str, int]
    distance: float
    score: float | None
    loss: float | None
    diverged: bool
    held_out: float | None = None  # its score as predicted from the other trials


class AggregatorResult(Frozen):
    """The paper's compatibility signal: Spearman's correlation of distance and score."""

    trials: int
    diverged: int
    correlation: float | None
    low: float | None
    high: float | None
    loss: float | None
    predicted: Interval | None = None


class Privacy(Frozen):
    release: str
    group_size: int | None = None
    epsilon: float | None = None
    delta: float | None = None
    covers: Literal["everything"] | None = None  # that a seller sends, and not only its release
    secure_sum: bool = False


class Result(Frozen):
    format: Literal[1, 2] = 2
    command: Command
    status: Literal["quoted", "bought"] | None = None
    revision: int = 1  # of the quote; it rises when a lost seller makes a new one necessary
    offer: int | None = None  # the one that was accepted, if not the recommended purchase
    metric: str | None = None
    strategy: str | None = None
    selector: str | None = None
    sellers: dict[str, SellerResult]
    mixture: dict[str, float] | None = None
    rows: dict[str, int] | None = None
    cost: float | None = None
    distance: float | None = None
    aggwad: float | None = None
    predicted: Interval | None = None
    achieved: Achieved | None = None
    baseline: Baseline | None = None
    gain: Interval | None = None  # of the purchase over `baseline.own`; 0 if nothing is bought
    verdict: Verdict | None = None
    rows_to_settle: int | None = None  # more labelled rows of its own, for an unclear verdict
    declined: Offer | None = None  # the best purchase, where buying nothing is as good or better
    worth: float | None = None
    spend: float | None = None
    models: list[str] | None = None  # the kinds of model that were trained on the purchase
    blend: dict[str, float] | None = None  # each member's weight in the delivered model
    errors: list[ErrorGroup] | None = None
    excluded: dict[str, str] = Field(default_factory=dict)  # why a seller took no part
    target: float | None = None
    reachable: bool | None = None
    best_reachable: Offer | None = None
    even_split: Offer | None = None
    beats_even_split: bool | None = None
    estimator: str | None = None
    curve: list[Offer] | None = None
    frontier: list[Offer] | None = None
    path: list[dict[str, float]] | None = None
    aggregators: dict[str, AggregatorResult] | None = None
    history: list[TrialResult] = Field(default_factory=list)
    privacy: Privacy
    warnings: list[str] = Field(default_factory=list)
    trials: int = 0
    exchanges: int = 0

    def offers(self) -> list[Offer]:
        """What can be accepted in place of the recommended purchase."""
        return self.frontier or self.curve or []


def load_result(study: str | Path) -> Result:
    """Read the result in a study's folder."""
    path = Path(study) / "result.json"
    try:
        return Result.model_validate_json(path.read_bytes())
    except OSError:
        raise InputError(f"{path} cannot be read; give the folder of a finished study") from None
    except ValidationError as error:
        raise InputError(
            f"{path} is not a result of format 1 or 2: {explain(error, 'field')}"
        ) from None
