"""The paper's estimators (eq. 26 to 28), its baselines (Appendix D.2), and eq. 8."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from marketplace.selection.surrogate import Points

Estimator = Callable[[Points], np.ndarray]
ESTIMATORS = (
    "affine", "enhanced", "delta", "linear", "pseudo_quadratic", "quadratic", "rational", "aggwad"
)  # fmt: skip
_PENALTIES = np.logspace(-6, 2, 17)


def _terms(name: str, points: Points, singles: np.ndarray) -> np.ndarray:
    p, w, size = points.mixtures, points.distances[:, None], np.log(points.sizes)[:, None]
    match name:
        case "affine":  # eq. 26
            return w
        case "enhanced":  # eq. 27
            return np.hstack([p**2 * w, p * w, w, p])
        case "delta":  # eq. 28
            return np.hstack([p, w])
        case "linear":
            return np.hstack([p, size])
        case "pseudo_quadratic":
            return np.hstack([p**2, p, size])
        case "quadratic":
            first, second = np.tril_indices(p.shape[1])
            return np.hstack([p[:, first] * p[:, second], p, size])
        case "aggwad":
            return np.hstack([(p @ singles)[:, None], p])
    raise ValueError(f"unknown estimator {name!r}")


def fit(name: str, points: Points, values: np.ndarray, singles: np.ndarray) -> Estimator:
    """Fit on standardised terms with ridge, since shares that sum to 1 make them collinear.

    `singles` holds each seller's own distance, which AggWad needs.
    """
    if len(values) < 3:
        return lambda new: np.full(len(new.sizes), values.mean())
    if name == "rational":
        return _rational(points, values)
    scaler = StandardScaler().fit(_terms(name, points, singles))

    def terms(new: Points) -> np.ndarray:
        return (_terms(name, new, singles) - scaler.mean_) / scaler.scale_

    known = terms(points)
    if name != "delta":
        ridge = RidgeCV(_PENALTIES).fit(known, values)
        return lambda new: terms(new) @ ridge.coef_ + ridge.intercept_

    first, second = np.triu_indices(len(values), 1)
    changes = known[first] - known[second], values[first] - values[second]
    slopes = RidgeCV(_PENALTIES, fit_intercept=False).fit(*changes).coef_

    def from_nearest_trial(new: Points) -> np.ndarray:
        gaps = terms(new)[:, None] - known
        nearest = np.linalg.norm(gaps, axis=2).argmin(axis=1)
        return values[nearest] + gaps[np.arange(len(gaps)), nearest] @ slopes

    return from_nearest_trial


def _rational(points: Points, values: np.ndarray) -> Estimator:
    """sum_i 1 / (sum_j c_ij p_j) + b log N, with every c of one sign so that it has no pole.

    With c > 0 the form is convex in p, which fits a loss. With c < 0 it fits a score, and
    b log N supplies the level. Both are tried.
    """
    sellers, unit = points.mixtures.shape[1], np.abs(values).mean() or 1.0

    def form(theta: np.ndarray, new: Points, sign: int) -> np.ndarray:
        sums = new.mixtures @ np.exp(theta[:-1]).reshape(sellers, sellers).T
        return unit * (sign * (1 / sums).sum(axis=1) + theta[-1] * np.log(new.sizes))

    def jacobian(theta: np.ndarray, sign: int) -> np.ndarray:
        c = np.exp(theta[:-1]).reshape(sellers, sellers)
        by_c = -sign * c * points.mixtures[:, None] / ((points.mixtures @ c.T) ** 2)[:, :, None]
        return np.column_stack([by_c.reshape(len(values), -1), np.log(points.sizes)])

    def misfit(theta: np.ndarray, sign: int) -> np.ndarray:
        return (form(theta, points, sign) - values) / unit

    start = np.append(np.log(sellers) + np.eye(sellers).ravel(), 0.1)
    fits = {
        sign: least_squares(
            misfit, start, jacobian, (-20, 20), args=(sign,), tr_solver="lsmr", max_nfev=200
        )
        for sign in (1, -1)
    }
    best = min(fits, key=lambda sign: fits[sign].cost)
    return lambda new: form(fits[best].x, new, best)


def project_scale(
    small: np.ndarray, large: np.ndarray, scales: tuple[float, float], sizes: np.ndarray
) -> np.ndarray:
    """Eq. 8: the line in log N through the values at two scales.

    >>> project_scale(np.array(0.5), np.array(0.625), (100, 200), np.array(400)).round(6).item()
    0.75
    """
    low, high = scales
    return (np.log(sizes / low) * large - np.log(sizes / high) * small) / np.log(high / low)
