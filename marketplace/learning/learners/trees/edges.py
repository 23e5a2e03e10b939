"""Finds shared bin edges from counts alone, so that no edge is a value from anybody's rows.

The platform proposes edges, the sellers count their rows between them, and the next proposal
narrows the crowded bins. The final edges are the proposed ones that lie nearest to the quantiles.
"""

import numpy as np

from marketplace.learning.learners.trees.columns import EDGES

# Each pass narrows a crowded bin up to 255 times. Three find the bulk of a column even where one
# wild value has stretched its standard deviation ten thousand times.
PASSES = 3
# Edges are spaced evenly in asinh(v / _UNIT): finely near a column's mean, and by ratios far away.
_UNIT = 0.25
_FIRST_REACH = 1e4  # standard deviations; a row is at most sqrt(rows) of them from the mean
_REACH = 1e30  # The readers admit no larger number.
_CROWD = 10  # A bin of no more rows is never narrowed, since that would only locate single rows.


def first_edges(categories: np.ndarray) -> np.ndarray:
    """Edges (columns, EDGES) that depend on no data. Categories are cut between their numbers."""
    grid = _spread(np.linspace(-1, 1, EDGES) * _squeeze(_FIRST_REACH))
    edges = np.tile(grid.astype(np.float32), (len(categories), 1))
    for column in np.flatnonzero(categories):
        between = np.linspace(0, categories[column], EDGES + 2)[1:-1]
        edges[column] = _padded(np.ceil(between) - 0.5)
    return edges


def narrowed_edges(edges: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The next proposal (columns, EDGES), given the counts (columns, EDGES + 1) of the last."""
    limit, narrowed = _squeeze(_REACH), edges.copy()
    bounds = np.pad(_squeeze(edges).clip(-limit, limit), ((0, 0), (1, 1)), constant_values=limit)
    bounds[:, 0] = -limit
    crowded = counts > np.maximum(counts.sum(axis=1, keepdims=True) / EDGES, _CROWD)
    # The root keeps one very common value from drawing all edges to itself.
    pull = np.pad((np.sqrt(counts) * crowded).cumsum(axis=1), ((0, 0), (1, 0)))
    steps = (np.arange(EDGES) + 0.5) / EDGES
    for column in np.flatnonzero(crowded.any(axis=1)):
        placed = np.interp(steps * pull[column, -1], pull[column], bounds[column])
        narrowed[column] = _spread(placed)
    return narrowed


def final_edges(proposed: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges (columns, EDGES), and the rows (columns, EDGES + 1) in their bins.

    `proposed` (PASSES, columns, EDGES) and `counts` (PASSES, columns, EDGES + 1) hold all passes.
    No bin is empty, bar the padding, and an edge lies midway across the gap that it stands for.
    """
    below, totals = counts.cumsum(axis=2)[..., :-1], counts[0].sum(axis=1)
    edges = np.full(proposed.shape[1:], np.inf, dtype=np.float32)
    rows = np.zeros(counts.shape[1:])
    for column, total in enumerate(totals):
        order = proposed[:, column].argsort(axis=None, kind="stable")
        points = proposed[:, column].ravel()[order]
        # Passes can disagree where sellers have merged their small bins.
        ranks = np.maximum.accumulate(below[:, column].ravel()[order])
        inside = (ranks > 0) & (ranks < total) & np.isfinite(points)
        ranks, first, run = np.unique(ranks[inside], return_index=True, return_counts=True)
        cuts = points[inside][first] / 2 + points[inside][first + run - 1] / 2
        kept = _quantiles(ranks, total) if len(ranks) > EDGES else np.arange(len(ranks))
        edges[column, : len(kept)] = cuts[kept]
        rows[column, : len(kept) + 1] = np.diff(np.concatenate([[0], ranks[kept], [total]]))
    return edges, rows


def _quantiles(ranks: np.ndarray, total: float) -> np.ndarray:
    """Which `ranks` cut the rows evenly, where a very common value counts as one bin at most."""
    capped = np.minimum(np.diff(ranks, prepend=0), total / EDGES).cumsum()
    return np.unique(capped.searchsorted(np.linspace(0, capped[-1], EDGES + 2)[1:-1]))


def _padded(edges: np.ndarray) -> np.ndarray:
    edges = np.unique(edges)
    return np.pad(edges, (0, EDGES - len(edges)), constant_values=np.inf)


def _squeeze(values: np.ndarray | float) -> np.ndarray:
    return np.arcsinh(np.asarray(values, dtype=np.float64) / _UNIT)


def _spread(squeezed: np.ndarray) -> np.ndarray:
    return np.sinh(squeezed) * _UNIT
