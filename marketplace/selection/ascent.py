"""Projected gradient ascent on the mixture (eq. 9), and its use to minimise the distance."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linprog

from marketplace.ot.distance import Landscape
from marketplace.selection.mixtures import project

# Maps a mixture (sellers,) to a value and its gradient (sellers,).
Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

# Every evaluation solves a transport problem, so these two limits trade precision for time.
_MAX_EVALUATIONS, _MAX_CUTS = 25, 20
# The first step, as a share of the mixture's norm. That norm falls as sellers are added, so the
# step stays in proportion to a typical share. A longer one overshoots and wastes evaluations.
_FIRST_STEP = 0.3
_STEP_GROWTH = 1.25  # Growth after a success is gentler than the halving after a failure.
_MIN_STEP = 1e-3  # A shorter step would move about one row in a thousand.
_PROBE = 1e-4  # A move short enough to meet only the limits that the mixture already touches.
_MIN_FEASIBLE = 1e-4  # With less of the direction allowed than this, the ascent is at an optimum.
_OPTIMAL_RATIO = 0.999  # The cuts stop once the squared distance is within 0.1% of its least.


def ascend(objective: Objective, start: np.ndarray, caps: np.ndarray) -> list[np.ndarray]:
    """Maximise `objective` by eq. 9, p <- p + alpha * gradient, and return the mixtures visited.

    Eq. 9 alone would leave the simplex, so each step is projected onto the mixtures within `caps`.
    A step that does not raise the objective is halved, so the last mixture is the best. `start`,
    `caps` and each mixture have shape (sellers,).
    """
    path = [project(start, caps)]
    value, gradient = objective(path[-1])
    length = _FIRST_STEP * float(np.linalg.norm(path[-1]))
    for _ in range(_MAX_EVALUATIONS):
        here = path[-1]
        direction = gradient - gradient.mean()
        direction /= np.linalg.norm(direction) or 1.0
        # The projection cancels the part of the direction that points out of the allowed set.
        # Dividing by the part that is left makes the projected step about `length` long.
        feasible = np.linalg.norm(project(here + _PROBE * direction, caps) - here) / _PROBE
        if feasible < _MIN_FEASIBLE or length < _MIN_STEP:
            break
        proposal = project(here + length / feasible * direction, caps)
        new_value, new_gradient = objective(proposal)
        if new_value > value:
            path.append(proposal)
            value, gradient, length = new_value, new_gradient, length * _STEP_GROWTH
        else:
            length /= 2
    return path


def least_distance(landscape: Landscape, caps: np.ndarray) -> list[np.ndarray]:
    """Return the path from the even split to the mixture of least distance (Appendix C.3).

    Gradient descent can stall where the distance has a kink, so the cutting-plane method finishes
    the job. The squared distance is convex, and each gradient seen gives a plane (a cut) below it.
    A linear program finds the lowest point above all cuts, which is both a bound and the next
    mixture to try. `caps` and each mixture have shape (sellers,).
    """
    # The program's variables are (p, z), and cut k is slopes[k] @ (p, z) <= offsets[k].
    slopes, offsets = [], []

    def negative_distance(mixture: np.ndarray) -> tuple[float, np.ndarray]:
        distance = landscape.at(mixture)
        slopes.append(np.append(2 * distance.value * distance.gradient, -1))
        offsets.append(slopes[-1][:-1] @ mixture - distance.value**2)
        return -distance.value, -distance.gradient

    sellers = landscape.sellers
    path = ascend(negative_distance, np.full(sellers, 1 / sellers), caps)
    for _ in range(_MAX_CUTS):
        lowest = linprog(
            c=np.eye(sellers + 1)[-1],
            A_ub=np.array(slopes),
            b_ub=np.array(offsets),
            A_eq=[[1] * sellers + [0]],
            b_eq=[1],
            bounds=[*((0, cap) for cap in caps), (0, None)],
        )
        best = landscape.at(path[-1]).value
        if not lowest.success or lowest.fun >= _OPTIMAL_RATIO * best**2:
            break
        candidate = project(lowest.x[:-1], caps)
        if -negative_distance(candidate)[0] < best:
            path.append(candidate)
    return path
