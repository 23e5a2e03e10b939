from typing import Any

import numpy as np

from strategies.base import Round
from strategies.scaffold import Scaffold


class ScaffoldM(Scaffold):
    """SCAFFOLD with Nesterov's momentum on the platform.

    With SCAFFOLD's step d, the velocity v becomes momentum * v + d, and x becomes
    x + d + momentum * v. Sellers step side by side, so a round of m sellers covers only 1/m of
    the way that the same steps would cover one after another. The momentum makes that up.
    """

    def __init__(self, *args: Any, momentum: float, half: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.momentum, self.half = momentum, half

    def combine(self, update: Round) -> np.ndarray:
        return self.accelerated(update.model, update.start, super().combine(update))

    def accelerated(self, model: int, start: np.ndarray, combined: np.ndarray) -> np.ndarray:
        key = f"velocity/{model}"
        velocity = self.momentum * self.state.get(key, 0.0) + (combined - start)
        self.state[key] = velocity.astype(np.float32)
        return combined + self.momentum * velocity
