"""The fixed features that smoothers read. Each kind is a few arrays, so it needs no pickle."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from marketplace.schema import Schema

_MOST_WORDS = 4_000  # A ridge regression's time grows with the cube of this.
_FIRST_STEPS, _STEPS = 7, 3  # down the trees, before the rows that have arrived are set aside
_LARGEST_SIDE = 32  # Larger images are averaged in blocks, since each pixel becomes a column.


@dataclass(frozen=True)
class Scaling:
    """Scales rows by the buyer's own, so that its baseline does not depend on any seller.

    A value is held within the range of those rows, so that a wild cell cannot steer a linear model.
    A missing one becomes the median, and is marked in a further column. The features of free text
    come last, each weighted by its inverse document frequency, as in TF-IDF.
    """

    median: np.ndarray
    gapped: np.ndarray  # whether the column has missing cells
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    # The arrays above have an entry for each column that is not `text`.
    text: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    words: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # those in use
    rarity: np.ndarray = field(default_factory=lambda: np.empty(0))  # (words,)

    @property
    def plain(self) -> int:
        """How many of the scaled columns come before the words."""
        return len(self.scale) + int(self.gapped.sum())

    @classmethod
    def of(cls, x: np.ndarray, layout: Schema) -> "Scaling":
        x, (text, read) = _columns(x), _text_features(layout)
        counts = np.count_nonzero(x[:, read], axis=0)
        common = np.argsort(-counts, kind="stable")[: np.clip((counts > 0).sum(), 1, _MOST_WORDS)]
        rarity = 1 + np.log((1 + len(x)) / (1 + counts[common]))
        rarity /= np.sqrt(rarity**2 @ counts[common] / max(counts.sum(), 1)) or 1
        x = np.delete(x, text, axis=1)
        gaps = np.isnan(x)
        gapped, median = gaps.any(axis=0), np.zeros(x.shape[1])
        known = gapped & ~gaps.all(axis=0)
        median[known] = np.nanmedian(x[:, known], axis=0)
        x = np.where(gaps, median, x)
        low, high = x.min(axis=0), x.max(axis=0)
        # A rare category, or a pixel that is seldom lit, must not be blown up by a small deviation.
        two_valued = ((x == low) | (x == high)).all(axis=0)
        scale = np.where(two_valued, high - low, np.maximum(x.std(axis=0), (high - low) / 10))
        scale = np.where(scale > 0, scale, 1)
        return cls(median, gapped, low, high, x.mean(axis=0), scale, text, read[common], rarity)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = _columns(x)
        words, x = x[:, self.words] * self.rarity, np.delete(x, self.text, axis=1)
        gaps = np.isnan(x)
        held = np.where(gaps, self.median, x).clip(self.low, self.high)
        scaled = (held - self.centre) / self.scale
        return np.hstack([scaled, gaps[:, self.gapped], words], dtype="f4")


def _text_features(layout: Schema) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of all features of free text, and of those in each column's last, widest form."""
    last = {column.name: number for number, column in enumerate(layout.columns)}
    owners = np.repeat(np.arange(len(layout.columns)), [c.width for c in layout.columns] or 0)
    text = np.flatnonzero(np.isin(owners, [n for n, c in enumerate(layout.columns) if c.text]))
    return text, text[np.isin(owners[text], list(last.values()))]


def _columns(x: np.ndarray) -> np.ndarray:
    """Rows (n, ...) as (n, columns). Images are (n, channels, height, width)."""
    for axis in (2, 3) if x.ndim == 4 else ():
        block = math.ceil(x.shape[axis] / _LARGEST_SIDE)
        x = np.add.reduceat(x, np.arange(0, x.shape[axis], block), axis=axis) / block
    return x.reshape(len(x), -1)


@dataclass(frozen=True)
class Columns:
    """The scaled columns themselves, from the first of `span` to before its second."""

    span: np.ndarray = field(default_factory=lambda: np.array([0, 2**31]))

    def __call__(self, z: np.ndarray) -> np.ndarray:
        return z[:, slice(*self.span)]


@dataclass(frozen=True)
class Units:
    """A hidden layer of random ReLU units, on which a ridge regression acts as a kernel method."""

    weights: np.ndarray  # (columns, units), for the first columns
    biases: np.ndarray  # (units,)

    def __call__(self, z: np.ndarray) -> np.ndarray:
        units = z[:, : len(self.weights)] @ self.weights
        units += self.biases
        return np.maximum(units, np.zeros_like(self.biases), out=units)  # A lone 0 is slower.


@dataclass(frozen=True)
class Leaves:
    """The leaves of a forest. Its nodes are numbered throughout, and a leaf is its own child."""

    roots: np.ndarray  # (trees,)
    column: np.ndarray  # (nodes,): what a node tests
    threshold: np.ndarray  # (nodes,): greater values go right
    children: np.ndarray  # (nodes, 2)

    def reached(self, z: np.ndarray) -> np.ndarray:
        """Each row's leaf in each tree (n, trees)."""
        # Each node has two places, one for either turn, so that a step is a few lookups.
        column, children = np.repeat(self.column.astype(np.intp), 2), 2 * self.children.ravel()
        children, rounded = children.astype(np.intp), self.threshold.astype(z.dtype)
        threshold = np.where(rounded > self.threshold, np.nextafter(rounded, -np.inf), rounded)
        cells, threshold = z.ravel(), np.repeat(threshold, 2)
        leaves = at = np.tile(2 * self.roots.astype(np.intp), len(z))
        rows, moving = np.repeat(np.arange(len(z)) * z.shape[1], len(self.roots)), None
        while len(at):
            for _ in range(_FIRST_STEPS if moving is None else _STEPS):
                tested = column.take(at)
                tested += rows
                at += cells.take(tested) > threshold.take(at)
                at = children.take(at)
            going = np.flatnonzero(children.take(at) > at)
            leaves[slice(None) if moving is None else moving] = at
            moving = going if moving is None else moving.take(going)
            at, rows = at.take(going), rows.take(going)
        return (leaves >> 1).reshape(len(z), len(self.roots))

    def matrix(self, leaves: np.ndarray, values: np.ndarray) -> csr_array:
        """A sparse matrix (n, nodes) that has `values` at `leaves`. Both are (n, trees)."""
        starts = np.arange(len(leaves) + 1) * len(self.roots)
        return csr_array((values.ravel(), leaves.ravel(), starts), (len(leaves), len(self.column)))

    def __call__(self, z: np.ndarray) -> csr_array:
        leaves = self.reached(z)
        return self.matrix(leaves, np.full(leaves.shape, 1 / len(self.roots)))


Features = Columns | Units | Leaves
KINDS: dict[str, type[Features]] = {"columns": Columns, "units": Units, "leaves": Leaves}
