"""A trained model: its arrays, their form as one flat vector, and its predictions."""

import math
from dataclasses import dataclass

import numpy as np

from marketplace.learning.learners.trees.columns import BINS, EDGES, binned
from marketplace.learning.learners.trees.options import Options

_LARGEST = np.finfo(np.float32).max  # stands for the edges' padding, since weights must be finite
_STEPS = 1 << 16  # pairs of a tree and a row that are routed at once, to stay in the cache


def array_shapes(options: Options, columns: int, margins: int) -> dict[str, tuple[int, ...]]:
    return {
        "edges": (columns, EDGES),
        "base": (margins,),
        "column": (options.trees, options.forks),
        "right": (options.trees, options.forks, BINS // 8),
        "leaves": (options.trees, options.leaves, margins),
    }


def descend(
    nodes: np.ndarray, bins: np.ndarray, column: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """Whether each row turns right, as 0 or 1, at its `nodes` (any, n).

    `bins` is (columns, n). For each node, `column` names the column that it tests, and `right`
    (nodes, BINS) is 1 for the bins that go right.
    """
    places = (column.astype(np.intp) * bins.shape[1]).take(nodes)
    places += np.arange(bins.shape[1])
    tested = nodes * BINS
    tested += bins.take(places)
    return right.take(tested)


@dataclass(frozen=True)
class Forest:
    """Complete binary trees. A fork that was not split sends every row left."""

    edges: np.ndarray  # float32 (columns, EDGES)
    base: np.ndarray  # float32 (margins,): the margins before any tree
    column: np.ndarray  # int32 (trees, forks): the column that a fork tests
    right: np.ndarray  # uint8 (trees, forks, BINS / 8): a bit for each bin that goes right
    leaves: np.ndarray  # float32 (trees, leaves, margins)

    def vector(self) -> np.ndarray:
        """The arrays end to end. Float32 holds their whole numbers exactly."""
        parts = [array.ravel() for array in vars(self).values()]
        return np.minimum(np.concatenate(parts, dtype=np.float32, casting="unsafe"), _LARGEST)

    @classmethod
    def of(cls, vector: np.ndarray, shapes: dict[str, tuple[int, ...]]) -> "Forest":
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
        parts = zip(np.split(vector, ends[:-1]), shapes.values(), strict=True)
        edges, base, column, right, leaves = (part.reshape(shape) for part, shape in parts)
        edges = np.where(edges < _LARGEST, edges, np.float32(np.inf))
        return cls(edges, base, column.astype(np.int32), right.astype(np.uint8), leaves)

    def margins(self, values: np.ndarray) -> np.ndarray:
        """The margins (n, margins) of rows whose columns hold `values` (columns, n)."""
        (trees, forks), bins = self.column.shape, binned(values, self.edges)
        total = np.tile(self.base.astype(np.float64), (bins.shape[1], 1))
        group = max(_STEPS // max(bins.shape[1], 1), 1)
        for first in range(0, trees, group):
            own = slice(first, first + group)
            # A level's nodes are numbered across the trees, so i has the children 2i and 2i + 1.
            nodes = np.arange(len(self.column[own]))[:, None].repeat(bins.shape[1], axis=1)
            for level in (slice((1 << n) - 1, (2 << n) - 1) for n in range(forks.bit_length())):
                right = np.unpackbits(self.right[own, level])
                turns = descend(nodes, bins, self.column[own, level].ravel(), right)
                nodes += nodes
                nodes += turns
            leaves = self.leaves[own].reshape(-1, len(self.base))
            for some in np.array_split(nodes, min(len(self.base), len(nodes))):
                total += leaves.take(some, axis=0).sum(axis=0, dtype=np.float64)
        return total.astype(np.float32)
