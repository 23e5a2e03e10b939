"""The fixed features that smoothers read. Each kind is a few arrays, so it needs no pickle."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

_LARGEST_SIDE = 32  # Larger images are averaged in blocks, since each pixel becomes a column.


@dataclass(frozen=True)
class Scaling:
    """Scales rows by the buyer's own, so that its baseline does not depend on any seller.

    A value is held within the range of those rows, so that a wild cell cannot steer a linear model.
    A missing one becomes the median, and is marked in a further column. All arrays are (columns,).
    """

    median: np.ndarray
    gapped: np.ndarray  # whether the column has missing cells
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> "Scaling":
        x = _columns(x)
        gaps = np.isnan(x)
        gapped, median = gaps.any(axis=0), np.zeros(x.shape[1])
        known = gapped & ~gaps.all(axis=0)
        median[known] = np.nanmedian(x[:, known], axis=0)
        x = np.where(gaps, median, x)
        low, high = x.min(axis=0), x.max(axis=0)
        # A rare category, or a pixel that is seldom lit, must not be blown up by a small deviation.
        two_valued = ((x == low) | (x == high)).all(axis=0)
        scale = np.where(two_valued, high - low, np.maximum(x.std(axis=0), (high - low) / 10))
        return cls(median, gapped, low, high, x.mean(axis=0), np.where(scale > 0, scale, 1))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = _columns(x)
        gaps = np.isnan(x)
        held = np.where(gaps, self.median, x).clip(self.low, self.high)
        return np.hstack([(held - self.centre) / self.scale, gaps[:, self.gapped]], dtype="f4")


def _columns(x: np.ndarray) -> np.ndarray:
    """Rows (n, ...) as (n, columns). Images are (n, channels, height, width)."""
    for axis in (2, 3) if x.ndim == 4 else ():
        block = math.ceil(x.shape[axis] / _LARGEST_SIDE)
        x = np.add.reduceat(x, np.arange(0, x.shape[axis], block), axis=axis) / block
    return x.reshape(len(x), -1)


@dataclass(frozen=True)
class Columns:
    """The scaled columns themselves."""

    def __call__(self, z: np.ndarray) -> np.ndarray:
        return z


@dataclass(frozen=True)
class Units:
    """A hidden layer of random ReLU units, on which a ridge regression acts as a kernel method."""

    weights: np.ndarray  # (columns, units)
    biases: np.ndarray  # (units,)

    def __call__(self, z: np.ndarray) -> np.ndarray:
        return np.maximum(z @ self.weights + self.biases, 0)


@dataclass(frozen=True)
class Leaves:
    """The leaves of a forest. Its nodes are numbered throughout, and a leaf is its own child."""

    roots: np.ndarray  # (trees,)
    column: np.ndarray  # (nodes,): what a node tests
    threshold: np.ndarray  # (nodes,): greater values go right
    children: np.ndarray  # (nodes, 2)

    def reached(self, z: np.ndarray) -> np.ndarray:
        """Each row's leaf in each tree (n, trees)."""
        nodes = np.tile(self.roots, len(z))
        moving = np.arange(len(nodes))
        while len(moving):
            at = nodes[moving]
            right = z[moving // len(self.roots), self.column[at]] > self.threshold[at]
            nodes[moving] = self.children[at, right.astype(np.intp)]
            moving = moving[nodes[moving] > at]
        return nodes.reshape(len(z), -1)

    def matrix(self, leaves: np.ndarray, values: np.ndarray) -> csr_array:
        """A sparse matrix (n, nodes) that has `values` at `leaves`. Both are (n, trees)."""
        starts = np.arange(len(leaves) + 1) * len(self.roots)
        return csr_array((values.ravel(), leaves.ravel(), starts), (len(leaves), len(self.column)))

    def __call__(self, z: np.ndarray) -> csr_array:
        leaves = self.reached(z)
        return self.matrix(leaves, np.full(leaves.shape, 1 / len(self.roots)))


Features = Columns | Units | Leaves
KINDS: dict[str, type[Features]] = {"columns": Columns, "units": Units, "leaves": Leaves}
