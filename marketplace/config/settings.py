"""The settings of a study, as the user gave them. Their defaults live in `conf/`.

A setting that is None is left to `study.planning`, which decides it from the parties' data.
"""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from marketplace.config.limits import LARGEST, LARGEST_FACTOR, MOST_PASSES, Amount, Bound, Rows
from marketplace.config.reading import ReadOptions
from marketplace.records import Frozen, Task

Command = Literal["run", "value", "train"]
DatasetName = Literal[
    "digits",
    "shifted_digits",
    "fashion",
    "mnist",
    "mnist5k",
    "cifar10",
    "diabetes",
    "breast_cancer",
]
STRATEGIES = ("fedavg", "fedprox", "scaffold", "fednova")  # the paper's, which `auto` compares
NETWORKS = ("linear", "mlp", "cnn", "resnet18", "custom")
FIXED_FEATURES = {"fixed_features": True}
USUAL_STRATEGY, USUAL_DELTA = "scaffold_m", 1e-6


def _finite(args: dict[str, Any]) -> dict[str, Any]:
    json.dumps(args, allow_nan=False, default=str)  # Any other number would travel as null.
    return args


Arguments = Annotated[dict[str, Any], AfterValidator(_finite)]  # of a user's own class

Currency = Annotated[str, Field(pattern=r"^[^-+.\s\p{C}\d][^\p{C}]{0,15}$")]  # such as EUR


class SimulatedSeller(Frozen):
    classes: list[NonNegativeInt] | None = None
    wrong: float = Field(0.0, ge=0, le=1)
    major: list[NonNegativeInt] = Field(default_factory=list)
    major_share: float = Field(0.7, gt=0, lt=1)
    rows: Rows | None = None
    price: Amount | None = None


class MarketSettings(Frozen):
    name: str
    path: Path | None = None
    dataset: DatasetName = "digits"
    root: Path | None = None
    sellers: dict[str, SimulatedSeller] | Annotated[int, Field(gt=0, le=10_000)] = 3
    alpha: float | None = Field(None, gt=0, le=LARGEST)
    rows: Rows | None = None
    buyer_rows: PositiveInt | None = None
    buyer_classes: list[NonNegativeInt] | None = None
    buyer_labelled: bool = True
    seed: int | None = None
    by: str | None = None
    buyer: str | None = None

    @model_validator(mode="after")
    def _has_a_path(self) -> Self:
        if self.name == "folder" and self.path is None:
            raise ValueError("market=folder needs market.path=DIR")
        if self.name == "table" and self.path is None:
            raise ValueError("market=table needs market.path=FILE")
        if not self.sellers:
            raise ValueError("market.sellers names no seller")
        return self


class DataSettings(ReadOptions):
    """Reading, and the public facts that the parties' common schema starts from."""

    task: Task | None = None
    labels: list[str] | None = None
    bounds: dict[str, tuple[Bound, Bound]] | None = None
    scaling: Literal["auto", "columns", "shared", "none"] = "auto"
    image_size: int | None = Field(None, ge=4, le=512)

    @field_validator("bounds")
    @classmethod
    def _ordered(cls, bounds: Any) -> Any:
        if bounds and any(low >= high for low, high in bounds.values()):
            raise ValueError("each bound is [low, high] with low below high")
        return bounds

    def reading(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in ReadOptions.model_fields})


class FeatureSettings(Frozen):
    encoder: str | None = None
    text_encoder: str | None = None


class ModelSettings(Frozen):
    name: str
    # None leaves the layers of `auto` to the data.
    hidden: list[Annotated[int, Field(gt=0, le=1_000_000)]] | None = Field([], max_length=1_000)
    target: str | None = Field(None, alias="_target_")
    args: Arguments = Field(default_factory=dict)

    @field_validator("hidden", mode="before")
    @classmethod
    def _one_layer(cls, hidden: Any) -> Any:
        return [hidden] if isinstance(hidden, int) else hidden

    @model_validator(mode="after")
    def _custom_has_a_class(self) -> Self:
        if (self.name == "custom") != (self.target is not None):
            raise ValueError("your own model needs model=custom model._target_=module.Class")
        return self

    @property
    def learner(self) -> str:
        return "network" if self.name in NETWORKS else self.name

    @property
    def dense(self) -> bool:
        return self.name in ("linear", "mlp", "auto")

    @property
    def candidates(self) -> list["ModelSettings"]:
        """The models that a study with this setting may train."""
        if self.name != "auto":
            return [self]
        network = ModelSettings(name="mlp", hidden=self.hidden)
        return [network, ModelSettings(name="trees", args=self.args)]

    @property
    def on_fixed_features(self) -> bool:
        """Whether a guarantee trains it by descent, or it is trees that correct such models."""
        return FIXED_FEATURES.items() <= self.args.items() and self.target is None

    @property
    def listed_as(self) -> str:
        """Its name in a policy. The additive model goes with the MLP, and sends the same."""
        return self.target or ("mlp" if self.name == "additive" else self.name)


ADDITIVE = ModelSettings(name="additive", args=FIXED_FEATURES)


class StrategySettings(Frozen):
    name: Literal["fedavg", "fedprox", "scaffold", "scaffold_m", "fednova", "auto", "custom"]
    mu: float = Field(0.0, ge=0, le=1e12)  # Under auto, a study outlives a FedProx that diverges.
    momentum: float = Field(0.0, ge=0, lt=1)
    half: bool = False
    target: str | None = Field(None, alias="_target_")
    args: Arguments = Field(default_factory=dict)

    @model_validator(mode="after")
    def _custom_has_a_class(self) -> Self:
        if (self.name == "custom") != (self.target is not None):
            raise ValueError("your own needs strategy=custom strategy._target_=module.Class")
        return self

    @property
    def candidates(self) -> tuple[str, ...]:
        return STRATEGIES if self.name == "auto" else (self.name,)


class TrainingSettings(Frozen):
    rounds: int | None = Field(gt=0, le=100_000)
    epochs: float | None = Field(gt=0, le=100_000)
    batch_size: Annotated[int, Field(ge=2, le=65_536)] | Literal["auto"]
    lr: float | None = Field(gt=0, le=LARGEST_FACTOR)
    schedule: Literal["constant", "linear"]
    momentum: float = Field(ge=0, lt=1)
    weight_decay: Annotated[float, Field(ge=0, le=LARGEST_FACTOR)] | Literal["auto"]
    fix_statistics: float = Field(ge=0, le=1)
    send_frozen: bool

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if (self.rounds or 1) * (self.epochs or 1) > MOST_PASSES:
            raise ValueError(
                f"training.rounds times training.epochs is beyond the limit of {MOST_PASSES:,}"
            )
        return self


class ReleaseSettings(Frozen):
    name: str
    t: float = Field(gt=0, lt=1)
    k: int = Field(ge=1, le=10_000)
    sigma: float = Field(ge=0, le=LARGEST_FACTOR)
    power: Literal[1, 2]
    group_size: int = Field(10, ge=2)
    epsilon: float = Field(1.0, ge=0.01, le=100)
    delta: float = Field(1e-6, ge=1e-12, le=1e-2)
    args: Arguments = Field(default_factory=dict)
    by_name: bool = False

    @property
    def guarantee(self) -> "Guarantee":
        """What the release costs, if it is a private one."""
        return Guarantee(epsilon=self.epsilon, delta=self.delta)


class Guarantee(Frozen):
    """Differential privacy for one replaced person, over all that a seller sends in a study."""

    epsilon: float = Field(ge=0.001, le=100)
    delta: float = Field(ge=1e-12, le=1e-2)


class PrivacySettings(Frozen):
    epsilon: float | None = Field(ge=0.001, le=100)
    delta: float = Field(ge=1e-12, le=1e-2)
    exact: bool = False
    secure_sum: bool | None  # None leaves it on wherever it can be


class Protection(Frozen):
    """All that a study promises of privacy. Each side makes its regime from this."""

    release: ReleaseSettings
    guarantee: Guarantee | None
    secure_sum: bool  # whether the sellers mask what they send in training
    only_sums: bool = False  # whether they send nothing else there, so that none is bought alone


class SelectorSettings(Frozen):
    name: Literal["guarded", "paper", "distance"]
    confidence: float = Field(0.8, ge=0.5, lt=1)
    estimator: Literal[
        "affine", "enhanced", "delta", "linear", "pseudo_quadratic", "quadratic", "rational",
        "aggwad",
    ] = "enhanced"  # fmt: skip
    start: dict[str, Amount] | None = None


class RuntimeSettings(Frozen):
    name: Literal["embedded", "processes", "remote"]
    state: Path | None = None
    kit: Path | None = None
    link: str | None = None
    patience: PositiveFloat = 900.0
    message_mb: PositiveFloat = 64.0
    exchange: Literal["stream", "messages"] = "stream"


class Settings(Frozen):
    market: MarketSettings
    data: DataSettings
    features: FeatureSettings
    model: ModelSettings
    strategy: StrategySettings
    training: TrainingSettings
    release: ReleaseSettings
    selector: SelectorSettings
    runtime: RuntimeSettings
    privacy: PrivacySettings
    budget: PositiveInt | None
    target: PositiveFloat | None
    spend: PositiveFloat | None
    worth: float | None = Field(gt=0, le=LARGEST)
    prices: dict[str, Amount] | None
    currency: Currency | None = None
    mixture: dict[str, Amount] | None
    exclude: list[str]
    buyer: str | None
    metric: str | None
    own_rows: bool
    pilot: Rows | None
    fresh_pilot: bool | None
    free_rows: Rows | None = None
    trials: int | None = Field(gt=0, le=10_000)
    seed: int
    out: Path | None
    # The keys that the user set. They say which study a command means, and decide nothing in it.
    typed: list[str] = Field(default_factory=list)

    @property
    def protection(self) -> Protection:
        """As far as the settings go. `study.protection` asks the sellers about the rest."""
        epsilon, delta = self.privacy.epsilon, self.privacy.delta
        return Protection(
            release=self.release,
            guarantee=None if epsilon is None else Guarantee(epsilon=epsilon, delta=delta),
            secure_sum=bool(self.privacy.secure_sum),
            only_sums=bool(self.privacy.secure_sum),
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mixture is not None and not sum(self.mixture.values()) > 0:
            raise ValueError("mixture needs a share above zero for at least one seller")
        if self.selector.name == "paper" and self.strategy.name == "auto":
            raise ValueError("strategy=auto needs selector=guarded")
        if self.privacy.epsilon is not None and self.privacy.exact:
            raise ValueError("privacy.exact=true asks for no noise; leave out privacy.epsilon")
        if self.privacy.epsilon is None and self.privacy.delta != USUAL_DELTA:
            raise ValueError("privacy.delta goes with privacy.epsilon; give both")
        return self
