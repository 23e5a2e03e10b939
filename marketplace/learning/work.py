from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Work:
    """One model's round: where it starts, and the rows (steps, batch size) of each step."""

    weights: np.ndarray
    batches: np.ndarray
    correction: np.ndarray | None = None
    seed: int = 0

    def pull(self, trainable: int, mu: float) -> np.ndarray | None:
        """correction - mu * x: the part of each step's direction that is fixed for the round."""
        if not mu:
            return self.correction
        anchor = -np.float32(mu) * self.weights[:trainable]
        return anchor if self.correction is None else anchor + self.correction
