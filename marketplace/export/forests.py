"""Boosted trees and the blend's forests, as ONNX's TreeEnsembleRegressor."""

import numpy as np

from marketplace.export.graph import Value, side_by_side
from marketplace.learning.blend.features import Leaves
from marketplace.learning.learners.trees import Trees
from marketplace.learning.learners.trees.columns import MISSING, binned
from marketplace.learning.learners.trees.forest import Forest


def reached(
    x: Value, forest: Leaves, missing_right: np.ndarray | None = None
) -> tuple[Value, np.ndarray]:
    """Each row's leaf in each tree (rows, trees), as its place among the nodes that come second.

    The operator only finds the leaves, so that several readouts can share one forest.
    """
    level, levels = forest.roots, []
    while len(level):  # Nodes that no row can reach are left out.
        levels.append(level)
        level = forest.children[level[forest.children[level, 0] != level]].ravel()
    nodes = np.sort(np.concatenate(levels))
    trees = forest.roots.searchsorted(nodes, "right") - 1
    own, children = nodes - forest.roots[trees], forest.children[nodes] - forest.roots[trees, None]
    leaf = children[:, 0] == own
    children[leaf] = 0
    # A float32 is at most a threshold just if it is at most the next float32 below that.
    limits = forest.threshold[nodes].astype(np.float32)
    limits = np.where(limits > forest.threshold[nodes], np.nextafter(limits, -np.inf), limits)
    missing_left = np.zeros(len(nodes), bool) if missing_right is None else ~missing_right[nodes]
    found = x.op(
        "TreeEnsembleRegressor",
        domain="ai.onnx.ml",
        n_targets=len(forest.roots),
        nodes_treeids=trees.tolist(),
        nodes_nodeids=own.tolist(),
        nodes_modes=np.where(leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=forest.column[nodes].tolist(),
        nodes_values=limits.tolist(),
        nodes_truenodeids=children[:, 0].tolist(),
        nodes_falsenodeids=children[:, 1].tolist(),
        nodes_missing_value_tracks_true=missing_left.astype(int).tolist(),
        target_treeids=trees[leaf].tolist(),
        target_nodeids=own[leaf].tolist(),
        target_ids=trees[leaf].tolist(),
        target_weights=np.arange(leaf.sum(), dtype=float).tolist(),
    )
    return found.to(np.int64), nodes[leaf]


def summed(leaves: Value, values: np.ndarray) -> Value:
    """The sum over the trees of the `values` (leaves, outputs) that each row has reached."""
    return leaves.look_up(values.astype(np.float32)).reduce("Sum", 1, keep=False)


def margins(x: Value, learner: Trees, weights: np.ndarray) -> Value:
    """As `Forest.margins`. A fork on a set of categories tests a further column of 0 and 1."""
    forest, columns = Forest.of(weights, learner.shapes), learner.columns
    (trees, forks), x = forest.column.shape, x.op("Flatten")
    right = np.unpackbits(forest.right, axis=2).astype(bool)
    widths = np.maximum(columns.categories, 1)
    starts, width = np.cumsum(widths) - widths, len(columns)
    parts, tested = [x.take(starts)], forest.column.copy()
    # Bins go right from some first one on, and bin b holds the values above edge b - 1.
    first = np.where(right[..., :MISSING].any(axis=2), right.argmax(axis=2), MISSING)
    edges = np.pad(forest.edges, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    limits = edges[forest.column, first]
    for column in np.intersect1d(np.flatnonzero(columns.categories), forest.column):
        count, own = columns.categories[column], forest.column == column
        numbers = np.append(np.nan, np.arange(count)).astype(np.float32)
        bins = binned(numbers[None], forest.edges[column : column + 1])[0]
        sets, which = np.unique(right[own][:, bins], axis=0, return_inverse=True)
        number = x.take(starts[column] + np.arange(count)) @ np.arange(1, count + 1)
        parts.append(number.look_up(sets.T).to(np.float32))
        tested[own], limits[own], width = width + which.ravel(), 0.5, width + len(sets)
    size = 2 * forks + 1
    nodes = np.arange(trees * size).reshape(trees, size)
    # A fork that sends every row left is a leaf, unless a fork further down on its left splits.
    idle, leftmost = np.ones((trees, size), bool), np.arange(size) - forks
    for fork in reversed(range(forks)):
        idle[:, fork] = ~right[:, fork].any(axis=1) & idle[:, 2 * fork + 1]
        leftmost[fork] = leftmost[2 * fork + 1]
    below = (nodes + np.arange(size))[..., None] + [1, 2]
    children = np.where(idle[..., None], nodes[..., None], below).reshape(-1, 2)
    column, threshold, missing = (
        np.pad(own, ((0, 0), (0, forks + 1))).ravel() for own in (tested, limits, right[..., -1])
    )
    plain = Leaves(nodes[:, 0], column, threshold, children)
    leaves, used = reached(side_by_side(parts), plain, missing)
    return summed(leaves, forest.leaves[used // size, leftmost[used % size]]) + forest.base
