"""A number of events, which grows in proportion to a row's exposure."""

import numpy as np

from marketplace.tasks import Group, fifths
from marketplace.tasks._rates import Rates


class Counts(Rates):
    default_metric = "poisson_deviance"

    def counts(self, outputs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predicted counts (n,) and the true ones."""
        events, usual = y.astype(np.float64).T * self.layout.target_scale
        return usual * self.estimates_of(outputs)[:, 0], events

    def imagined(self, estimates: np.ndarray, y: np.ndarray, copies: int) -> np.ndarray:
        """The expected count, since the difference of two deviances is linear in the true one."""
        return np.stack([y[:, 1:] * estimates, y[:, 1:]], axis=2)

    def mistakes(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.abs(np.subtract(*self.counts(outputs, y)))

    def groups(self, outputs: np.ndarray, y: np.ndarray) -> list[Group]:
        return fifths(*self.counts(outputs, y))

    def answers(self, outputs: np.ndarray) -> list[float]:
        """For an exposure of 1."""
        return (self.estimates_of(outputs)[:, 0] * self.expected(np.ones(1))).tolist()
