"""Gaussian noise, and the mechanisms behind release=dp.

Two data sets are neighbours when one row is replaced by another. A release is a few noisy
queries whose shares of 1 / multiplier^2 add up to at most 1, which makes them one Gaussian
mechanism. It gets half of delta; the other half covers names that only one row has.
"""

import math
import random
from dataclasses import dataclass
from functools import cache

import numpy as np
from dp_accounting.gaussian_mechanism import get_sigma_gaussian
from scipy.special import ndtri

from marketplace.federation.profile import ROUGH_ZERO, Moments

_SYSTEM = random.SystemRandom()
_multiplier = cache(get_sigma_gaussian)
_EDGES = ROUGH_ZERO * 4.0 ** np.arange(33)  # of the buckets of magnitude
_SIGNED = np.concatenate([-_EDGES[::-1], _EDGES])


@dataclass(frozen=True)
class Budget:
    """A share of an (epsilon, delta) guarantee."""

    epsilon: float
    delta: float
    share: float = 1.0

    def part(self, share: float) -> "Budget":
        return Budget(self.epsilon, self.delta, self.share * share)

    def sigma(self, sensitivity: float) -> float:
        return gaussian_sigma(self.epsilon, self.delta / 2, self.share, sensitivity)


def gaussian_sigma(epsilon: float, delta: float, share: float, sensitivity: float) -> float:
    return sensitivity * _multiplier(epsilon, delta) / math.sqrt(share)


def perturb(values: np.ndarray, sigma: float) -> np.ndarray:
    """Add noise from the operating system. Rounding hides the low bits of the exact values."""
    bits = np.frombuffer(_SYSTEM.randbytes(8 * values.size), np.uint64)
    tails = ((bits >> 1).astype(np.float64) + 0.5) / 2.0**64  # Small ones keep all of their bits.
    noise = sigma * ndtri(tails) * np.where(bits & 1, 1, -1)
    return np.round((values + noise.reshape(values.shape)) * 64) / 64


def clip(rows: np.ndarray) -> np.ndarray:
    """Shorten each row to a length of at most 1."""
    rows = np.nan_to_num(rows.astype(np.float64), posinf=1e100, neginf=-1e100)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)


def cell_totals(z: np.ndarray, cells: np.ndarray, count: int, budget: Budget) -> np.ndarray:
    """For each of `count` public cells, the noisy sum of its clipped rows, then their number.

    Replacing a row moves the totals by at most 2, whether or not it changes cells. Rows of
    cell -1 are left out.
    """
    totals, known = np.zeros((count, z.shape[1] + 1)), cells >= 0
    np.add.at(totals, cells[known], np.column_stack([clip(z), np.ones(len(z))])[known])
    return perturb(totals, budget.sigma(2))


def common_names(columns: list[np.ndarray], budget: Budget) -> list[list[str]]:
    """For each column of text, the names whose noisy count clears a threshold."""
    sigma = budget.sigma(math.sqrt(2 * len(columns)))
    chance = budget.share * budget.delta / 2 / (1 + math.exp(budget.epsilon)) / len(columns)
    threshold = 1 - sigma * ndtri(chance) + 1 / 64
    found = []
    for column in columns:
        names, counts = np.unique(column, return_counts=True)
        found.append([n for n in names[perturb(counts, sigma) > threshold].tolist() if n])
    return found


def rough_moments(x: np.ndarray, shared: bool, budget: Budget) -> list[Moments]:
    """Each column's mean and variance, or one pair for all, from a noisy histogram of magnitudes.

    No bounds are needed, but the answer is good only to a small factor. A column whose buckets
    all drown in the noise gets a count of zero.
    """
    buckets = np.where(np.isnan(x), len(_SIGNED) + 1, np.searchsorted(_SIGNED, x))
    counts = np.array([np.bincount(b, minlength=len(_SIGNED) + 2)[:-1] for b in buckets.T])
    histograms = counts.mean(axis=0, keepdims=True) if shared else counts
    sigma = budget.sigma(math.sqrt(2 * len(histograms)))
    noisy = perturb(histograms, sigma)
    low, high = np.append(_SIGNED[0], _SIGNED), np.append(_SIGNED, _SIGNED[-1])
    middle, within = (low + high) / 2, (high - low) ** 2 / 12
    moments = []
    # One false bucket of large numbers would ruin the scale, hence the high bar.
    for weights in np.where(noisy > 4.5 * sigma, noisy, 0):
        total = max(weights.sum(), 1e-9)
        mean = weights @ middle / total
        variance = weights @ ((middle - mean) ** 2 + within) / total
        moments.append(Moments(count=weights.sum(), mean=mean, variance=variance))
    return moments
