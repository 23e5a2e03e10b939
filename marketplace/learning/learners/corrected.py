"""Trees that correct a network on fixed features. A study trains them by `NoisyBoosting`."""

import numpy as np

from marketplace.config.settings import FIXED_FEATURES, ModelSettings
from marketplace.learning import learners
from marketplace.learning.learners import Learner, LocalRound
from marketplace.schema import Schema


class Corrected(Learner):
    """Its vector is the network's, and then the trees'. Their outputs add up."""

    reads_missing = True

    def __init__(self, spec: ModelSettings, layout: Schema) -> None:
        super().__init__(spec, layout)
        options = {name: own for name, own in spec.args.items() if name not in FIXED_FEATURES}
        parts = (
            ModelSettings(name="mlp", hidden=spec.hidden, args=FIXED_FEATURES),
            ModelSettings(name="trees", args=options),
        )
        self.network, self.trees = (learners.get_learner(own)(own, layout) for own in parts)

    @property
    def size(self) -> int:
        return self.network.size + self.trees.size

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        first, second = np.split(weights, [self.network.size])
        return self.network.predict(first, x) + self.trees.predict(second, x)

    def local_step(self, x: np.ndarray, y: np.ndarray, job: LocalRound) -> tuple[np.ndarray, float]:
        return self.trees.local_step(x, y, job)  # It refuses.


def parts_of(learner: Learner) -> tuple[Learner | None, Learner]:
    """The network from which a model's trees start, if any, and those trees."""
    return (learner.network, learner.trees) if isinstance(learner, Corrected) else (None, learner)
