"""The paper's estimators of the score at one size, and its projection to other sizes (eq. 8).

With the mixture p, the distance W and the size N, each estimator is a sum of these terms:

    affine            W                                  eq. 26
    enhanced          p_i^2 W, p_i W, W, p_i             eq. 27
    delta             changes in p_i and W from a trial  eq. 28
    linear            p_i, log N                         Appendix D.2, as are all below
    pseudo_quadratic  p_i^2, p_i, log N
    quadratic         p_i p_j, p_i, log N
    rational          1 / sum_j(c_ij p_j), log N
    aggwad            sum_i(p_i W_i), p_i                W_i is seller i's own distance
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from marketplace.selection.surrogate import Points

# Maps n points to their predicted values, of shape (n,).
Estimator = Callable[[Points], np.ndarray]
ESTIMATORS = (
    "affine", "enhanced", "delta", "linear", "pseudo_quadratic", "quadratic", "rational", "aggwad"
)  # fmt: skip

# The ridge penalties tried, two in each decade, from nearly none to enough to flatten a small fit.
_PENALTIES = np.logspace(-6, 2, 17)
_MIN_TRIALS = 3  # Leaving one trial out, to choose the penalty, must leave two to draw a line.
_START_SLOPE = 0.1  # The rational fit starts where b log N is near the values, for N near e^10.
_BOUNDS = (-20, 20)  # These hold log c loosely, and only keep exp from overflowing.
_MAX_EVALUATIONS = 200  # With sellers^2 parameters the fit may not converge, so time is capped.


def fit(name: str, points: Points, values: np.ndarray, singles: np.ndarray) -> Estimator:
    """Fit the estimator `name` to `values` (n,) at n points.

    Shares sum to 1, which makes the terms collinear, so they are standardised and fitted by ridge.
    `singles` (sellers,) holds each seller's own distance, which "aggwad" needs. With too few points
    the estimator is their mean.
    """
    if len(values) < _MIN_TRIALS:
        return lambda new: np.full(len(new.sizes), values.mean())
    if name == "rational":
        return _fit_rational(points, values)
    scaler = StandardScaler().fit(_terms(name, points, singles))

    def terms(new: Points) -> np.ndarray:
        return (_terms(name, new, singles) - scaler.mean_) / scaler.scale_

    known = terms(points)
    if name != "delta":
        ridge = RidgeCV(_PENALTIES).fit(known, values)
        return lambda new: terms(new) @ ridge.coef_ + ridge.intercept_

    # Eq. 28 is fitted to the differences between all pairs of trials.
    first, second = np.triu_indices(len(values), 1)
    changes = known[first] - known[second], values[first] - values[second]
    slopes = RidgeCV(_PENALTIES, fit_intercept=False).fit(*changes).coef_

    def from_nearest_trial(new: Points) -> np.ndarray:
        gaps = terms(new)[:, None] - known
        nearest = np.linalg.norm(gaps, axis=2).argmin(axis=1)
        return values[nearest] + gaps[np.arange(len(gaps)), nearest] @ slopes

    return from_nearest_trial


def project_scale(
    small: np.ndarray, large: np.ndarray, scales: tuple[float, float], sizes: np.ndarray
) -> np.ndarray:
    """Project values at two sizes to other sizes, along a straight line in log N (eq. 8).

        V(N) = (log(N / N_0) V_1 - log(N / N_1) V_0) / log(N_1 / N_0)

    `small` is V_0, `large` is V_1, `scales` is (N_0, N_1), and `sizes` is N. The arrays broadcast.

    >>> project_scale(np.array(0.5), np.array(0.625), (100, 200), np.array(400)).round(6).item()
    0.75
    """
    low, high = scales
    return (np.log(sizes / low) * large - np.log(sizes / high) * small) / np.log(high / low)


def _terms(name: str, points: Points, singles: np.ndarray) -> np.ndarray:
    """Return the estimator's design matrix, of shape (n, terms), without the intercept."""
    p, w, log_size = points.mixtures, points.distances[:, None], np.log(points.sizes)[:, None]
    match name:
        case "affine":
            return w
        case "enhanced":
            return np.hstack([p**2 * w, p * w, w, p])
        case "delta":
            return np.hstack([p, w])
        case "linear":
            return np.hstack([p, log_size])
        case "pseudo_quadratic":
            return np.hstack([p**2, p, log_size])
        case "quadratic":
            first, second = np.tril_indices(p.shape[1])
            return np.hstack([p[:, first] * p[:, second], p, log_size])
        case "aggwad":
            return np.hstack([(p @ singles)[:, None], p])
    raise ValueError(f"unknown estimator {name!r}")


def _fit_rational(points: Points, values: np.ndarray) -> Estimator:
    """Fit sum_i 1 / (sum_j c_ij p_j) + b log N by non-linear least squares.

    Every c has the same sign, so that the form has no pole. With c > 0 it is convex in p, which
    fits a loss. With c < 0 it fits a score, and b log N supplies the level. Both signs are tried.
    The parameters `theta` (sellers^2 + 1,) are log |c| row by row, and then b.
    """
    sellers, unit = points.mixtures.shape[1], np.abs(values).mean() or 1.0

    def form(theta: np.ndarray, new: Points, sign: int) -> np.ndarray:
        sums = new.mixtures @ np.exp(theta[:-1]).reshape(sellers, sellers).T
        return unit * (sign * (1 / sums).sum(axis=1) + theta[-1] * np.log(new.sizes))

    def jacobian(theta: np.ndarray, sign: int) -> np.ndarray:
        c = np.exp(theta[:-1]).reshape(sellers, sellers)
        by_c = -sign * c * points.mixtures[:, None] / ((points.mixtures @ c.T) ** 2)[:, :, None]
        return np.column_stack([by_c.reshape(len(values), -1), np.log(points.sizes)])

    def residuals(theta: np.ndarray, sign: int) -> np.ndarray:
        return (form(theta, points, sign) - values) / unit

    start = np.append(np.log(sellers) + np.eye(sellers).ravel(), _START_SLOPE)
    options = {"tr_solver": "lsmr", "max_nfev": _MAX_EVALUATIONS}
    fits = {
        sign: least_squares(residuals, start, jacobian, _BOUNDS, args=(sign,), **options)
        for sign in (1, -1)
    }
    best = min(fits, key=lambda sign: fits[sign].cost)
    return lambda new: form(fits[best].x, new, best)
