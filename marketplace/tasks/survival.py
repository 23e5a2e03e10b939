"""The time until an event, which some rows were not followed long enough to see."""

import math

import numpy as np

from marketplace.tasks import Group, even_shares
from marketplace.tasks._rates import Rates, roughly

_HORIZONS = (1 / 8, 1 / 4, 1 / 2, 3 / 4)  # as shares of the baseline's last time
# Calibration starts from the model as it is, as firmly as if this many events had agreed with it.
_PRIOR_EVENTS = 4.0
_NEWTON_STEPS = 20
_POINTS = 8  # of a baseline


class Survival(Rates):
    """A *calibration* is a slope for the outputs, and a shift of them before each horizon."""

    default_metric, answer = "c_index", "risk"

    @staticmethod
    def baseline_of(
        events: np.ndarray, exposures: np.ndarray, least: int
    ) -> list[tuple[float, float]]:
        """The cumulative hazard, at the mean times of equal runs of the rows.

        Each stretch has its events over its time at risk, and two more at the overall rate.
        """
        runs = np.array_split(np.sort(exposures), min(len(events) // least, _POINTS))
        ends = np.unique([0, *(roughly(run.mean()) for run in runs)])
        if len(ends) == 1:
            return []
        at_risk = (exposures[:, None].clip(ends[:-1], ends[1:]) - ends[:-1]).sum(axis=0)
        seen = np.bincount(ends.searchsorted(exposures).clip(1), events, len(ends))[1 : len(ends)]
        rates = (seen + 2) / (at_risk + 2 * exposures.sum() / (events.sum() + 0.5))
        totals = np.cumsum([roughly(own) for own in rates * np.diff(ends)])
        return list(zip(ends[1:].tolist(), totals.tolist(), strict=True))

    @property
    def horizons(self) -> np.ndarray:
        """A few round times within the follow-up, for which chances of survival are given."""
        times = [share * self.layout.baseline[-1][0] for share in _HORIZONS]
        steps = [10 ** math.floor(math.log10(time)) / 2 for time in times]
        return np.unique(
            [float(f"{round(t / s) * s:.2g}") for t, s in zip(times, steps, strict=True)]
        )

    def imagined(self, estimates: np.ndarray, y: np.ndarray, copies: int) -> np.ndarray:
        """Times that are censored where the row was, or else at the end of all follow-up."""
        scale = self.layout.target_scale
        times = -np.log(even_shares(len(y), copies)) / estimates / scale
        ends = np.where(y[:, :1] > 0, y[:, 1].max(), y[:, 1:])
        return np.stack([(times < ends) / scale, np.minimum(times, ends)], axis=2)

    def mistakes(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The size of the martingale residual."""
        events, usual = y.T * self.layout.target_scale
        return np.abs(events - usual * self.estimates_of(outputs)[:, 0])

    def groups(self, outputs: np.ndarray, y: np.ndarray) -> list[Group]:
        """None, since a censored row has no error of its own. `observed` serves instead."""
        return []

    def answers(self, outputs: np.ndarray) -> list[float]:
        """The hazard, as a multiple of a usual row's."""
        return self.estimates_of(outputs)[:, 0].tolist()

    def calibration(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> list[float]:
        """A Poisson regression, on one row for each stretch between two horizons.

        The baseline is that of all rows together, whose frail ones leave first. A single row's
        hazard rises faster, and its risk lies further from the others', than the model makes out.
        """
        ends = self.expected(np.append(0, self.horizons))
        events, reached = y.T * self.layout.target_scale
        at_risk = (reached[:, None].clip(ends[:-1], ends[1:]) - ends[:-1]).ravel()
        seen = (
            events[:, None] * (ends.searchsorted(reached)[:, None] == range(1, len(ends)))
        ).ravel()
        stretches = len(ends) - 1
        x = np.column_stack(
            [np.repeat(outputs[:, 0], stretches), np.tile(np.eye(stretches), (len(y), 1))]
        )
        weights, prior = np.repeat(weights, stretches), np.append(1.0, np.zeros(stretches))
        found = prior.copy()
        for _ in range(_NEWTON_STEPS):
            means = at_risk * self.estimates_of(x @ found)
            slope = x.T @ (weights * (seen - means)) - _PRIOR_EVENTS * (found - prior)
            curvature = x.T * (weights * means) @ x + _PRIOR_EVENTS * np.eye(len(found))
            found += np.linalg.solve(curvature, slope).clip(-1, 1)
        return [max(found[0], 0.0), *found[1:].tolist()]  # A higher risk never survives better.

    def chances(self, outputs: np.ndarray, calibration: list[float]) -> np.ndarray:
        """Of surviving to each horizon (n, horizons)."""
        slope, *shifts = calibration or [1.0, 0.0]
        hazards = np.diff(self.expected(np.append(0, self.horizons))) * np.exp(shifts)
        return np.exp(-self.estimates_of(slope * outputs) * hazards.cumsum())

    def observed(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each horizon, Kaplan and Meier's share of survivors, and the rows still followed."""
        steps, step = np.unique(y[:, 1], return_inverse=True)
        followed = np.bincount(step, weights)[::-1].cumsum()[::-1]
        shares = np.append(1, np.cumprod(1 - np.bincount(step, weights * (y[:, 0] > 0)) / followed))
        ends = self.encoded(0 * self.horizons, self.horizons)[:, 1]
        return shares[steps.searchsorted(ends, "right")].clip(0, 1), (y[:, 1:] >= ends).sum(axis=0)

    def details(self, outputs: np.ndarray, calibration: list[float]) -> dict[str, list[float]]:
        chances = zip(self.horizons, self.chances(outputs, calibration).T.tolist(), strict=True)
        return {f"survival_{time:.10g}": column for time, column in chances}
