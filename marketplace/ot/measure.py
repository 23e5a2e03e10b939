"""Weighted point clouds, and the interpolating measure of eq. 6."""

from dataclasses import dataclass

import numpy as np

from marketplace.ot.solver import ground_cost, solve
from marketplace.seeds import generator


@dataclass(frozen=True)
class Measure:
    """Points (n, d) with positive masses (n,), which need not sum to one."""

    points: np.ndarray
    mass: np.ndarray

    @classmethod
    def uniform(cls, points: np.ndarray) -> "Measure":
        return cls(points, np.ones(len(points)))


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
    return Measure((1 - t) * source.points + t * barycentric_image(source, target), source.mass)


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
