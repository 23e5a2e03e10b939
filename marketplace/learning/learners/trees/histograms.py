"""A seller's side of boosting: it routes its rows through the growing trees, and sums them up.

A question with `proposed` edges is answered with the count in each bin, and the sums of the
targets. Any other question has these arrays, and is answered as `Histograms.sums` describes.

    edges, base     in the first one only: the shared edges, and the margins before any tree
    column, right   the splits that the last round chose, as in `Forest`
    steps           (margins, forks, 2): what those splits add to the margins on each side
    drawn, cuts     this round's columns, and for each a bit for each bin that begins a cell
    open            a bit for each fork whose histograms are wanted

In this form no question can make a row count twice in one cell, and so pass for `min_bin` rows.
"""

from functools import lru_cache

import numpy as np
from scipy.sparse import csc_array

from marketplace.errors import RefusalError
from marketplace.federation.messages import Arrays
from marketplace.learning.learners.trees.columns import BINS, MISSING, binned
from marketplace.learning.learners.trees.draw import cells_of
from marketplace.learning.learners.trees.forest import descend
from marketplace.learning.learners.trees.loss import Loss, rounded
from marketplace.learning.summing import Tally

TOTALS = 2  # the numbers that end an answer: the sums of the losses and of the squared gradients
_ENTRIES = 1 << 20  # added to histograms at once, which bounds the memory that many rows take


class Histograms(Tally):
    def __init__(
        self, values: np.ndarray, y: np.ndarray, weights: np.ndarray | None, loss: Loss, depth: int
    ) -> None:
        self._weights = 1.0 if weights is None else (weights / weights.mean()).astype(np.float32)
        self._values, self._targets, self._loss = values, loss.targets(y), loss
        self._forks = (1 << depth) - 1
        # Each row's fork in the tree that is growing at each level.
        self._nodes = np.tile((1 << np.arange(depth))[:, None] - 1, len(y))
        self._question: Arrays = {}

    def follow(self, question: Arrays) -> None:
        self._question = question
        if "edges" in question:
            self._bins = binned(self._values, question["edges"])
            self._margins = np.zeros_like(self._targets[:1]) + question["base"][:, None]
            self._values = self._values[:, :0].copy()
        elif "steps" in question:
            sides = 2 * self._nodes
            sides += descend(
                self._nodes, self._bins, question["column"], np.unpackbits(question["right"])
            )
            steps = question["steps"].reshape(len(self._margins), -1)
            self._margins += steps.take(sides, axis=1).sum(axis=1)
            np.add(sides[:-1], 1, out=self._nodes[1:])

    def sums(self, min_bin: int) -> np.ndarray:
        """Flat: the histograms (open, cells, channels), and then the `TOTALS`."""
        if "proposed" in self._question:
            return self._counts(self._question["proposed"], min_bin)
        drawn = self._question["drawn"]
        cells = cells_of(self._question["cuts"].reshape(len(drawn), BINS // 8))
        wanted = np.flatnonzero(np.unpackbits(self._question["open"]))
        channels, loss = self._loss.measure(self._margins, self._targets, self._weights)
        ends = cells[:, MISSING].astype(np.int64) + 1
        width, size = int(ends[-1]), len(wanted) * int(ends[-1])
        # Rows at a fork that is not open are added to one more histogram, which is dropped.
        starts = np.full(self._forks, size, dtype=np.int32)
        starts[wanted] = np.arange(0, size, width)
        sums = self._added(drawn, cells, starts, size + width, channels)[:size]
        if min_bin > 1:
            sums = merge_small(sums, (starts[wanted, None] + ends).ravel(), min_bin)
        squares = np.square(channels[:, : self._loss.margins], dtype=np.float64).sum()
        return self._with_totals(sums, np.array([loss, squares]), min_bin)

    def _added(
        self, drawn: np.ndarray, cells: np.ndarray, starts: np.ndarray, size: int, rows: np.ndarray
    ) -> np.ndarray:
        """The `rows` (n, channels), added into `size` cells.

        A sparse matrix with a 1 for each row's cell in each histogram does all channels at once.
        """
        each = len(self._nodes) * len(drawn)
        sums, step = np.zeros((size, rows.shape[1]), np.float32), max(_ENTRIES // each, 1)
        table = np.arange(len(drawn))[:, None] * BINS
        for first in range(0, len(rows), step):
            own = slice(first, first + step)
            within = cells.take(self._bins[drawn, own] + table)
            places, count = starts.take(self._nodes[:, None, own]) + within, within.shape[1]
            ends = np.arange(0, places.size + 1, each, dtype=np.int32)
            ones = _ones(max(_ENTRIES, each))[: places.size]
            by_row = places.reshape(each, count).T.ravel()
            sums += csc_array((ones, by_row, ends), shape=(size, count)) @ rows[own]
        return sums

    def _counts(self, proposed: np.ndarray, min_bin: int) -> np.ndarray:
        """Flat: the counts (columns, BINS), then the sums of the targets."""
        if not (proposed[:, 1:] >= proposed[:, :-1]).all():
            raise RefusalError("the request's bins overlap")
        ordered = np.sort(self._values, axis=1)  # The missing cells come last.
        through = np.full((len(ordered), BINS), ordered.shape[1])
        for own, column, edges in zip(through, ordered, proposed, strict=True):
            own[:MISSING] = column.searchsorted(np.append(edges, np.float32(np.inf)), side="right")
        counts = np.diff(through, prepend=0).astype(np.float32).reshape(-1, 1)
        ends = (np.arange(len(ordered))[:, None] * BINS + [MISSING, BINS]).ravel()
        targets = rounded(self._weights * self._targets).sum(axis=1, dtype=np.float64)
        return self._with_totals(merge_small(counts, ends, min_bin), targets, min_bin)

    def _with_totals(self, sums: np.ndarray, totals: np.ndarray, min_bin: int) -> np.ndarray:
        shown = totals if self._targets.shape[1] >= min_bin else np.zeros_like(totals)
        return np.concatenate([sums.ravel(), shown], dtype=np.float32)


def merge_small(sums: np.ndarray, ends: np.ndarray, least: int) -> np.ndarray:
    """Histograms in which every bin holds no rows, or at least `least`.

    `sums` (bins, channels) holds histograms end to end, with the count as the last channel, and
    `ends` (histograms,) says where each one stops. Neighbouring bins are joined from the left until
    they hold enough rows, and their total is reported in the bin of their middle row. A remainder
    joins the last run. A histogram with too few rows in all is reported as empty.
    """
    if least <= 1:
        return sums
    filled = np.flatnonzero(sums[:, -1])
    through = np.concatenate([[0], sums[filled, -1].astype(np.int64).cumsum()])
    stops = filled.searchsorted(ends)  # From here on, positions count the filled bins only.
    starts = np.concatenate([[0], stops[:-1]])
    # Where a run that starts at each position would stop, if histograms had no ends.
    reach = through.searchsorted(through + least)
    last = through.searchsorted(through[stops] - least, side="right") - 1  # where a run may start
    opens = np.zeros(len(through), dtype=bool)
    opens[starts] = True
    while len(starts):
        starts = reach[starts]
        fits = starts <= last
        starts, last = starts[fits], last[fits]
        opens[starts] = True
    opens[-1] = True
    bounds = np.flatnonzero(opens)
    merged = np.zeros_like(sums)
    if len(filled):
        totals = np.add.reduceat(sums[filled], bounds[:-1])
        middles = through.searchsorted((through[bounds[:-1]] + through[bounds[1:]] + 1) // 2) - 1
        merged[filled[middles]] = totals * (totals[:, -1:] >= least)
    return merged + 0.0  # A negative zero would tell the sign of a sum that is withheld.


@lru_cache(maxsize=1)
def _ones(count: int) -> np.ndarray:
    return np.ones(count, dtype=np.float32)
