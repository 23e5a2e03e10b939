import numpy as np

from marketplace.federation.messages import Arrays
from strategies.base import Round, weighted
from strategies.fedavg import FedAvg


class Scaffold(FedAvg):
    """Karimireddy et al., 2020, option II: each gradient is corrected by c - c_i.

    c_i becomes c_i - c + (x - y_i) / (a_i * lr), and c is the sum of p_i c_i. The paper divides
    by the number of steps; a_i equals that without momentum and stays right with it.

    c_i follows from values that the platform sees anyway, so the platform keeps it. Sellers then
    hold no state: a request can be repeated, and a worker can die, without harm. Under a secure
    sum, `strategies.masked` takes over and each seller keeps its own.
    """

    arrays_sent = 2

    def corrections(self, seller: str, models: list[int]) -> Arrays:
        return {"corrections": np.stack([self._correction(model, seller) for model in models])}

    def combine(self, update: Round) -> np.ndarray:
        applied = np.stack([self._correction(update.model, s) for s in update.sellers])
        span = self.agreement.sgd.lr * update.horizons[:, None]
        own = (update.start - update.local) / span - applied
        for seller, gap in zip(update.sellers, weighted(update.shares, own) - own, strict=True):
            self.state[f"correction/{update.model}/{seller}"] = gap.astype(np.float32)
        return super().combine(update)

    def _correction(self, model: int, seller: str) -> np.ndarray:
        """c - c_i, which is all that the rule needs of the controls. It starts at zero."""
        zero = np.zeros(self.trainable, dtype=np.float32)
        return self.state.get(f"correction/{model}/{seller}", zero)
