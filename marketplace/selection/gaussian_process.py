"""The guarded selector's surrogate: a Gaussian process around a trend in the distance.

With the mixture p, the distance W and the effective size N, the model of a trial is

    utility = trend(W, p) + slope * growth(N) + offset(strategy) + residual(p, W, N) + noise

The trend's coefficients, the slope and the offsets have normal priors, so together they make a
linear kernel. The residual has a Matern 5/2 kernel. Inside the trend and the residual, W is
standardised over the trials.

Two scales are measured from the trials, and most priors are multiples of one of them. The utility
scale is the standard deviation of the trials' utilities. The sampling error is the standard error
that the buyer's finite sample gives to the utility of a good trial.
"""

import copy
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import truncnorm

from marketplace.errors import MarketError
from marketplace.selection.link import Link
from marketplace.selection.market import Market
from marketplace.selection.mixtures import EPSILON
from marketplace.selection.surrogate import Z_90, Points, Prediction, Surrogate, trial_points
from marketplace.selection.trial import Trial

# The terms of each trend that cross-validation compares. The first has the form of eq. 26.
TRENDS = ("W", "W, W^2", "W, p", "W, p, p^2")

# The priors of the linear part, in utility scales. Wider ones follow a few trials more closely,
# and their noise too. The mean says that nearer data is better, weakly enough to be overruled by
# the coefficient of W, whose standard deviation is 1.
_DISTANCE_PRIOR_MEAN = -0.5
_INTERCEPT_STD = 2  # This is wide, so that the trials alone set the level.
_CURVATURE_STD = 0.3  # This is narrow, because W^2 grows fast beyond the trials.
_SHARE_STD = 2  # This is wide, because a share varies far less than the standardised W does.
_STRATEGY_STD = 0.5  # Strategies are expected to differ less than mixtures do.

# The learning curve is a power law, which levels off where eq. 8 would not. Trials span too few
# sizes to fit its exponent. A larger one would level off sooner, and promise less from more rows.
EXPONENT = 0.3
# The slope is the utility gained per unit of log N. Its prior expects a gain, yet allows for none.
_SLOPE_MEAN, _SLOPE_STD = 0.15, 0.25
# A corrected slope keeps this share of itself as its standard deviation, which is too little for
# the second fit to turn it negative again.
_PINNED_SLOPE_STD = 0.1

# The residual's hyperparameters are searched on a grid, which is repeatable and cannot fail to
# converge. A finer grid would cost more solves than a few dozen trials can justify.
_LENGTH_SCALES = (0.25, 0.5, 1.0, 2.0)  # Two mixtures are at most 1.41 apart in sqrt(p).
_AMPLITUDES = 2.0 ** np.arange(-3, 2)  # From 1/8 to 2 utility scales.
_NOISE_STDS = 1.5 ** np.arange(-3, 6)  # From 0.3 to 7.6 sampling errors.
# The medians of log-normal priors on those three, which keep a few trials from choosing extremes.
_HYPERPRIOR_MEDIANS = np.array([0.7, 0.6, 0.7])
# The weight of W and log N beside sqrt(p). It is small, since the linear part already models them.
_SIDE_INPUT_WEIGHT = 0.1
_SHARE_OFFSET = 0.002  # Keeps the slope of sqrt(p) finite at 0, where the ascent needs it.
# At 1 the strategies would share one residual, and at 0 they would learn nothing from each other's.
_STRATEGY_CORRELATION = 0.7
# Extra noise for each unit of utility below the best trial. It gives up accuracy on poor mixtures
# for accuracy near the top, where the purchase will be.
_POOR_TRIAL_NOISE = 0.15

# These floors keep the scales usable when all trials agree. They stop a difference that is within
# noise or rounding from being stretched to look large.
_MIN_SAMPLING_STD = 1e-3  # In utility.
_MIN_UTILITY_SCALE = 2  # In sampling errors.
_MIN_DISTANCE_SCALE = 0.02  # As a share of the mean distance.

# The standard deviation of a gain projected beyond the trials' sizes, as a share of that gain. At
# one half, no gain and twice the gain are both two standard deviations away.
_EXTRAPOLATION_SHARE = 0.5
# Trials of one size cannot rule out that many more rows would help, since a network or a tree may
# only then begin to learn. So an interval reaches at least this much utility further for each unit
# of log N beyond them. It was chosen on the tables of `bench intervals`.
STEEPEST_SLOPE = 0.2
# The standard deviations subtracted for the lower bound. More would hold the optimiser to tried
# mixtures, and less would let it chase the fit's noise.
_LOWER_BOUND_STDS = 0.5
_SAMPLES = 200  # Enough to estimate a standard deviation to about 5%.
_JITTER = 1e-8  # Lets the Cholesky factorisation succeed when points nearly coincide.


class GaussianProcess(Surrogate):
    """A Gaussian process fitted to the finished trials of all strategies.

    It predicts for the first trial's strategy, and `for_strategy` gives a copy for another.

    Attributes:
        strategy: The strategy for which it predicts.
        smallest_size: The least effective size of a trial.
        sampling_std: The sampling error.
        noise_std: The standard deviation of the utility between repeats of one training.
        held_out: Each trial's score as predicted from the other trials, of shape (trials,).
        loo_score: Twice the mean leave-one-out log density of the trials, up to a constant.
    """

    def __init__(self, market: Market, trials: Sequence[Trial], link: Link, trend: str) -> None:
        self.name, self.link, self._trend, self._market = f"process({trend})", link, trend, market
        self._points = trial_points(market, trials)
        self._strategies = np.array([trial.strategy for trial in trials])
        self.strategy = str(self._strategies[0])
        utilities, self._utility_scale, self.sampling_std = _observations(trials, link)
        self._offset_variance = (_STRATEGY_STD * self._utility_scale) ** 2

        distances = self._points.distances
        self._mean_distance, self._mean_utility = distances.mean(), float(utilities.mean())
        self._distance_scale = max(distances.std(), _MIN_DISTANCE_SCALE * distances.mean(), EPSILON)
        self._median_size = float(np.median(self._points.sizes))
        self.smallest_size = float(self._points.sizes.min())

        self._slope_mean, self._slope_std = _SLOPE_MEAN, _SLOPE_STD
        slope, slope_std = self._fit(utilities)
        if slope < slope_std:
            # The slope is not clearly positive, but more rows are taken to do no harm. Fit again,
            # with the slope pinned to the mean of the positive part of its posterior.
            slope = float(truncnorm.mean(-slope / slope_std, np.inf, slope, slope_std))
            self._slope_mean, self._slope_std = slope, _PINNED_SLOPE_STD * slope
            self._fit(utilities)
        self._rms_slope = np.hypot(slope, slope_std)

    def for_strategy(self, strategy: str) -> "GaussianProcess":
        """Return a copy that shares this fit and predicts for `strategy`."""
        other = copy.copy(self)
        other.strategy = strategy
        return other

    def mean(self, points: Points) -> np.ndarray:
        """Return the posterior mean (n,), m(x) + k(x, X) K^-1 (y - m(X)), given the trials X."""
        return self._prior_mean(points) + self._kernel_to_trials(points) @ self._alpha

    def covariance(self, points: Points) -> np.ndarray:
        """Return the posterior covariance (n, n), k(x, x) - k(x, X) K^-1 k(X, x)."""
        cross = self._kernel_to_trials(points)
        return self._kernel(points, points, True) - cross @ self._precision @ cross.T

    def posterior_std(self, points: Points) -> np.ndarray:
        """Return the root of the covariance's diagonal (n,), without forming the matrix."""
        cross = self._kernel_to_trials(points)
        prior = (self._features(points) ** 2).sum(axis=1) + self._offset_variance
        explained = ((cross @ self._precision) * cross).sum(axis=1)
        return np.sqrt(np.maximum(prior + self._amplitude**2 - explained, EPSILON))

    def difference_std(self, points: Points, other: Points, strategy: str) -> np.ndarray:
        """Return the posterior std (n,) of each utility less that of one point under `strategy`."""
        rival = self.for_strategy(strategy)
        explained = self._kernel_to_trials(points) @ self._precision
        covariance = self._kernel(points, other, strategy == self.strategy)[:, 0]
        covariance -= explained @ rival._kernel_to_trials(other)[0]
        variance = self.posterior_std(points) ** 2 + rival.posterior_std(other) ** 2
        return np.sqrt(np.maximum(variance - 2 * covariance, EPSILON))

    def extrapolation_std(self, points: Points) -> np.ndarray:
        """Return the uncertainty (n,) from projecting beyond the size at which a mixture is tried.

        The posterior takes the power law for granted, so this allows for its being the wrong law.
        It is a share of the projected gain, and is negative below the smallest trial. The sign lets
        it cancel between two purchases that are projected equally far.
        """
        return self.projection_std(self._tried_sizes(points), points.sizes)

    def _tried_sizes(self, points: Points) -> np.ndarray:
        largest = self._market.largest_trial_size(points.mixtures, points.sizes)
        return np.clip(largest, self.smallest_size, self._points.sizes.max())

    def projection_std(self, known: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return the signed uncertainty (n,) of the gain from the `known` sizes to `sizes`."""
        gain = self._rms_slope * (self._growth(sizes) - self._growth(known))
        return _EXTRAPOLATION_SHARE * gain

    def predict(self, points: Points) -> list[Prediction]:
        mean, margin = self.mean(points), Z_90 * self.predictive_std(points)
        unseen = unseen_reach(self._tried_sizes(points), points.sizes)
        ends = self.link.score(mean + np.array([[-1], [1]]) * np.hypot(margin, unseen))
        return list(
            map(Prediction, self.link.score(mean).tolist(), *np.sort(ends, axis=0).tolist())
        )

    def lower_bound(self, points: Points) -> np.ndarray:
        std = np.hypot(self.posterior_std(points), self.extrapolation_std(points))
        return self.mean(points) - _LOWER_BOUND_STDS * std

    def predictive_std(self, points: Points) -> np.ndarray:
        """Return the standard deviation (n,) of the utility that the buyer will measure.

        The variance adds those of the posterior, the extrapolation, one training's noise, and the
        sampling error. The last counts twice, because the trials are scored on one half of the
        buyer's rows and the formal training on the other.
        """
        model_variance = self.posterior_std(points) ** 2 + self.extrapolation_std(points) ** 2
        return np.sqrt(model_variance + self.noise_std**2 + 2 * self.sampling_std**2)

    def sample(self, points: Points, rng: np.random.Generator) -> np.ndarray:
        covariance = self.covariance(points) + _JITTER * np.eye(len(points.sizes))
        return rng.multivariate_normal(self.mean(points), covariance, _SAMPLES, method="cholesky")

    def _fit(self, utilities: np.ndarray) -> tuple[float, float]:
        """Condition on `utilities` (trials,), and return the slope's posterior mean and std."""
        residuals = utilities - self._prior_mean(self._points)
        self._precision = np.linalg.inv(self._choose_kernel(utilities, residuals))  # K^-1
        self._alpha = self._precision @ residuals
        # Left out, trial i is missed by alpha_i / [K^-1]_ii, with the variance 1 / [K^-1]_ii.
        loo_precision = np.diag(self._precision)
        loo_errors = self._alpha / loo_precision
        self.held_out = self.link.score(utilities - loo_errors)
        self.loo_score = float(np.mean(np.log(loo_precision) - loo_errors**2 * loo_precision))
        # This is the prior covariance of the slope with each trial's utility.
        cross = self._slope_std**2 * self._growth(self._points.sizes)
        variance = max(self._slope_std**2 - cross @ self._precision @ cross, EPSILON)
        return float(self._slope_mean + cross @ self._alpha), float(np.sqrt(variance))

    def _choose_kernel(self, utilities: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Set the most probable hyperparameters on the grid, and return their K (trials, trials).

        The objective is twice the log of marginal likelihood times hyperprior, up to a constant.
        """
        points, same = self._points, self._strategies[:, None] == self._strategies
        poor_trial_noise = np.diag((_POOR_TRIAL_NOISE * (utilities.max() - utilities)) ** 2)
        linear, best = self._linear_kernel(points, points, same), -np.inf
        noises = _NOISE_STDS * self.sampling_std
        for length in _LENGTH_SCALES:
            matern = self._matern_kernel(points, points, same, length)
            for amplitude in _AMPLITUDES:
                kernel = linear + (amplitude * self._utility_scale) ** 2 * matern + poor_trial_noise
                # Noise only shifts the eigenvalues, so one decomposition serves all its levels.
                values, vectors = np.linalg.eigh(kernel)
                variances = values.clip(0) + noises[:, None] ** 2  # (noises, trials)
                misfits = (residuals @ vectors) ** 2 / variances + np.log(variances)
                grid = np.column_stack(np.broadcast_arrays(length, amplitude, _NOISE_STDS))
                objectives = -misfits.sum(axis=1) - (np.log(grid / _HYPERPRIOR_MEDIANS) ** 2).sum(1)
                if objectives[at := objectives.argmax()] > best:
                    best, chosen = objectives[at], kernel
                    self._length_scale, self._amplitude = length, amplitude * self._utility_scale
                    self.noise_std = noises[at]
        return chosen + self.noise_std**2 * np.eye(len(utilities))

    def _growth(self, sizes: np.ndarray) -> np.ndarray:
        """Return the learning curve (1 - (N / N_0)^-a) / a, with N_0 the trials' median size.

        It is close to log(N / N_0) near N_0, and it never exceeds 1 / a.
        """
        return (1 - (np.maximum(sizes, 1) / self._median_size) ** -EXPONENT) / EXPONENT

    def _standard_distances(self, points: Points) -> np.ndarray:
        return (points.distances - self._mean_distance) / self._distance_scale

    def _prior_mean(self, points: Points) -> np.ndarray:
        trend = _DISTANCE_PRIOR_MEAN * self._utility_scale * self._standard_distances(points)
        return self._mean_utility + trend + self._slope_mean * self._growth(points.sizes)

    def _features(self, points: Points) -> np.ndarray:
        """Return the linear terms (n, terms), each multiplied by its coefficient's prior std."""
        w, p = self._standard_distances(points)[:, None], points.mixtures
        terms = {"W": w, "W^2": _CURVATURE_STD * w**2}
        terms |= {"p": _SHARE_STD * p, "p^2": _SHARE_STD * p**2}
        chosen = [terms[name] for name in self._trend.split(", ")]
        trend = self._utility_scale * np.hstack([_INTERCEPT_STD + 0 * w, *chosen])
        return np.column_stack([trend, self._slope_std * self._growth(points.sizes)])

    def _kernel(self, a: Points, b: Points, same: np.ndarray | bool) -> np.ndarray:
        """Return the prior covariance (n_a, n_b). `same` marks the pairs that share a strategy."""
        matern = self._matern_kernel(a, b, same, self._length_scale)
        return self._linear_kernel(a, b, same) + self._amplitude**2 * matern

    def _kernel_to_trials(self, points: Points) -> np.ndarray:
        return self._kernel(points, self._points, self._strategies == self.strategy)

    def _linear_kernel(self, a: Points, b: Points, same: np.ndarray | bool) -> np.ndarray:
        return self._features(a) @ self._features(b).T + self._offset_variance * same

    def _matern_kernel(
        self, a: Points, b: Points, same: np.ndarray | bool, length_scale: float
    ) -> np.ndarray:
        """Return the Matern 5/2 correlation (n_a, n_b) over the inputs sqrt(p), W and log N."""

        def inputs(points: Points) -> np.ndarray:
            roots = np.sqrt(np.maximum(points.mixtures, 0) + _SHARE_OFFSET)
            side = self._standard_distances(points), np.log(np.maximum(points.sizes, 1))
            return np.column_stack([roots, *(_SIDE_INPUT_WEIGHT * column for column in side)])

        r = np.sqrt(5) * cdist(inputs(a), inputs(b)) / length_scale
        return (1 + r + r**2 / 3) * np.exp(-r) * np.where(same, 1, _STRATEGY_CORRELATION)


def unseen_reach(known: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return how far (2, n) a utility may fall and rise from the `known` sizes to `sizes` (n,)."""
    return (np.array([[-1], [1]]) * STEEPEST_SLOPE * np.log(np.maximum(sizes, 1) / known)).clip(0)


def _observations(trials: Sequence[Trial], link: Link) -> tuple[np.ndarray, float, float]:
    """Return the utilities (trials,), the utility scale and the sampling error.

    A trial that diverged is put one utility scale below the worst that did not. The sampling error
    is the median over the better half of the trials, since the purchase will resemble those.
    """
    scored = [trial for trial in trials if trial.score is not None]
    if not scored:
        raise MarketError("every trial diverged; lower training.lr")
    scores = np.array([trial.score for trial in scored])
    known = link.utility(scores)
    errors = np.array([trial.error for trial in scored]) * link.slope(scores)
    sampling_std = max(float(np.median(errors[known >= np.median(known)])), _MIN_SAMPLING_STD)
    scale = max(float(known.std()), _MIN_UTILITY_SCALE * sampling_std)
    utilities = np.full(len(trials), known.min() - scale)
    utilities[[trial.score is not None for trial in trials]] = known
    return utilities, scale, sampling_std


def cross_validated(market: Market, trials: Sequence[Trial], link: Link) -> GaussianProcess:
    """Fit a process with each trend, and return the one that best predicts a trial left out."""
    processes = [GaussianProcess(market, trials, link, trend) for trend in TRENDS]
    return max(processes, key=lambda process: process.loo_score)
