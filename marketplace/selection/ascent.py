"""Eq. 9: projected gradient ascent on the mixture."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linprog

from marketplace.ot.distance import Landscape
from marketplace.selection.mixtures import project

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


def ascend(
    objective: Objective, start: np.ndarray, caps: np.ndarray, evaluations: int = 25
) -> list[np.ndarray]:
    """The path from `start`. Each step raises the objective; one that would not is halved."""
    path = [project(start, caps)]
    value, gradient = objective(path[-1])
    length = 0.3 * float(np.linalg.norm(path[-1]))
    for _ in range(evaluations):
        here = path[-1]
        direction = gradient - gradient.mean()
        direction /= np.linalg.norm(direction) or 1.0
        # Part of the gradient may point out of the simplex; the rest sets the step's length.
        inside = np.linalg.norm(project(here + 1e-4 * direction, caps) - here) / 1e-4
        if inside < 1e-4 or length < 1e-3:
            break
        step = project(here + length / inside * direction, caps)
        reached, slope = objective(step)
        if reached > value:
            path.append(step)
            value, gradient, length = reached, slope, length * 1.25
        else:
            length /= 2
    return path


def least_distance(landscape: Landscape, caps: np.ndarray) -> list[np.ndarray]:
    """The path from the even split to the mixture of least CombineWad (Appendix C.3).

    Descent can stall on a crease. The squared distance is convex, so every gradient seen gives
    a plane below it, and a linear program over those planes finishes the job.
    """
    slopes, heights = [], []

    def closeness(mixture: np.ndarray) -> tuple[float, np.ndarray]:
        distance = landscape.at(mixture)
        slopes.append(np.append(2 * distance.value * distance.gradient, -1))
        heights.append(slopes[-1][:-1] @ mixture - distance.value**2)
        return -distance.value, -distance.gradient

    sellers = landscape.sellers
    path = ascend(closeness, np.full(sellers, 1 / sellers), caps)
    for _ in range(20):
        lowest = linprog(
            np.eye(sellers + 1)[-1],
            np.array(slopes),
            np.array(heights),
            [[1] * sellers + [0]],
            [1],
            [*((0, cap) for cap in caps), (0, None)],
        )
        best = landscape.at(path[-1]).value
        if not lowest.success or lowest.fun >= 0.999 * best**2:
            break
        candidate = project(lowest.x[:-1], caps)
        if -closeness(candidate)[0] < best:
            path.append(candidate)
    return path
