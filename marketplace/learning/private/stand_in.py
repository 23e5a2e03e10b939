"""A trial that costs no privacy: a linear model trained under noise on synthetic rows.

The rows of a cell lie around the sellers' noisy mean. How they spread is taken from the buyer's
features, whose labels play no part: as a Gaussian, which the sellers' products correct where there
are any, or else as the buyer's rows that most resemble the cell.
"""

import numpy as np
from sklearn.covariance import oas

from marketplace.config.settings import FIXED_FEATURES, ModelSettings
from marketplace.learning.learners.fixed_features import FixedLearner
from marketplace.learning.private.descent import Descent
from marketplace.learning.private.network import Network, design
from marketplace.learning.private.statistics import Cells, Statistics
from marketplace.privacy.mechanisms import clip
from marketplace.schema import Schema
from marketplace.tasks import task_of

_ROWS, _ROUNDS = 2_000, 60  # synthetic rows at most, and the rounds on them
_LEAST_SPREAD = 0.15  # the share of the variance, in any direction, that stays within the cells
_CONTRAST = 20  # An axis with 1 / (this * cells) of the variance may owe all of it to the cells.
_TINY = 1e-9
_FEWEST_ALIKE = 40  # of the buyer's rows, from which a class's spread is taken


def linear_learner(layout: Schema) -> FixedLearner:
    """It reads a stand-in's weights."""
    return FixedLearner(ModelSettings(name="linear", args=FIXED_FEATURES), layout)


class StandIn:
    def __init__(self, statistics: Statistics, features: np.ndarray, layout: Schema) -> None:
        """`features` (n, width) are the buyer's."""
        self._statistics, self._task = statistics, task_of(layout)
        short = clip(features)
        # The statistics are of shortened rows. The buyer's show how much those lose.
        whole, kept = (own.var(axis=0).sum() + _TINY for own in (features, short))
        self._stretch = np.sqrt(whole / kept)
        self._own = short * self._stretch
        self._covariance = oas(self._own)[0]
        self._principal = np.linalg.eigh(self._covariance)

    def train(self, people: np.ndarray, noise: float, seed: int) -> np.ndarray:
        """A linear model of `people` (sellers,), with `noise` in the mean of all its gradients.

        That noise is for gradients of length 1.
        """
        rng, released, bought = np.random.default_rng(seed), self._statistics, people.sum()
        network, centre = Network(self._own.shape[1], [], self._task), released.centre(people)
        descent = Descent(network, _ROUNDS, network.clip * noise * _ROUNDS**0.5)
        features, cells = self._draw(people, rng)
        rows, y = design(features, centre).astype(np.float32), self._task.cells[cells]
        # Rows with labels that the study lacks are bought too, and add nothing.
        useful, state = min(released.pooled(people)[0].sum() / bought, 1), descent.start(seed)
        # The statistics' noise stays in every round's gradient, so only the rest is simulated.
        lasting = np.linalg.norm(released.sigma * people / released.read) / bought
        fresh = network.clip * np.sqrt(_ROUNDS * max(noise**2 - lasting**2, 0))
        for done in range(_ROUNDS):
            gradient = useful / len(cells) * network.clipped_sum(state[0], rows, y)
            state = descent.step(state, gradient + rng.normal(0, fresh, gradient.shape), done)
        return network.uncentred(state[2], centre)

    def rows_along(
        self, weights: np.ndarray, cells: Cells, doubt: float, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """About `count` rows of one party, with their cells, for a model of other parties.

        Noise in the party's means would pass for something to learn. So the cells differ only where
        that model looks, and by what is left after `doubt` times the variance that chance gives.
        """
        counts, means, noise = cells
        shares, means = counts / counts.sum(), means * self._stretch
        (spread, axes), slopes = self._principal, weights.reshape(-1, self._task.outputs)[:-1]
        slopes = np.diff(slopes) if self._task.discrete else slopes
        looks = np.linalg.qr(spread[:, None] ** 0.5 * axes.T @ slopes)[0]
        offsets = (means - shares @ means) @ axes / spread**0.5 @ looks
        errors = noise * self._stretch**2 * (looks**2 / spread[:, None]).sum()
        chance = shares * (1 - shares) @ (errors + looks.shape[1] / counts.clip(1))
        found = max(shares @ (offsets**2).sum(axis=1), _TINY)
        offsets = offsets @ looks.T * np.sqrt(max(1 - doubt * chance / found, 0))
        drawn = np.repeat(np.arange(len(counts)), np.ceil(shares * count).astype(int))
        white = offsets[drawn] + _gaussian(shares, offsets, len(drawn), rng)
        return shares @ means + white * spread**0.5 @ axes.T, drawn

    def _draw(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rows (n, width) and their cells (n,). The work is done along the principal axes."""
        counts, means, noise = self._statistics.pooled(rows)
        shares, means = counts / counts.sum(), means * self._stretch
        spread, axes = self._axes(rows, counts.sum(), middle := shares @ means)
        # Cells differ most along the axes on which rows do. Wiener's filter weighs that prior.
        prior = spread * np.minimum(_CONTRAST * len(counts) * spread / spread.sum(), 1)
        trust = prior / (prior + noise[:, None] * self._stretch**2)
        offsets = (means - middle) @ axes * trust / spread**0.5
        pairs = np.ceil(shares * min(rows.sum(), _ROWS) / 2).astype(int)
        cells = np.repeat(np.arange(len(counts)), pairs)
        within = _gaussian(shares, offsets, len(cells), rng)
        if self._task.discrete and self._statistics.products is None:
            own = (self._own - middle) @ axes / spread**0.5
            likeness = own @ offsets.T / np.linalg.norm(offsets, axis=1).clip(_TINY)
            guesses = np.where(pairs > 0, likeness, -np.inf).argmax(axis=1)
            for cell in np.flatnonzero(np.bincount(guesses) >= _FEWEST_ALIKE):
                alike = own[guesses == cell]
                within[cells == cell] = rng.choice(alike - alike.mean(axis=0), pairs[cell])
        # Each draw is used with both signs, so that the cells' means are exact.
        white = np.vstack([offsets[cells] + within, offsets[cells] - within])
        return middle + white * spread**0.5 @ axes.T, np.tile(cells, 2)

    def _axes(
        self, rows: np.ndarray, count: float, mean: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The variances (width,) along the principal axes (width, width) of the purchase's rows."""
        released, (spread, axes) = self._statistics, self._principal
        if released.products is not None:
            weights = rows / released.read / count * self._stretch**2
            moments = np.einsum("s,sij->ij", weights, released.products)
            gap = (moments + moments.T) / 2 - np.outer(mean, mean) - self._covariance
            gaps, turns = np.linalg.eigh(gap)
            # Noise alone gives eigenvalues up to this edge, by Wigner's semicircle law.
            edge = np.sqrt(2 * len(mean)) * np.linalg.norm(released.sigma * weights)
            gaps = np.sign(gaps) * np.sqrt(np.maximum(gaps**2 - edge**2, 0))
            spread, axes = np.linalg.eigh(self._covariance + turns * gaps @ turns.T)
        return spread.clip(max(self._principal[0][0], _TINY)), axes


def _gaussian(
    shares: np.ndarray, offsets: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Deviations (count, width) from the cells' `offsets`, with which all axes have variance 1."""
    _, between, directions = np.linalg.svd(shares[:, None] ** 0.5 * offsets, False)
    narrowing = 1 - np.sqrt(np.maximum(1 - between**2, _LEAST_SPREAD))
    draws = rng.standard_normal((count, offsets.shape[1]))
    return draws - draws @ directions.T * narrowing @ directions
