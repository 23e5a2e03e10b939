from marketplace.learning.metrics._losses import ResidualNorm
from marketplace.schema import Schema


class RootMeanSquaredError(ResidualNorm):
    title, power = "root mean squared error", 2

    def chance(self, layout: Schema) -> float:
        """Guessing the mean leaves the target's standard deviation."""
        return layout.target_scale
