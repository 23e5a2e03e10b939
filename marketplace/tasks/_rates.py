"""What counts and survival share: events that come at a rate, by Poisson's loss.

The schema's `baseline` gives the events that a usual row would have, over its exposure or its time.
y (n, 2) holds a row's events and that expected number, both over the mean events of a row, which is
`target_scale`. An estimate is the factor by which the row's rate differs from the usual one, and an
output its logarithm. For survival that makes a model of proportional hazards whose loss, unlike
Cox's, is a sum over single rows.
"""

from typing import TYPE_CHECKING

import numpy as np

from marketplace.tasks import Task, knot_shares

if TYPE_CHECKING:
    from torch import Tensor

# The least and the greatest output. Without the second, a network's straight line through a far-off
# cell would make one row's rate vast.
_LOWEST, _HIGHEST = -15.0, 5.0
# A row that is expected to have more than this counts for less, so that no step of SGD explodes.
# That leaves the best fit where it was, since the weight does not depend on the row's events.
_STEEPEST = 4.0
_LEAST_RATE = 0.03  # A fit by least squares is raised to this.
_LEAST_EXPECTED = 0.05  # With less, one early event would make a vast target.
_MOST_EXPECTED = 5.0  # Counts vary more than Poisson's, so a large row tells less than its size.
_LEAF_EVENTS = 3
_KNOTS = np.array([-3, -1, 0, 1, 3, 8])  # of the events less the expected ones


def roughly(value: float) -> float:
    """To two digits, so that it tells nothing of a single row."""
    return float(f"{value:.2g}")


class Rates(Task):
    discrete = False
    curved, largest_step = True, 1.0
    slope_limit, usual_curvature, drift, fastest_rate = 3.0, 2.0, 0.5, 1.0

    @property
    def outputs(self) -> int:
        return 1

    @staticmethod
    def baseline_of(
        events: np.ndarray, exposures: np.ndarray, least: int
    ) -> list[tuple[float, float]]:
        """A schema's `baseline` from a party's rows. Each point stands for `least` or more."""
        return [(1.0, roughly((events.sum() + 0.5) / exposures.sum()))]

    def encoded(self, events: np.ndarray, exposures: np.ndarray) -> np.ndarray:
        """y, from each row's events (n,) and its exposure or time (n,)."""
        found = np.column_stack([events, self.expected(exposures)]) / self.layout.target_scale
        return found.astype(np.float32)

    def expected(self, exposures: np.ndarray) -> np.ndarray:
        """The baseline is straight between its points, and keeps its last slope."""
        ends, totals = np.array([(0, 0), *self.layout.baseline]).T
        slope = (totals[-1] - totals[-2]) / (ends[-1] - ends[-2])
        return np.interp(exposures, ends, totals) + slope * np.maximum(exposures - ends[-1], 0)

    def targets(self, y: np.ndarray) -> np.ndarray:
        return y[:, :1] / np.maximum(y[:, 1:], _LEAST_EXPECTED)

    def precision(self, y: np.ndarray) -> np.ndarray:
        return y[:, 1].clip(_LEAST_EXPECTED, _MOST_EXPECTED).astype(np.float64)

    def information(self) -> float:
        return min(self.layout.target_scale, 1.0)

    def leaf_rows(self) -> int:
        return round(_LEAF_EVENTS / self.information())

    def position(self, y: np.ndarray) -> np.ndarray:
        """How far the events exceed the expected ones, after Anscombe's transform."""
        roots = np.sqrt(y * self.layout.target_scale + 3 / 8)
        return 2 * (roots[:, 0] - roots[:, 1]) / max(self.layout.target_scale, 1) ** 0.5

    def strata(self, y: np.ndarray) -> np.ndarray:
        return (y[:, 0] > 0).astype(np.int64)

    def made_up(self, count: int) -> np.ndarray:
        return np.column_stack([np.arange(count) % 3, np.ones(count)]).astype(np.float32)

    def estimates_of(self, outputs: np.ndarray) -> np.ndarray:
        return np.exp(outputs.astype(np.float64).clip(_LOWEST, _HIGHEST))

    def outputs_of(self, estimates: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(estimates, np.exp(_LOWEST)))

    def sharpened(self, fitted: np.ndarray, power: float) -> np.ndarray:
        """At 1 the effects add up, and with a higher power they come nearer to multiplying."""
        return ((1 + (fitted - 1) / power).clip(0) ** power).clip(_LEAST_RATE, np.exp(_HIGHEST))

    def loss(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        """Its gradient is that of `stacked_loss`, also where an output is too far off."""
        found = self.stacked_loss(outputs.numpy(force=True).T[None], y.numpy(force=True)[None])
        losses, slopes = (outputs.new_tensor(own.ravel()) for own in found)
        return (losses + slopes * (outputs[:, 0] - outputs[:, 0].detach())).mean()

    def stacked_loss(self, outputs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Half of Poisson's deviance."""
        losses, slopes, means = self.margin_loss(outputs.swapaxes(0, 1), np.moveaxis(y, 2, 0))
        return losses, (slopes[0] / np.maximum(means / _STEEPEST, 1))[:, None]

    def slopes(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y[:, 1:] * np.exp(outputs.clip(_LOWEST, _HIGHEST)) - y[:, :1]

    @property
    def cells(self) -> np.ndarray:
        """A cell is a row whose events less its expected ones come to a knot."""
        return 1.0 + np.column_stack([_KNOTS, -_KNOTS]).clip(0)

    def cell_shares(self, y: np.ndarray) -> np.ndarray:
        return knot_shares(y[:, 0] - y[:, 1], _KNOTS)

    def margin_targets(self, y: np.ndarray) -> np.ndarray:
        return y.T

    def constant_margins(self, sums: np.ndarray, rows: float) -> np.ndarray:
        events, expected = sums.clip(0) + 0.5  # Half a row bars log 0.
        return np.log([events / expected])

    def margin_loss(
        self, margins: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        events, usual = targets
        means = np.maximum(usual * np.exp(margins[0].clip(_LOWEST, _HIGHEST)), 1e-12)
        losses = means - events + events * np.log(np.maximum(events, 1e-12) / means)
        return losses, (means - events)[None], means
