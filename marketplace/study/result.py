"""The content of result.json and of catalog.json. A field that does not apply is None."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from marketplace.card import Subject
from marketplace.config.limits import MOST_EXTRA_ROWS
from marketplace.config.settings import Command
from marketplace.design import Design
from marketplace.errors import InputError, explain
from marketplace.federation.messages import ErrorGroup, Listing, Statement, Survivors
from marketplace.formats import upgraded
from marketplace.formats.records import CATALOG
from marketplace.formats.result import upgrade_result
from marketplace.notes import Note
from marketplace.records import Frozen
from marketplace.sales import payment_for
from marketplace.wording.notes import worded

P = TypeVar("P", bound=Frozen)
CATALOG_FILE = "catalog.json"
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
    groups: int | None = None  # to which those rows belong


class Achieved(Frozen):
    score: float
    error: float
    rows: int
    groups: int | None = None  # to which those rows belong
    own: float | None = None  # the score on the same rows of the model from its own rows alone


class SellerResult(Frozen):
    distance: float
    gradient: float
    stock: int
    min_rows: int = 1
    price: float | None = None
    foretold: float | None = None  # the gain that it found when it played the buyer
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
    held_out: float | None = None  # its score as the other trials predict it (leave-one-out)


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
    histograms: bool | None = None  # whether exact ones left the sellers, for trees
    noise_ratio: float | None = None  # as in `Agreement`
    shared_noise: list[str] | None = None  # the sellers that may share it


class Selection(Frozen):
    """How the mixture was chosen. It holds whichever of a quote's offers is bought."""

    strategy: str | None = None
    selector: str | None = None
    estimator: str | None = None
    target: float | None = None
    curve: list[Offer] | None = None
    frontier: list[Offer] | None = None
    path: list[dict[str, float]] | None = None
    aggregators: dict[str, AggregatorResult] | None = None
    history: list[TrialResult] = Field(default_factory=list)
    trials: int = 0


class Comparison(Frozen):
    """The recommended purchase against the target, and against an even split."""

    reachable: bool | None = None
    best_reachable: Offer | None = None
    even_split: Offer | None = None
    beats_even_split: bool | None = None


class Basket(Frozen):
    """The purchase. Without `rows` there is none; with all at 0 the buyer takes its own model."""

    mixture: dict[str, float] | None = None
    rows: dict[str, int] | None = None
    cost: float | None = None
    distance: float | None = None
    aggwad: float | None = None
    predicted: Interval | None = None


class Judgement(Frozen):
    """The purchase against the model that the buyer's own rows give."""

    verdict: Verdict | None = None
    baseline: Baseline | None = None
    gain: Interval | None = None  # over `baseline.own`; 0 if nothing is bought
    rows_to_settle: int | None = None  # more labelled rows of its own, for an unclear verdict
    settling_offer: int | None = None  # the smallest offer that would settle it, if any would
    declined: Offer | None = None  # the best purchase, where buying nothing is as good or better


class Delivery(Frozen):
    models: list[str] | None = None  # the kinds of model that were trained on the purchase
    blend: dict[str, float] | None = None  # each member's weight in the delivered model
    errors: list[ErrorGroup] | None = None
    calibration: list[Survivors] | None = None
    achieved: Achieved | None = None
    measured_gain: Interval | None = None  # on the buyer's rows, where the quote was unclear


class Valuation(Frozen):
    """What every study has."""

    format: Literal[5] = 5
    command: Command
    time: str | None = None  # of the quote, or of the purchase
    buyer: str | None = None
    subject: Subject | None = None
    currency: str | None = None  # of all its money
    status: Literal["quoted", "bought"] | None = None  # "bought" once delivered, even of no rows
    revision: int = 1  # of the quote; it rises when a lost seller makes a new one necessary
    offer: int | None = None  # the one that was accepted, if not the recommended purchase
    metric: str | None = None
    design: Design | None = None  # how the buyer's rows were split for every score
    worth: float | None = None
    spend: float | None = None
    sellers: dict[str, SellerResult]
    excluded: dict[str, str] = Field(default_factory=dict)  # why a seller took no part
    seen: dict[str, int] | None = None  # each seller's rows behind what reached the buyer unpaid
    owned: dict[str, int] | None = None  # the rows that the buyer had bought before this study
    privacy: Privacy
    notes: list[Note] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)  # the notes, in words
    exchanges: int = 0


class Result(Selection, Comparison, Delivery, Judgement, Basket, Valuation):
    """The fields of all parts, side by side. Each stage makes its own part."""

    def with_parts(self, *parts: Frozen) -> Self:
        return self.model_copy(update={name: value for part in parts for name, value in part})

    def part(self, kind: type[P]) -> P:
        return kind(**{name: getattr(self, name) for name in kind.model_fields})

    def noting(self, notes: Iterable[Note]) -> Self:
        notes = [*self.notes, *notes]
        return self.model_copy(update={"notes": notes, "warnings": worded(notes, self.currency)})

    def offers(self) -> list[Offer]:
        """What can be accepted in place of the recommended purchase."""
        return self.frontier or self.curve or []

    def topped_up(self, offered: dict[str, int]) -> dict[str, int]:
        """Its rows, raised to an offer's.

        Under a guarantee, what is added is an order itself. A seller that guards its exact updates
        refuses two that differ by only a few rows.
        """
        totals = {}
        for name, has in (self.rows or {}).items():
            seller, more = self.sellers[name], max(offered[name] - has, 0)
            gap = MOST_EXTRA_ROWS * (seller.min_rows > MOST_EXTRA_ROWS)
            if 0 < more < (least := seller.min_rows if self.privacy.covers else gap):
                more = least * (has + least <= seller.stock)
            totals[name] = has + more
        return totals

    def to_pay(self, offer: int | None) -> dict[str, int]:
        """The rows that accepting this offer, or else the quote, would add."""
        rows = self.rows or {} if offer is None else self.offers()[offer].rows
        if self.status != "bought":
            return rows
        return {name: own - (self.rows or {})[name] for name, own in self.topped_up(rows).items()}

    def cost_of(self, rows: dict[str, int]) -> float | None:
        """None if some of them have no price."""
        payments = [payment_for(own, self.sellers[name].price) for name, own in rows.items()]
        return None if None in payments else sum(filter(None, payments))


class Catalog(Frozen):
    format: Literal[5] = 5
    currency: str | None = None
    sellers: dict[str, Listing]
    excluded: dict[str, str]  # why each other seller has no entry

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: Any) -> Any:
        return upgraded(stored, CATALOG)


def load_result(study: str | Path) -> Result:
    """Read the result in a study's folder."""
    path = Path(study) / "result.json"
    try:
        return Result.model_validate(upgrade_result(json.loads(path.read_bytes())))
    except OSError:
        raise InputError(f"{path} cannot be read; give the folder of a finished study") from None
    except ValueError as error:
        fault = explain(error, "field") if isinstance(error, ValidationError) else "it is no JSON"
        raise InputError(f"{path} is not a result of format 1 to 5: {fault}") from None
