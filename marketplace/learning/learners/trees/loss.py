"""A task's loss in the form that histograms add up.

A row's *margins* are the sums of the steps that the trees give it. Its *channels* are a gradient
for each margin, then the curvature if it varies, and last a 1.
"""

import numpy as np

from marketplace.tasks import Task

# Gradients are rounded to multiples of this. Float32 then adds them without error up to a sum of
# 4096, so neither the order of the rows nor their split among sellers can tip a tie.
_STEP = np.float32(2.0**-12)


def rounded(values: np.ndarray) -> np.ndarray:
    return np.rint(values / _STEP) * _STEP


class Loss:
    def __init__(self, task: Task, weighted: bool = False) -> None:
        self.task, self.margins = task, task.margins
        self.channels = task.margins + (task.curved or weighted) + 1
        self.curvature = task.margins  # its channel; where it is always 1, that is the count
        self.sums = len(
            self.targets(task.made_up(1))
        )  # of the targets, which give the first margins

    def targets(self, y: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.task.margin_targets(y), dtype=np.float32)

    def measure(
        self, margins: np.ndarray, targets: np.ndarray, weights: np.ndarray | float
    ) -> tuple[np.ndarray, float]:
        """The rows' channels (n, channels), and the sum of their losses."""
        losses, gradients, curvature = self.task.margin_loss(margins, targets)
        channels = np.ones((self.channels, margins.shape[1]), dtype=np.float32)
        channels[: self.margins] = rounded(weights * gradients)
        if self.curvature < self.channels - 1:
            each = np.ones(len(losses)) if curvature is None else curvature
            channels[self.curvature] = rounded(weights * each)
        return channels.T.copy(), float((weights * losses).sum())
