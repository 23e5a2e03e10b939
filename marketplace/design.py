"""What a study's scores are for: new rows, new groups or later dates. The buyer's file decides."""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from marketplace.records import Frozen

JudgedOn = Literal["new rows", "new groups", "later dates", "new groups on later dates"]
TIME = "time"  # among a table's dates, the name of those that say when each row happened


class Design(Frozen):
    """How the buyer's rows are split for every score."""

    group: str | None = None  # the column of ids; groups that were found as copies have none
    time: str | list[str] | None = None
    judged_on: JudgedOn = "new rows"


class Period(Frozen):
    """The times from `start` to before `end`, in days since 1970 or in a column's own numbers.

    The buyer's rows in it judge, and no model that they judge learns from a seller's rows in it.
    """

    start: float
    end: float
    in_days: bool = True

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.start >= self.end:
            raise ValueError("it must start before it ends")
        return self

    def spares(self, times: np.ndarray) -> np.ndarray:
        """Which of these times are known to lie outside it."""
        return (times < self.start) | (times >= self.end)
