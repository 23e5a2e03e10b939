"""What a selector knows: the sellers' limits, the buyer's goal, and finished trials."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from marketplace.ot.distance import Landscape
from marketplace.selection.mixtures import apportion, project


@dataclass(frozen=True)
class Market:
    """Arrays have one entry for each seller."""

    landscape: Landscape
    stock: np.ndarray
    pilot: np.ndarray
    min_rows: np.ndarray
    prices: np.ndarray | None = None

    @property
    def even(self) -> np.ndarray:
        return np.full(len(self.stock), 1 / len(self.stock))

    def purchase(self, mixture: np.ndarray, budget: int) -> np.ndarray:
        return apportion(mixture, budget, self.min_rows, self.stock)

    def cost(self, rows: np.ndarray) -> float | None:
        return None if self.prices is None else round(float(rows @ self.prices), 10)

    def rehearsed_size(self, mixtures: np.ndarray, budgets: np.ndarray) -> np.ndarray:
        """The effective rows of the largest trial that the pilots allow for each purchase."""
        return effective_size(mixtures, np.minimum(mixtures * budgets[:, None], self.pilot))


def effective_size(mixtures: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Kish's effective sample size, 1 / sum(p_i^2 / n_i). It is N when n_i = p_i N."""
    return 1 / (mixtures**2 / np.maximum(rows, 1e-12)).sum(axis=-1)


@dataclass(frozen=True)
class Goal:
    """Buy exactly `budget` rows; or at most that many, for at most `spend`, to reach `target`."""

    budget: int
    spend: float | None = None
    target: float | None = None
    confidence: float = 0.8
    exact: bool = True

    def caps(self, market: Market) -> np.ndarray:
        """The largest share of each seller. Stock limits the size instead where that is free."""
        return market.stock / self.budget if self.exact else np.ones(len(market.stock))

    def fit(self, market: Market, mixture: np.ndarray) -> np.ndarray:
        """The nearest mixture that this goal allows."""
        return self.affordable(market, project(mixture, self.caps(market)))

    def affordable(self, market: Market, mixture: np.ndarray) -> np.ndarray:
        """Without the sellers whose smallest order the money would not cover, dearest first."""
        while self.spend is not None and market.prices is not None and (mixture > 0).sum() > 1:
            rows = mixture * self.sizes(market, mixture[None])[0]
            short = (mixture > 0) & (rows < market.min_rows / 2)
            if not short.any():
                break
            dropped = np.where(short, market.prices - 1e-9 * mixture, -np.inf).argmax()
            mixture = np.where(np.arange(len(mixture)) == dropped, 0, mixture)
            mixture /= mixture.sum()
        return mixture

    def sizes(self, market: Market, mixtures: np.ndarray) -> np.ndarray:
        """The most rows of each mixture that this goal allows."""
        sizes = np.full(len(mixtures), float(self.budget))
        if not self.exact:
            sizes = np.minimum(sizes, (market.stock / np.maximum(mixtures, 1e-12)).min(axis=1))
        if self.spend is not None and market.prices is not None:
            unit = mixtures @ market.prices
            sizes = np.where(
                unit > 0, np.minimum(sizes, self.spend / np.maximum(unit, 1e-300)), sizes
            )
        return sizes


@dataclass(frozen=True)
class Trial:
    """A training on `rows` pilot rows of each seller, whose updates are weighted by `mixture`."""

    mixture: np.ndarray
    rows: np.ndarray
    strategy: str

    @property
    def size(self) -> float:
        return float(effective_size(self.mixture, self.rows))


@dataclass(frozen=True)
class Outcome:
    """A finished trial. One that diverged has no score."""

    trial: Trial
    distance: float
    score: float | None
    error: float | None = None
    loss: float | None = None


RunWave = Callable[[list[Trial]], list[Outcome]]
