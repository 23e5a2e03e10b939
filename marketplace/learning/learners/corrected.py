"""Trees that correct models on fixed features. A study trains them by `NoisyBoosting`."""

import numpy as np

from marketplace.config.settings import ADDITIVE, FIXED_FEATURES, ModelSettings
from marketplace.learning import learners
from marketplace.learning.learners import Learner, LocalRound
from marketplace.schema import Schema


class Corrected(Learner):
    """Its vector is the network's, the additive model's if it has one, and then the trees'."""

    reads_missing = True

    def __init__(self, spec: ModelSettings, layout: Schema) -> None:
        super().__init__(spec, layout)
        options = {name: own for name, own in spec.args.items() if name not in FIXED_FEATURES}
        parts = (
            ModelSettings(name="mlp", hidden=spec.hidden, args=FIXED_FEATURES),
            *[ADDITIVE] * bool(options.pop(ADDITIVE.name, False)),
            ModelSettings(name="trees", args=options),
        )
        *self._bases, self.trees = (learners.get_learner(own)(own, layout) for own in parts)
        self._ends = np.cumsum([base.size for base in self._bases])

    @property
    def size(self) -> int:
        return int(self._ends[-1]) + self.trees.size

    def before_trees(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The mean of the other models' outputs, to which the trees add theirs."""
        both = zip(self._bases, np.split(weights, self._ends)[:-1], strict=True)
        return np.mean([base.predict(own, x) for base, own in both], axis=0)

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self.before_trees(weights, x) + self.trees.predict(weights[self._ends[-1] :], x)

    def local_step(self, x: np.ndarray, y: np.ndarray, job: LocalRound) -> tuple[np.ndarray, float]:
        return self.trees.local_step(x, y, job)  # It refuses.


def trees_of(learner: Learner) -> Learner:
    return learner.trees if isinstance(learner, Corrected) else learner
