from typing import Literal

from pydantic import BaseModel, ConfigDict

Task = Literal["classification", "regression"]
Metric = Literal["accuracy", "balanced_accuracy", "mse"]
Role = Literal["seller", "buyer"]
ReleaseMode = Literal["groups", "rows", "dp"]


class Frozen(BaseModel):
    """An immutable record that rejects unknown fields and numbers that are not finite."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        populate_by_name=True,
        coerce_numbers_to_str=True,
        defer_build=True,
    )
