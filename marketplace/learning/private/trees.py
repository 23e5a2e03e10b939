"""Boosting under a guarantee. The splits are drawn by lot, so only the leaves cost anything.

A first answer counts each column's rows on a fixed grid, which shows where a split would part them.
Each further one has the sums of one tree's leaves. Columns whose splits have paid are drawn more
often (after Maddock and others, 2022, whose splits are all uniform).

Cutting the gradients pulls a model away from rare large labels, and so lowers its level. The first
two trees and the last have no split, and set that level from gradients that are cut much later.
"""

import math

import numpy as np

from marketplace.federation.messages import Arrays
from marketplace.learning.learners.trees import edges
from marketplace.learning.learners.trees.columns import BINS, EDGES, MISSING, Columns, binned
from marketplace.learning.learners.trees.forest import Forest, array_shapes, descend
from marketplace.learning.learners.trees.options import Options
from marketplace.tasks import Task

# The counts and the last tree each take a tenth of the budget, and the other trees share the rest.
_COUNTS_SHARE, _LEVEL_SHARE = 0.1, 0.1
_OPENING, _FEWEST_TREES = 2, 10  # A forest of at least so many begins with two trees for its level.
_LEVEL_REACH = 5  # times the usual limit on a slope, which for classes need never exceed 1
_GRID = np.sinh(np.linspace(-2.7, 2.7, 24))  # in a column's scales from its centre
_CURVATURE = 0.7  # a row's greatest part in a leaf's curvature, beside 1 in its gradient
# Two rows differ most if they share a leaf, with opposite gradients and one curvature at 0.
LEAF_SENSITIVITY = math.hypot(2, _CURVATURE)
_FOCUS = 0.5  # the share of the splits that go to the columns which have paid
_DAMPING = 1.5  # deviations of the noise that are added to a leaf's curvature, for each unit of l2
_TINY = 1e-3


def grid(columns: Columns) -> np.ndarray:
    """The edges (columns, EDGES), which depend on no data."""
    numeric = np.append(_GRID, np.full(EDGES - len(_GRID), np.inf)).astype(np.float32)
    return np.where(columns.categories[:, None] > 0, edges.first_edges(columns.categories), numeric)


def step_share(number: int, trees: int) -> float:
    """Of the trees' budget, for the counts at 0 and then for each tree."""
    if number and trees == 1:
        return 1 - _COUNTS_SHARE
    usual = (1 - _COUNTS_SHARE - _LEVEL_SHARE) / max(trees - 1, 1)
    return {0: _COUNTS_SHARE, trees: _LEVEL_SHARE}.get(number, usual)


def step_sensitivity(number: int, columns: Columns) -> float:
    """How far replacing a person can move that step's answer."""
    return LEAF_SENSITIVITY if number else math.sqrt(2 * len(columns))


def _sets_level(tree: int, trees: int) -> bool:
    return tree == trees - 1 > 0 or (tree < _OPENING and trees >= _FEWEST_TREES)


def _slope_limit(task: Task, level: bool) -> float:
    if not level:
        return task.slope_limit
    return 1.0 if task.discrete else _LEVEL_REACH * task.slope_limit


class Leaves:
    """A seller's side. `margins` (margins, n) are those before any tree."""

    def __init__(
        self,
        columns: Columns,
        task: Task,
        x: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        margins: np.ndarray,
    ) -> None:
        self._task, self._bins = task, binned(columns.values(x), grid(columns))
        self._targets, self._weights = task.margin_targets(y), weights * task.known(y)
        self._first = self._margins = margins
        self._added: list[bytes] = []  # the trees that are in the margins

    def counts(self) -> np.ndarray:
        """Of shape (columns, BINS)."""
        return np.array([np.bincount(own, self._weights, BINS) for own in self._bins])

    def sums(self, forest: Forest, tree: int) -> np.ndarray:
        """Each leaf's gradients and curvature (leaves, margins + 1), in units of their limits."""
        earlier = [
            b"".join(own[n].tobytes() for own in (forest.column, forest.right, forest.leaves))
            for n in range(tree)
        ]
        if earlier[: len(self._added)] != self._added:
            self._margins, self._added = self._first, []
        for n in range(len(self._added), tree):
            self._margins = self._margins + forest.leaves[n, self._reached(forest, n)].T
        self._added, task = earlier, self._task
        with np.errstate(all="ignore"):
            _, slopes, curvature = task.margin_loss(self._margins, self._targets)
        limit = _slope_limit(task, _sets_level(tree, len(forest.leaves)))
        slopes = np.nan_to_num(slopes).clip(-1e6, 1e6) / limit
        slopes = slopes / np.maximum(np.linalg.norm(slopes, axis=0), 1)
        bends = np.ones(len(self._weights)) if curvature is None else np.nan_to_num(curvature)
        channels = [*slopes, _CURVATURE * (bends / task.usual_curvature).clip(0, 1)]
        leaf, count = self._reached(forest, tree), forest.leaves.shape[1]
        return np.column_stack([np.bincount(leaf, self._weights * own, count) for own in channels])

    def _reached(self, forest: Forest, tree: int) -> np.ndarray:
        forks, right = forest.column.shape[1], np.unpackbits(forest.right[tree])
        nodes = np.zeros(len(self._weights), np.intp)
        for _ in range(forks.bit_length()):
            nodes = 2 * nodes + 1 + descend(nodes, self._bins, forest.column[tree], right)
        return nodes - forks


class RandomSplits:
    """The platform's side. All forks of one level of a tree make the same split.

    Beside the arrays of `Forest`, the `state` holds each bin's share of its column as `mass`, and
    for each column the `gains` of its splits and the number of its `draws`.
    """

    def __init__(self, options: Options, columns: Columns, task: Task, seed: int) -> None:
        self._options, self._columns, self._task, self._seed = options, columns, task, seed
        self._shapes = array_shapes(options, len(columns), task.margins)
        self._levels = np.repeat(np.arange(options.depth), 1 << np.arange(options.depth))
        empty = Forest.of(np.zeros(sum(map(math.prod, self._shapes.values())), "f4"), self._shapes)
        self.state: Arrays = vars(empty) | {"edges": grid(columns)}
        self.state |= {name: np.zeros(len(columns)) for name in ("gains", "draws")}

    def forest(self) -> Forest:
        return Forest(**{name: self.state[name] for name in self._shapes})

    def count(self, counts: np.ndarray, sigma: float) -> None:
        """Take in the noisy counts (columns, BINS)."""
        used = np.arange(BINS) <= np.isfinite(self.state["edges"]).sum(axis=1, keepdims=True)
        used[:, MISSING] = True
        mass = ((counts - sigma / 2).clip(0) + _TINY) * used
        self.state["mass"] = mass / mass.sum(axis=1, keepdims=True)

    def draw(self, tree: int) -> None:
        if _sets_level(tree, self._options.trees):
            return
        state, rng = self.state, np.random.default_rng([self._seed, tree])
        varied = np.minimum(2 * (1 - (state["mass"] ** 2).sum(axis=1)), 1) + _TINY
        paid = (state["gains"] / (state["draws"] + 2)).clip(0)
        paid = paid if paid.any() else varied
        chances = (1 - _FOCUS) * varied / varied.sum() + _FOCUS * paid / paid.sum()
        drawn = rng.choice(len(chances), self._options.depth, p=chances)
        right = np.packbits([self._split(column, rng) for column in drawn], axis=1)
        state["column"][tree], state["right"][tree] = drawn[self._levels], right[self._levels]

    def grow(self, tree: int, sums: np.ndarray, sigma: float) -> None:
        """Take in the noisy sums (leaves, margins + 1) of the tree that was drawn."""
        state, task, depth = self.state, self._task, self._options.depth
        unit = task.usual_curvature / _CURVATURE
        limit = _slope_limit(task, level := _sets_level(tree, self._options.trees))
        slopes, bends = sums[:, :-1] * limit, sums[:, -1:].clip(0) * unit
        if level:  # A whole step of Newton's, as far as it stands out from the noise.
            clear = (1 - (sigma * limit) ** 2 / np.maximum(slopes[0] ** 2, _TINY)).clip(0)
            state["leaves"][tree] = (-clear * slopes[0] / (bends[0] + sigma * unit)).clip(-2, 2)
            return
        damping = (self._options.l2 + 1) * (_DAMPING * sigma / 2 + 1) * task.usual_curvature
        state["leaves"][tree] = (-self._options.lr * slopes / (bends + damping)).clip(-1, 1)
        noise = (sigma * limit) ** 2 * len(sums) / 2 * task.margins
        for fork in range(depth):
            sides = np.arange(len(sums)) >> (depth - 1 - fork) & 1 == np.arange(2)[:, None]
            curvatures = sides @ bends + damping
            gap = np.subtract(*(sides @ slopes / curvatures))
            gain = (gap @ gap - (noise / curvatures**2).sum()) / (1 / curvatures).sum()
            column = state["column"][tree, (1 << fork) - 1]
            state["gains"][column] += gain
            state["draws"][column] += 1

    def _split(self, column: int, rng: np.random.Generator) -> np.ndarray:
        """Which bins (BINS,) go right. Both sides are likely to get rows."""
        mass, right = self.state["mass"][column], rng.random(BINS) < 0.5
        if self._columns.categories[column]:
            right[rng.choice(BINS, 2, replace=False, p=mass)] = True, False
            return right
        known = mass[: len(_GRID) + 1]
        below = (known.cumsum() / known.sum())[:-1]
        chances = np.sqrt((below * (1 - below)).clip(0) * (known[:-1] + known[1:])) + 1e-9
        right[:MISSING] = np.arange(MISSING) > rng.choice(len(_GRID), p=chances / chances.sum())
        return right
