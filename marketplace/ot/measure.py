"""Weighted point clouds, and the interpolating measure of eq. 6."""

from dataclasses import dataclass, replace

import numpy as np

from marketplace.ot.solver import ground_cost, solve
from marketplace.seeds import generator

UNNAMED = -1  # the class of a point that stands for no one class


@dataclass(frozen=True)
class Measure:
    """Points (n, d) with positive masses (n,), which need not sum to one.

    `classes` (n,) has each point's number among the study's labels, or UNNAMED.
    """

    points: np.ndarray
    mass: np.ndarray
    classes: np.ndarray | None = None

    @classmethod
    def uniform(cls, points: np.ndarray) -> "Measure":
        return cls(points, np.ones(len(points)))

    def packed(self) -> "Measure":
        """With each point's class as its last coordinate, which is how classes travel."""
        classes = np.full(len(self.mass), UNNAMED) if self.classes is None else self.classes
        return Measure(np.column_stack([self.points, classes]), self.mass)

    def unpacked(self) -> "Measure":
        return Measure(self.points[:, :-1], self.mass, self.points[:, -1].astype(np.int64))


def shared_measure(seed: int, k: int, width: int, sigma: float) -> Measure:
    """The Gaussian measure that every party draws alike from the study's seed."""
    return Measure.uniform(sigma * generator(seed, "shared measure").standard_normal((k, width)))


def barycentric_image(source: Measure, target: Measure) -> np.ndarray:
    """Where the optimal plan sends each point of `source`, on average."""
    if len(target.points) == 1:
        return np.broadcast_to(target.points, source.points.shape)
    plan = solve(source.mass, target.mass, ground_cost(source.points, target.points)).plan
    return plan @ target.points / (plan @ np.ones((len(target.points), 1)))


def interpolate(source: Measure, target: Measure, t: float) -> Measure:
    """Eq. 6: move each point a share `t` of the way to its image in `target`.

    >>> interpolate(Measure.uniform(np.zeros((1, 1))), Measure.uniform(np.ones((1, 1))), 0.5).points
    array([[0.5]])
    """
    return replace(source, points=(1 - t) * source.points + t * barycentric_image(source, target))


def class_statistics(
    x: np.ndarray, classes: np.ndarray, rows: np.ndarray | None = None
) -> np.ndarray:
    """The mean and standard deviation of the class of each of `rows`, side by side."""
    names, index = np.unique(classes, return_inverse=True)
    table = np.empty((len(names), 2 * x.shape[1]))
    for number in range(len(names)):
        members = x[index == number].astype(np.float64)
        table[number] = np.concatenate([members.mean(axis=0), members.std(axis=0)])
    return table[index if rows is None else index[rows]]
