"""What a seller releases once: for each cell, the sum of its rows' features and their number.

The task says what a cell is. Where features are few, the sums of their products are released too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from marketplace.federation.messages import Arrays
from marketplace.learning.private.features import fixed_width
from marketplace.privacy.mechanisms import cell_totals, clip
from marketplace.schema import Schema
from marketplace.tasks import task_of

_NARROW = 160  # features; the products of more would drown in the noise
_VISIBLE = 2.5  # standard deviations of the noise; a smaller cell is taken to be empty
# Their sizes (cells,), their means (cells, width), and the variances (cells,) of the means' noise.
Cells = tuple[np.ndarray, np.ndarray, np.ndarray]


def shapes(layout: Schema) -> dict[str, tuple[int, int]]:
    """The arrays that are released, by name."""
    width = fixed_width(layout)
    totals = {"totals": (len(task_of(layout).cells), width + 1)}
    return totals | {"products": (width, width)} if width <= _NARROW else totals


def sensitivity(layout: Schema) -> float:
    """How far replacing a person can move all arrays together.

    With s as the inner product of two rows, the squares are at most 2 - 2s^2 for the products, and
    for the totals 4, or less if the rows share a cell.
    """
    return math.sqrt(4 + 2 * ("products" in shapes(layout)))


def exact_statistics(
    features: np.ndarray, y: np.ndarray, weights: np.ndarray, layout: Schema
) -> dict[str, np.ndarray]:
    """Each row is first shortened to a length of at most 1."""
    shares = weights[:, None] * task_of(layout).cell_shares(y)
    found = {"totals": cell_totals(features, shares)}
    if "products" in shapes(layout):
        rows = clip(features) * np.sqrt(shares.sum(axis=1, keepdims=True))
        found["products"] = rows.T @ rows
    return found


@dataclass(frozen=True)
class Statistics:
    totals: np.ndarray  # (sellers, cells, width + 1)
    products: np.ndarray | None  # (sellers, width, width)
    read: np.ndarray  # (sellers,): the people whom each seller's statistics cover
    sigma: np.ndarray  # (sellers,): of the noise in each entry

    @classmethod
    def of(cls, arrays: Arrays) -> "Statistics":
        return cls(arrays["totals"], arrays.get("products"), arrays["read"], arrays["sigma"])

    def thinned(self, rows: np.ndarray, seeds: Sequence[int]) -> Arrays:
        """Statistics that tell no more than samples of so many `rows` (sellers,) would.

        Each seller's seed fixes the noise that is added, so that asking again does not average it.
        """
        shape, kept = self.totals.shape[1:], np.minimum(rows / self.read, 1)
        # This is the error of a sum over rows of length 1, were all cells alike.
        added = np.sqrt(rows / math.prod(shape)) * (kept < 1)
        noise = np.stack([np.random.default_rng(seed).standard_normal(shape) for seed in seeds])
        totals = kept[:, None, None] * self.totals + added[:, None, None] * noise
        sigma = np.hypot(kept * self.sigma, added)
        return {"totals": totals, "read": kept * self.read, "sigma": sigma}

    def pooled(self, people: np.ndarray) -> Cells:
        """Those of a purchase of `people` (sellers,)."""
        sigma = self.sigma[:, None]
        weights = visible(self.totals, sigma) * (people / self.read)[:, None]
        counts = (weights * np.maximum(self.totals[..., -1], 1)).sum(axis=0)
        sums, some = np.einsum("sc,scw->cw", weights, self.totals[..., :-1]), counts.clip(1e-9)
        return counts, sums / some[:, None], ((weights * sigma) ** 2).sum(axis=0) / some**2

    def made_up_features(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Normal rows (count, width) with the mean and the covariance of all sellers' together."""
        assert self.products is not None
        counts, means, _ = self.pooled(self.read)
        mean, moments = counts @ means / counts.sum(), self.products.sum(axis=0) / counts.sum()
        spread, axes = np.linalg.eigh((moments + moments.T) / 2 - np.outer(mean, mean))
        spread = spread.clip(np.linalg.norm(self.sigma) / counts.sum())  # Less could not show.
        return mean + rng.standard_normal((count, len(mean))) * spread**0.5 @ axes.T

    def centre(self, people: np.ndarray) -> np.ndarray:
        """The purchase's mean row, shrunk towards zero as far as noise explains its length."""
        counts, means, variances = self.pooled(people)
        shares = counts / counts.sum()
        mean, noise = shares @ means, shares**2 @ variances * means.shape[1]
        return clip(mean[None] * max(1 - noise / max(mean @ mean, 1e-12), 0))[0]


def visible(totals: np.ndarray, sigma: np.ndarray | float) -> np.ndarray:
    """Which cells (..., cells) stand out from the noise. Each party's largest one counts."""
    counts = totals[..., -1]
    return counts >= np.minimum(np.maximum(_VISIBLE * sigma, 1), counts.max(-1, keepdims=True))
