"""Gaussian noise, and the queries that every private summary is made of.

Two data sets are neighbours when one person's rows are replaced by any others. A person's rows have
weights that add up to at most 1, so they move a sum no further than a single row could.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from marketplace.federation.profile import ROUGH_ZERO, Moments

_SYSTEM = random.SystemRandom()
_EDGES = ROUGH_ZERO * 4.0 ** np.arange(33)  # of the buckets of magnitude
_SIGNED = np.concatenate([-_EDGES[::-1], _EDGES])


@dataclass(frozen=True)
class Lot:
    """The rows of some people, which a noisy answer may read."""

    rows: np.ndarray
    weights: np.ndarray  # (rows,)
    firsts: np.ndarray  # one row of each person


@dataclass(frozen=True)
class Noise:
    """What one answer may cost: a precision, and a chance of showing one person's name."""

    precision: float
    failure: float = 0.0

    def part(self, share: float) -> "Noise":
        return Noise(self.precision * share, self.failure * share)

    def sigma(self, sensitivity: float) -> float:
        return sensitivity / math.sqrt(self.precision)

    def added(self, values: np.ndarray, sensitivity: float) -> np.ndarray:
        return perturb(values, self.sigma(sensitivity))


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


def cell_totals(z: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each cell, the sum of its clipped rows and then their number, without noise.

    A row's `shares` (n, cells) are at least 0, and add up to at most its weight. Replacing a person
    then moves the totals by at most 2, whether or not the cells change.
    """
    return shares.T @ np.column_stack([clip(z), np.ones(len(z))])


def common_names(columns: list[np.ndarray], noise: Noise) -> list[list[str]]:
    """For each column, with one cell of each person, the names whose noisy count is high."""
    sigma = noise.sigma(math.sqrt(2 * len(columns)))
    threshold = 1 - sigma * ndtri(noise.failure / len(columns)) + 1 / 64
    found = []
    for column in columns:
        names, counts = np.unique(column, return_counts=True)
        found.append([n for n in names[perturb(counts, sigma) > threshold].tolist() if n])
    return found


def rough_moments(x: np.ndarray, shared: bool, noise: Noise) -> list[Moments]:
    """Each column's mean and variance, or one pair for all, from a noisy histogram of magnitudes.

    x has one row of each person. No bounds are needed, but the answer is good only to a small
    factor. A column whose buckets all drown in the noise gets a count of zero.
    """
    buckets = np.where(np.isnan(x), len(_SIGNED) + 1, np.searchsorted(_SIGNED, x))
    counts = np.array([np.bincount(b, minlength=len(_SIGNED) + 2)[:-1] for b in buckets.T])
    histograms = counts.mean(axis=0, keepdims=True) if shared else counts
    sigma = noise.sigma(math.sqrt(2 * len(histograms)))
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
