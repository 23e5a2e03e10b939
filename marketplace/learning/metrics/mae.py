import math

from marketplace.learning.metrics._losses import ResidualNorm
from marketplace.schema import Schema


class MeanAbsoluteError(ResidualNorm):
    title, power = "mean absolute error", 1

    def chance(self, layout: Schema) -> float:
        """What guessing the mean leaves of a normal target. Only its spread is known here."""
        return layout.target_scale * math.sqrt(2 / math.pi)
