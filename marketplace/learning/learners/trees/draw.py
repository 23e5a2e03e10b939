"""What one round looks at: some of the columns, each with its bins joined into a few cells.

Histograms over all bins of all columns would be a hundred times larger. Every round draws anew,
so over the rounds the trees reach every column and every edge.
"""

from dataclasses import dataclass

import numpy as np

from marketplace.learning.learners.trees.columns import BINS, MISSING

_FLOOR = 0.3  # of the mean gain; every column gets this much more, so that none is given up


@dataclass(frozen=True)
class Draw:
    """Cells are numbered through all drawn columns. Each column's last is for missing values."""

    columns: np.ndarray  # (drawn,)
    cuts: np.ndarray  # (drawn, BINS / 8): a bit for each bin that begins a cell
    cells: np.ndarray  # (drawn, BINS): the cell of each bin
    unordered: np.ndarray  # (drawn,): whether the column holds categories

    @property
    def ends(self) -> np.ndarray:
        """Where each column's cells stop, of shape (drawn,)."""
        return self.cells[:, MISSING] + 1


def cells_of(cuts: np.ndarray) -> np.ndarray:
    """`Draw.cells` from `Draw.cuts`. A column's first bin and its missing bin always begin one."""
    begins = np.unpackbits(cuts, axis=1)
    begins[:, 0] = begins[:, MISSING] = 1
    return begins.cumsum(dtype=np.int32).reshape(begins.shape) - 1


def draw_columns(
    varied: np.ndarray, gains: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `count` of the `varied` columns, in order, and more often those with greater `gains`.

    `gains` (columns,) is what each column has lately gained in a round in which it was drawn, and
    infinite for one that never was.
    """
    if not len(varied):
        return np.zeros(1, dtype=np.int64)
    own = gains[varied]
    known = own[np.isfinite(own)]
    floor = _FLOOR * (known.mean() if known.any() else 1.0)
    waits = rng.exponential(size=len(own)) / (own + floor)  # A race draws without replacement.
    return np.sort(varied[np.lexsort((rng.random(len(own)), waits))[:count]])


def draw_cells(
    columns: np.ndarray,
    rows: np.ndarray,
    unordered: np.ndarray,
    cuts: int,
    rng: np.random.Generator,
) -> Draw:
    """Draw at most `cuts` cuts in each of `columns` that is numeric.

    `rows` (columns, BINS) holds the number of rows in each bin, and `unordered` (columns,) marks
    the columns of categories, whose bins are never joined. The cuts are evenly spaced from a random
    start, on a scale halfway between counting rows and counting bins.
    """
    known = rows[columns, :MISSING]
    filled = known > 0
    bins = filled.sum(axis=1, keepdims=True)
    share = known / known.sum(axis=1, keepdims=True).clip(1e-9) + filled / bins.clip(1)
    coarse = np.floor(share.cumsum(axis=1)[:, :-1] / 2 * cuts + rng.random(bins.shape))
    opens = np.diff(coarse, prepend=0) > 0
    opens |= unordered[columns, None] | (bins <= cuts + 1)
    begins = np.zeros((len(columns), BINS), dtype=bool)
    begins[:, 1:MISSING] = opens & filled[:, 1:]
    packed = np.packbits(begins, axis=1)
    return Draw(columns, packed, cells_of(packed), unordered[columns])
