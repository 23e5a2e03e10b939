"""A study's terms, and the exchange in which each party describes its values."""

from statistics import NormalDist
from typing import Literal, Self

import numpy as np
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from marketplace.config.settings import Guarantee, ReleaseSettings
from marketplace.design import Period
from marketplace.dictionary import MOST_CODES, Code, Correlations
from marketplace.records import Frozen, Task
from marketplace.schema import Kind, Squash, Windows

ROUGH_ZERO = 4.0**-12  # Moments that were found under noise cannot tell a smaller magnitude from 0.
_WIDE = 256  # unnamed features


class Terms(Frozen):
    """What the parties of one study have in common. Every request after the first repeats it."""

    study: str = Field(pattern=r"^[0-9a-f]{1,32}$")
    seed: int
    pilot: PositiveInt
    release: ReleaseSettings
    labelled: bool  # whether the buyer has labels
    # The seed from which sellers draw the rows of the trials, if not the first of their order.
    draw: NonNegativeInt | None = None
    guarantee: Guarantee | None = None
    period: Period | None = None  # in which the buyer's rows judge, if they are dated

    @property
    def trainings(self) -> int:
        """Of a purchase. With dated rows, the model that is judged is not the delivered one."""
        return 1 if self.period is None else 2


def alike(kind: Kind, shape: tuple[int, ...]) -> bool:
    """Whether the features of such rows are taken to share one unit, as pixels do."""
    return len(shape) > 1 or (kind == "array" and shape[0] >= _WIDE)


class Question(Frozen):
    kind: Literal["describe"] = "describe"
    task: Task
    labels: bool  # which parts are wanted
    categories: list[str]
    moments: Literal["none", "columns", "shared"]
    columns: list[str]
    target: bool
    # A sketch of each column, or where features are alike, one of each row's largest magnitude.
    sketches: Literal["columns", "rows"] | None = None
    windows: Windows | None = None  # the schema's

    @property
    def parts(self) -> int:
        return self.labels + bool(self.categories) + (self.moments != "none") + self.target


class Describe(Question):
    terms: Terms


class Moments(Frozen):
    count: NonNegativeFloat = 0.0
    mean: float = 0.0
    variance: NonNegativeFloat = 0.0


class Sketch(Frozen):
    """One column at one party. A cell is *tame* unless it is missing, wild or a far-off code."""

    rows: NonNegativeInt = 0
    known: NonNegativeInt = 0  # cells that are not missing
    tame: NonNegativeInt = 0  # 0 if they are too few to be described
    usual: float | None = None  # the value of over half of the tame cells
    usual_count: NonNegativeInt = 0
    # The other tame values in order, less `margin` at each end, as the means of equal runs.
    bins: list[float] = Field(default_factory=list, max_length=32)
    margin: NonNegativeInt = 0
    code: float | None = None  # a value that seems to stand for missing
    code_count: NonNegativeInt = 0
    wild: NonNegativeInt = 0
    zeros: NonNegativeInt = 0
    telling: float = Field(0.0, ge=0, le=1)  # the share of the label's variance that it explains
    copies_label: bool = False
    correlation: Correlations = Field(default_factory=dict)
    codes: dict[str, Code] = Field(default_factory=dict, max_length=MOST_CODES)

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        binned = len(self.bins) + 2 * self.margin * bool(self.bins)
        if not self.usual_count + binned <= self.tame <= self.known <= self.rows < 2**53:
            raise ValueError("its counts do not add up")
        return self

    def normal_bins(self) -> np.ndarray:
        """About what `bins` would hold for standard normal values."""
        count, middles = self.tame - self.usual_count, np.arange(len(self.bins)) + 0.5
        levels = (self.margin + middles / len(self.bins) * (count - 2 * self.margin)) / count
        return np.array([NormalDist().inv_cdf(level) for level in levels])

    def moments(self) -> tuple[float, float]:
        """The mean and standard deviation that the quantiles suggest."""
        usual = self.usual or 0.0
        if not self.bins:
            return usual, 0.0
        mean, share = float(np.mean(self.bins)), self.usual_count / self.tame
        within = np.var(self.bins) / self.normal_bins().var() if len(self.bins) > 1 else 0.0
        variance = (1 - share) * (within + share * (mean - usual) ** 2)
        return mean + share * (usual - mean), float(np.sqrt(variance))

    def through(self, squash: Squash) -> "Sketch":
        usual = None if self.usual is None else float(squash(np.array(self.usual)))
        bins = squash(np.array(self.bins)).tolist()
        return self.model_copy(update={"usual": usual, "bins": bins})


class Profile(Frozen):
    labels: list[str] = Field(default_factory=list)
    categories: dict[str, list[str]] = Field(default_factory=dict)
    moments: list[Moments] = Field(default_factory=list)
    target: Moments = Moments()
    sketches: list[Sketch] = Field(default_factory=list)
    target_sketch: Sketch | None = None
    # The labels' deviation with those that lie far off, as a power of two, if they widen it much.
    wide_spread: PositiveFloat | None = None
    explained: bool = False  # whether a column tells which rows have those
    # For counts and survival: the schema's `baseline` and `target_scale`, by this party's rows.
    baseline: list[tuple[PositiveFloat, PositiveFloat]] = Field(default_factory=list, max_length=16)
    mean_events: PositiveFloat = 1.0
    category_sketches: dict[str, Sketch] = Field(default_factory=dict)
    labelled_rows: NonNegativeInt = 0  # that were sketched, in a classification
    # Of those, the rows of each class that has enough.
    class_rows: dict[str, NonNegativeInt] = Field(default_factory=dict)
