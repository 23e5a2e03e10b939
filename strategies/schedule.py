"""What changes from one round of a training to the next."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """Rounds are numbered from 1. By default all are alike."""

    rates: Sequence[float] = ()  # each round's learning rate; any further rounds keep the last
    fixed_after: int | None = None  # the last round that updates BatchNorm's statistics

    def rate(self, server_round: int) -> float:
        return self.rates[min(server_round, len(self.rates)) - 1]

    def fixes_statistics(self, server_round: int) -> bool:
        return self.fixed_after is not None and server_round > self.fixed_after
