"""What a seller releases once: for each cell, the sum of its rows' features and their number.

The task says what a cell is. Where features are few, the sums of their products are released too.
"""

import math
from dataclasses import dataclass

import numpy as np

from marketplace.federation.messages import Agreement, Arrays
from marketplace.learning.private.features import fixed_width
from marketplace.privacy.guarantee import STATISTICS_SHARE, noise_for
from marketplace.privacy.mechanisms import clip
from marketplace.schema import Schema
from marketplace.tasks import private_task

_NARROW = 160  # features; the products of more would drown in the noise
_VISIBLE = 2.5  # standard deviations of the noise; a smaller cell is taken to be empty


def finite_targets(y: np.ndarray, layout: Schema) -> np.ndarray:
    """Of shape (n, outputs). A label that the schema lacks becomes zeros, and has no gradient."""
    return np.nan_to_num(private_task(layout).targets(y).astype(np.float32))


def shapes(layout: Schema) -> dict[str, tuple[int, int]]:
    """The arrays that are released, by name."""
    width = fixed_width(layout)
    totals = {"totals": (len(private_task(layout).cells), width + 1)}
    return totals | {"products": (width, width)} if width <= _NARROW else totals


def sensitivity(layout: Schema) -> float:
    """How far replacing a row can move all arrays together.

    With s as the inner product of the two rows, the squares are at most 2 - 2s^2 for the products,
    and for the totals 4, or less if the rows share a cell.
    """
    return math.sqrt(4 + 2 * ("products" in shapes(layout)))


def exact_statistics(features: np.ndarray, y: np.ndarray, layout: Schema) -> dict[str, np.ndarray]:
    """Each row is first shortened to a length of at most 1."""
    rows, shares = clip(features), private_task(layout).cell_shares(finite_targets(y, layout))
    found = {"totals": shares.T @ np.column_stack([rows, np.ones(len(y))])}
    if "products" in shapes(layout):
        known = rows[shares.any(axis=1)]
        found["products"] = known.T @ known
    return found


@dataclass(frozen=True)
class Statistics:
    totals: np.ndarray  # (sellers, cells, width + 1)
    products: np.ndarray | None  # (sellers, width, width)
    read: np.ndarray  # (sellers,): the rows that each seller's statistics cover
    sigma: float  # of the noise in each entry

    @classmethod
    def of(cls, arrays: Arrays, agreement: Agreement) -> "Statistics":
        guarantee = agreement.terms.guarantee
        assert guarantee is not None
        sigma = noise_for(guarantee, STATISTICS_SHARE, sensitivity(agreement.layout))
        return cls(arrays["totals"], arrays.get("products"), arrays["read"], sigma)

    def pooled(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For a purchase of `rows` (sellers,): each cell's rows, its mean, and that mean's noise.

        The shapes are (cells,), (cells, width) and (cells,), and the last is a variance.
        """
        weights = visible(self.totals, self.sigma) * (rows / self.read)[:, None]
        counts = (weights * np.maximum(self.totals[..., -1], 1)).sum(axis=0)
        sums, some = np.einsum("sc,scw->cw", weights, self.totals[..., :-1]), counts.clip(1e-9)
        return counts, sums / some[:, None], (weights**2).sum(axis=0) * (self.sigma / some) ** 2

    def centre(self, rows: np.ndarray) -> np.ndarray:
        """The purchase's mean row, shrunk towards zero as far as noise explains its length."""
        counts, means, variances = self.pooled(rows)
        shares = counts / counts.sum()
        mean, noise = shares @ means, shares**2 @ variances * means.shape[1]
        return clip(mean[None] * max(1 - noise / max(mean @ mean, 1e-12), 0))[0]


def visible(totals: np.ndarray, sigma: float) -> np.ndarray:
    """Which cells (..., cells) stand out from the noise. Each party's largest one counts."""
    counts = totals[..., -1]
    return counts >= np.minimum(max(_VISIBLE * sigma, 1), counts.max(axis=-1, keepdims=True))
