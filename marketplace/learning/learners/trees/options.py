"""The settings under `model.args`."""

from pydantic import Field, ValidationError

from marketplace.config.settings import ModelSettings
from marketplace.errors import InputError, explain
from marketplace.records import Frozen


class Options(Frozen):
    """Their defaults live in conf/model/trees.yaml, and docs/settings.md explains them."""

    trees: int = Field(ge=1, le=5_000)
    depth: int = Field(ge=1, le=10)
    lr: float = Field(gt=0, le=0.5)  # All levels step at once, and at 1 they overshoot together.
    min_leaf: int = Field(ge=1)
    min_gain: float = Field(ge=0)
    l2: float = Field(ge=0)
    columns: int | None = Field(ge=1)
    cuts: int = Field(ge=1, le=254)

    @property
    def leaves(self) -> int:
        return 1 << self.depth

    @property
    def forks(self) -> int:
        """The inner nodes of one tree. Node i has the children 2i + 1 and 2i + 2."""
        return self.leaves - 1


def read_options(spec: ModelSettings) -> Options:
    try:
        return Options.model_validate(spec.args)
    except ValidationError as error:
        raise InputError(explain(error).replace("setting '", "setting 'model.args.")) from None
