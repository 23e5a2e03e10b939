"""Guesses which few pairs of a large transport problem will carry mass.

The entropic problem is cheap to solve roughly, and its potential is near the exact one. Under it
each row has a few columns worth considering. A pair is written as row * columns + column.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

_PER_ROW = 8
_COOLING = 5  # by which the entropic blur shrinks from one stage to the next
_STAGES = 8
_PASSES = 20  # over the kernel, in one stage
_MISPLACED = 1e-3  # share of the mass, under which a stage has done enough
_LISTED, _FELT = 7, 12  # blurs of slack, within which a pair is listed or counts in the kernel
_SPARSE = 0.1  # share of the entries, under which a sparse kernel is the faster
_FLOOR = -35.0  # of exponents: the product of two such powers is still a normal float32


def shortlist(a: np.ndarray, b: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Pairs that can couple the masses a and b, each summing to one, and probably at least cost."""
    scaled = np.divide(cost, cost.max() or 1.0, out=np.empty(cost.shape, np.float32))
    sample, g = scaled[:: max(len(a) // 100, 1)], np.zeros(len(b))
    blur = float(_slack(sample, g).mean()) / 8
    for _ in range(_STAGES if blur else 0):
        g += blur * _improvement(a, b, _kernel(_slack(scaled, g), blur))
        # Sharp enough once a row's mass falls on a few columns.
        sharp = np.median(np.partition(_slack(sample, g), _PER_ROW)[:, _PER_ROW]) / _PER_ROW
        if not 0 < sharp < blur / 1.5:
            break
        blur = max(blur / _COOLING, float(sharp))
    listed = _near(_slack(scaled, g), _LISTED * blur)
    listed.flat[_staircase(a, b)] = True
    return np.flatnonzero(listed)


def cheapest(slack: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The pairs of least slack in each of `rows`, which `slack` holds in that order."""
    columns = np.argpartition(slack, _PER_ROW, axis=1)[:, :_PER_ROW]
    return (rows[:, None] * slack.shape[1] + columns).ravel()


def _slack(cost: np.ndarray, g: np.ndarray) -> np.ndarray:
    slack = cost - g.astype(np.float32)
    slack -= slack.min(axis=1, keepdims=True)
    return slack


def _near(slack: np.ndarray, margin: float) -> np.ndarray:
    """True at least once in every row and every column."""
    return slack <= slack.min(axis=0) + margin


def _kernel(slack: np.ndarray, blur: float) -> np.ndarray | csr_array:
    def weigh(gaps: np.ndarray) -> np.ndarray:
        gaps *= -1 / blur
        return np.exp(np.maximum(gaps, _FLOOR, out=gaps), out=gaps)

    felt = _near(slack, _FELT * blur)
    if np.count_nonzero(felt) > _SPARSE * felt.size:
        return weigh(slack)
    pairs = np.flatnonzero(felt)
    return csr_array((weigh(slack.take(pairs)), np.divmod(pairs, slack.shape[1])), slack.shape)


def _improvement(a: np.ndarray, b: np.ndarray, kernel: np.ndarray | csr_array) -> np.ndarray:
    """L-BFGS on the entropic semi-dual. Sinkhorn is slow to move mass between distant classes."""
    mass, root, transposed = a.astype(np.float32), np.sqrt(b), kernel.T

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        shift = point / root
        weights = np.exp(np.maximum(shift - shift.max(), _FLOOR), dtype=np.float32)
        totals = kernel @ weights
        value = a @ np.log(totals, dtype=np.float64) + shift.max() - b @ shift
        excess = weights * (transposed @ (mass / totals)) - b
        # A slope of zero ends the search.
        return value, excess / root * (np.abs(excess).sum() > _MISPLACED)

    passes = _PASSES * (3 if isinstance(kernel, csr_array) else 1)
    options = {"maxfun": passes, "ftol": 0, "gtol": 0}
    return minimize(loss, np.zeros(len(b)), jac=True, method="L-BFGS-B", options=options).x / root


def _staircase(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The north-west corner rule's pairs, with which every shortlist is feasible."""
    down = np.argsort(np.concatenate([a.cumsum()[:-1], b.cumsum()[:-1]])) < len(a) - 1
    return np.append(0, np.where(down, len(b), 1).cumsum())
