"""A model's inputs as the columns that trees split on, and those as bin numbers."""

import math

import numpy as np

from marketplace.schema import Schema

BINS = 256  # of a column, so that a bin's number is one byte
MISSING = BINS - 1  # the bin of the missing cells
EDGES = BINS - 2  # between the other bins; a column with fewer is padded with infinity


class Columns:
    """The schema spreads a column over one 0/1 feature for each category. Here it is one.

    Free text is left out. Its features come last, and a split on one of thousands says little.
    """

    def __init__(self, layout: Schema) -> None:
        listed = [c.categories for c in layout.columns if c.width and c.text is None]
        # The number of categories (columns,), which is 0 for a column of numbers.
        self.categories = np.array([len(names or ()) for names in listed], dtype=np.int64)
        if not layout.columns:
            self.categories = np.zeros(math.prod(layout.input_shape), dtype=np.int64)
        widths = np.maximum(self.categories, 1)
        self._starts = np.cumsum(widths) - widths

    def __len__(self) -> int:
        return len(self.categories)

    def values(self, x: np.ndarray) -> np.ndarray:
        """Float32 (columns, n). A category is its number; an unknown one is missing, so NaN."""
        x = x.reshape(len(x), -1)
        values = np.ascontiguousarray(x[:, self._starts].T, dtype=np.float32)
        for column in np.flatnonzero(self.categories):
            block = x[:, self._starts[column] :][:, : self.categories[column]]
            values[column] = np.where(block.any(axis=1), block.argmax(axis=1), np.nan)
        return values


def binned(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The bins (columns, n) of `values`. Bin b holds the v with edges[b - 1] < v <= edges[b]."""
    bins = np.empty(values.shape, dtype=np.uint8)
    for own, column, cuts in zip(bins, values, edges, strict=True):
        own[:] = cuts[: cuts.searchsorted(np.inf)].searchsorted(column)
    bins[np.isnan(values)] = MISSING
    return bins
