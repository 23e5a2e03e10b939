"""The settings of a study. Their defaults live in `conf/`; docs/settings.md explains them.

A stored study lacks the settings that were added after it began. So the default of a new field
here must mean the behaviour from before it, whatever default `conf/` gives to new studies.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from marketplace.records import Frozen, Task, added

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
PILOT = 1_000  # rows, where the setting is left open
BATCH_SIZE = 32
# Under `privacy.epsilon`: the rows that the statistics read, and the rounds of formal training.
PRIVATE_PILOT, PRIVATE_ROUNDS, MOST_PRIVATE_ROUNDS = 50_000, 100, 1_000
STRATEGIES = ("fedavg", "fedprox", "scaffold", "fednova")  # the paper's, which `auto` compares
# A training has short rounds unless the user shapes them. All kinds pass over as many rows. Sellers
# drift apart faster in deep networks, which need more rounds to come near the pooled model.
_LONG_ROUNDS, _DENSE_ROUNDS, _DEEP_ROUNDS = 15, 45, 150
# More sellers drift further apart too. Past the limit, a seller would take a single step a round.
_ROUNDS_PER_SELLER, _MOST_ADDED_ROUNDS = 15, 90
NETWORKS = ("linear", "mlp", "cnn", "resnet18", "custom")
FIXED_FEATURES = {"fixed_features": True}


class SimulatedSeller(Frozen):
    classes: list[NonNegativeInt] | None = None
    wrong: float = Field(0.0, ge=0, le=1)
    major: list[NonNegativeInt] = Field(default_factory=list)
    major_share: float = Field(0.7, gt=0, lt=1)
    rows: PositiveInt | None = None
    price: NonNegativeFloat | None = None


class MarketSettings(Frozen):
    name: str
    path: Path | None = None
    dataset: DatasetName = "digits"
    root: Path | None = None
    sellers: dict[str, SimulatedSeller] | PositiveInt = 3
    alpha: PositiveFloat | None = None
    rows: PositiveInt | None = None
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


class ReadOptions(Frozen):
    """How a party reads its own file."""

    label: str | None = None
    ignore: list[str] = Field(default_factory=list)
    keep: list[str] = Field(default_factory=list)
    categorical: list[str] = Field(default_factory=list)
    dates: list[str] = Field(default_factory=list)
    decimal: Literal["point", "comma"] | None = None
    sheet: str | None = None
    missing: list[str] | None = added()
    encoding: str | None = added()
    text: list[str] | None = added()


class DataSettings(ReadOptions):
    """Reading, and the public facts that the parties' common schema starts from."""

    task: Task | None = None
    labels: list[str] | None = None
    bounds: dict[str, tuple[float, float]] | None = None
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
    text_encoder: str | None = added()


class ModelSettings(Frozen):
    name: str
    hidden: list[PositiveInt] = Field(default_factory=list)
    target: str | None = Field(None, alias="_target_")
    args: dict[str, Any] = Field(default_factory=dict)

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
        """Whether it is the model that `privacy.epsilon` trains."""
        return self.name == "linear" and self.args == FIXED_FEATURES


class StrategySettings(Frozen):
    name: Literal["fedavg", "fedprox", "scaffold", "scaffold_m", "fednova", "auto", "custom"]
    mu: NonNegativeFloat = 0.0
    momentum: float = Field(0.0, ge=0, lt=1)
    half: bool = False
    target: str | None = Field(None, alias="_target_")
    args: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _custom_has_a_class(self) -> Self:
        if (self.name == "custom") != (self.target is not None):
            raise ValueError("your own needs strategy=custom strategy._target_=module.Class")
        return self

    @property
    def candidates(self) -> tuple[str, ...]:
        return STRATEGIES if self.name == "auto" else (self.name,)


class TrainingSettings(Frozen):
    rounds: PositiveInt
    epochs: PositiveFloat | None
    batch_size: Annotated[int, Field(ge=2, le=65_536)] | Literal["auto"]
    lr: PositiveFloat | None
    momentum: float = Field(ge=0, lt=1)
    weight_decay: NonNegativeFloat | Literal["auto"]
    effort: PositiveFloat = 1.0
    schedule: Literal["constant", "linear"] = "constant"
    fix_statistics: float = Field(1.0, ge=0, le=1)
    send_frozen: bool = True
    rounds_per_seller: NonNegativeInt = 0

    def among(self, sellers: int) -> Self:
        """The training of a market with that many sellers: the same passes, in more rounds."""
        rounds = max(self.rounds, min(self.rounds_per_seller * sellers, _MOST_ADDED_ROUNDS))
        effort = self.effort if rounds == self.rounds else self.effort * self.rounds / rounds
        return self.model_copy(update={"rounds": rounds, "effort": effort})


class ReleaseSettings(Frozen):
    name: str
    t: float = Field(gt=0, lt=1)
    k: int = Field(ge=1, le=10_000)
    sigma: NonNegativeFloat
    power: Literal[1, 2]
    group_size: int = Field(10, ge=2)
    epsilon: float = Field(1.0, ge=0.01, le=100)
    delta: float = Field(1e-6, ge=1e-12, le=1e-2)
    args: dict[str, Any] = Field(default_factory=dict, exclude_if=lambda args: not args)
    by_name: bool = Field(False, exclude_if=lambda by_name: not by_name)


class Guarantee(Frozen):
    """Differential privacy for one replaced row, over all that a seller sends in a study."""

    epsilon: float = Field(ge=0.001, le=100)
    delta: float = Field(ge=1e-12, le=1e-2)


class PrivacySettings(Frozen):
    epsilon: float | None = Field(None, ge=0.001, le=100)
    delta: float = Field(1e-6, ge=1e-12, le=1e-2)
    secure_sum: bool = False


class SelectorSettings(Frozen):
    name: Literal["guarded", "paper", "distance"]
    confidence: float = Field(0.8, ge=0.5, lt=1)
    estimator: Literal[
        "affine", "enhanced", "delta", "linear", "pseudo_quadratic", "quadratic", "rational",
        "aggwad",
    ] = "enhanced"  # fmt: skip
    start: dict[str, NonNegativeFloat] | None = None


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
    budget: PositiveInt | None
    target: PositiveFloat | None
    spend: PositiveFloat | None
    prices: dict[str, NonNegativeFloat] | None
    mixture: dict[str, NonNegativeFloat] | None
    metric: str | None
    pilot: PositiveInt | None
    trials: PositiveInt
    seed: int
    out: Path | None
    worth: PositiveFloat | None = None
    own_rows: bool = False
    exclude: list[str] = Field(default_factory=list)
    buyer: str | None = added()
    fresh_pilot: bool = added(False)
    privacy: PrivacySettings = PrivacySettings()
    typed: list[str] = Field(default_factory=list)  # the keys that the user set; see identity.py

    @field_validator("training", mode="before")
    @classmethod
    def _fill_in(cls, given: Any, info: ValidationInfo) -> Any:
        """Give values to the settings left at null, so that they mean the same when read again.

        "auto" leaves a value to the handshake, which knows the data.
        """
        if not isinstance(given, dict):
            return given
        short = given.get("rounds") is None and given.get("epochs") is None
        own_rate, dense = (
            given.get("lr") is not None,
            getattr(info.data.get("model"), "dense", True),
        )
        rounds = (_DENSE_ROUNDS if dense else _DEEP_ROUNDS) if short else _LONG_ROUNDS
        usual = {
            "rounds": rounds,
            "effort": _LONG_ROUNDS / rounds,
            "rounds_per_seller": _ROUNDS_PER_SELLER if short else 0,
            "schedule": "constant" if own_rate else "linear",
            "batch_size": BATCH_SIZE if own_rate or not short else "auto",
            "weight_decay": 0.0 if own_rate or not short else "auto",
        }
        return given | {key: value for key, value in usual.items() if given.get(key, 0) is None}

    @property
    def guarantee(self) -> Guarantee | None:
        epsilon, delta = self.privacy.epsilon, self.privacy.delta
        return None if epsilon is None else Guarantee(epsilon=epsilon, delta=delta)

    @property
    def pilot_rows(self) -> int:
        """Noisy statistics need all the rows that they can get."""
        return self.pilot or (PRIVATE_PILOT if self.guarantee else PILOT)

    def with_model(self, model: ModelSettings) -> Self:
        return self.model_copy(update={"model": model})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mixture is not None and not sum(self.mixture.values()) > 0:
            raise ValueError("mixture needs a share above zero for at least one seller")
        if self.selector.name == "paper" and self.strategy.name == "auto":
            raise ValueError("strategy=auto needs selector=guarded")
        return self
