"""Whether the rest of a stock is worse than its pilot.

An honest pilot is a random sample, so its rows and the others are exchangeable. Both are therefore
compared with one half of the pilot, and a rank test asks whether the others fit it worse.
"""

from collections.abc import Callable

import numpy as np

from marketplace.check.leaks import ranks
from marketplace.ot.solver import ground_cost

_SAMPLE, _FEWEST = 500, 20  # rows in each of the three parts
_NEIGHBOURS = 5
_SURE = 4.5  # standard errors, which an honest stock passes about once in 150,000 studies


def unlike_pilot(
    pilot: np.ndarray,
    rest: np.ndarray,
    features: Callable[[np.ndarray], np.ndarray],
    y: np.ndarray,
) -> bool:
    """`pilot` and `rest` are rows in random order. `y` holds every row's class or quantity."""
    known, fair = (half[:_SAMPLE] for half in np.array_split(pilot, 2))
    if min(len(fair), len(rest)) < _FEWEST:
        return False
    judged = np.append(fair, rest[:_SAMPLE])
    costs = ground_cost(features(judged), features(known))
    nearest = np.argpartition(costs, _NEIGHBOURS)[:, :_NEIGHBOURS]
    gaps = y[known][nearest] - y[judged, None]
    misfit = (np.abs(gaps) if y.dtype.kind == "f" else gaps != 0).mean(axis=1)
    return any(_excess(own, len(fair)) > _SURE for own in (misfit, costs.min(axis=1)))


def _excess(values: np.ndarray, first: int) -> float:
    """Mann and Whitney's z for the values after the `first` being larger."""
    own = ranks(values)
    error = own.std(ddof=1) * np.sqrt(1 / first + 1 / (len(own) - first))
    return float((own[first:].mean() - own[:first].mean()) / error) if error else 0.0
