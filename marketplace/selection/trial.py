"""A trial, from the selector's request to the buyer's score."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from marketplace.selection.market import MINOR_SHARE, Market, effective_size
from marketplace.selection.mixtures import ROW_TOLERANCE


@dataclass(frozen=True)
class Trial:
    """One federated training.

    A selector sets the first three fields, the study sets the next five, and training sets the
    rest. The distance is not stored, because `market.landscape` gives it for any mixture.

    Attributes:
        mixture: The weight of each seller's update, of shape (sellers,).
        rows: The number of rows on which each seller trains, of shape (sellers,).
        strategy: The name of the aggregation rule.
        samples_per_round: The rows that the sellers together pass through in one round.
        seed: The seed of the training's random draws.
        source: Where the sellers draw the rows, as `messages.Source` explains.
        judged: Whether the buyer's rows will judge it, so that it may not learn from their days.
        top_up: The number of the top-up that it trains, or 0.
        score: The buyer's score of the model. A finished trial without one diverged.
        error: The standard error of the score, which comes from the buyer's finite sample.
        loss: The training loss.
        own: The score of the buyer's own model, where `score` is that of a blend with it.
        unblended: There, the same trial with the score of the purchased model alone.
    """

    mixture: np.ndarray
    rows: np.ndarray
    strategy: str
    samples_per_round: float = 0.0
    seed: int = 0
    source: Literal["pilot", "stock", "best", "rehearsal"] = "pilot"
    judged: bool = True
    top_up: int = 0
    score: float | None = None
    error: float | None = None
    loss: float | None = None
    own: float | None = None
    unblended: "Trial | None" = None

    @property
    def size(self) -> float:
        """The effective size."""
        return float(effective_size(self.mixture, self.rows))


def pilot_trial(market: Market, mixture: np.ndarray, budget: float, strategy: str) -> Trial:
    """Return the trial that stands in for buying `budget` rows of `mixture` (sellers,).

    It weights the sellers as that purchase would, and trains on as many of the purchase's rows as
    the pilots hold. A budget too small for the sellers' smallest orders is raised to cover them.
    """
    least = max(market.min_rows[mixture > MINOR_SHARE].sum(), market.min_rows.max())
    total = int(min(max(budget + ROW_TOLERANCE, least), market.stock.sum()))
    rows = market.purchase(mixture, total)
    return summed(market, Trial(rows / rows.sum(), np.minimum(rows, market.pilot), strategy))


def summed(market: Market, trial: Trial) -> Trial:
    """Return the trial with no share above the market's limit, so that it is a sum of several.

    What the largest seller gives up goes to the others, or to the nearest one if it was alone.
    """
    first, limit = trial.mixture.argmax(), market.largest_trial_share
    if trial.mixture[first] <= limit:
        return trial
    others = np.where(np.arange(len(trial.rows)) == first, 0, trial.mixture)
    if not others.any():
        distances = np.where(trial.rows, np.inf, market.landscape.singles)
        others[distances.argmin()] = 1
    mixture = (1 - limit) * others / others.sum()
    mixture[first] = limit
    wanted = np.maximum(np.round(mixture * trial.rows.sum()), market.min_rows * (mixture > 0))
    return Trial(mixture, np.minimum(wanted, market.pilot).astype(np.int64), trial.strategy)
