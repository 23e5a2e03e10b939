"""A quantity, by squared error. Labels, outputs and estimates are all standardised values."""

from typing import TYPE_CHECKING

import numpy as np

from marketplace.tasks import Group, Task, fifths, knot_shares

if TYPE_CHECKING:
    from torch import Tensor

KNOTS = np.array([-3, -1.5, -0.5, 0.5, 1.5, 3])


class Regression(Task):
    default_metric, discrete = "mse", False
    curved = False
    slope_limit, usual_curvature, drift, fastest_rate = 1.0, 1.0, 0.5, 1.0

    @property
    def outputs(self) -> int:
        return 1

    def targets(self, y: np.ndarray) -> np.ndarray:
        return 1.0 * y[:, None]

    def made_up(self, count: int) -> np.ndarray:
        return (np.arange(count) % 2).astype(np.float32)

    def estimates_of(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.astype(np.float64)

    def outputs_of(self, estimates: np.ndarray) -> np.ndarray:
        return estimates

    def loss(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        return 0.5 * (outputs[:, 0] - y).square().mean()

    def stacked_loss(self, outputs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = outputs - y[:, None]
        return 0.5 * np.square(errors[:, 0]), errors

    def slopes(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return outputs - y[:, None]

    def constant_margins(self, sums: np.ndarray, rows: float) -> np.ndarray:
        return sums / rows

    def margin_loss(
        self, margins: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, None]:
        """Trees report the whole squared error, and follow the gradient of half of it."""
        errors = margins - targets
        return np.square(errors[0]), errors, None

    @property
    def cells(self) -> np.ndarray:
        """A cell is a knot."""
        return KNOTS

    def cell_shares(self, y: np.ndarray) -> np.ndarray:
        return knot_shares(y, KNOTS)

    def imagined(self, estimates: np.ndarray, y: np.ndarray, copies: int) -> np.ndarray:
        """The estimate plus and minus the residual."""
        return estimates + (y[:, None] - estimates) * [1, -1]

    def mistakes(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.abs(self._residuals(outputs, y))

    def groups(self, outputs: np.ndarray, y: np.ndarray) -> list[Group]:
        return fifths(self._in_own_unit(outputs[:, 0]), self._in_own_unit(y))

    def answers(self, outputs: np.ndarray) -> list[float]:
        return self._in_own_unit(outputs[:, 0]).tolist()

    def _in_own_unit(self, values: np.ndarray) -> np.ndarray:
        return values.astype(np.float64) * self.layout.target_scale + self.layout.target_centre

    def _residuals(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (outputs[:, 0].astype(np.float64) - y) * self.layout.target_scale
