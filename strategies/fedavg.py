import numpy as np

from strategies.base import MarketStrategy, Round, weighted


class FedAvg(MarketStrategy):
    """McMahan et al., 2017: x becomes the sum of p_i y_i."""

    def combine(self, update: Round) -> np.ndarray:
        return weighted(update.shares, update.local)
