import numpy as np

from strategies.base import MarketStrategy, Round, weighted


class FedNova(MarketStrategy):
    """Wang et al., 2020: x becomes x - (sum p_i a_i) * sum p_i (x - y_i) / a_i."""

    def combine(self, update: Round) -> np.ndarray:
        direction = weighted(update.shares / update.horizons, update.start - update.local)
        return update.start - (update.shares @ update.horizons) * direction
