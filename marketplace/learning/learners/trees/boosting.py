"""The platform's side of boosting: it agrees on the bins, and then grows the trees in a pipeline.

Growing one level of one tree in each round would take trees * depth rounds. Here a round works on
one tree at every level: tree t gets its level l in round t + l. Each split at once moves its two
sides apart by a damped Newton step, so every round works on gradients that know all earlier splits.
There is one round for each tree, and the last few trees stay shallower than the others.
"""

import math

import numpy as np

from marketplace.federation.messages import Arrays
from marketplace.learning.learners.trees import edges
from marketplace.learning.learners.trees.columns import BINS, EDGES, MISSING, Columns
from marketplace.learning.learners.trees.draw import draw_cells, draw_columns
from marketplace.learning.learners.trees.forest import Forest
from marketplace.learning.learners.trees.histograms import TOTALS
from marketplace.learning.learners.trees.loss import Loss
from marketplace.learning.learners.trees.options import Options
from marketplace.learning.learners.trees.splits import best_splits
from marketplace.learning.summing import Fit, Question

_LARGEST_SUM = 1e30  # Below this, no sum over sellers overflows float32 in a step.
_FLAT = 1e-3  # the least curvature that anything is divided by


def drawn_columns(options: Options, columns: int) -> int:
    """How many columns a round looks at: by default twice the root of their number."""
    return min(options.columns or math.ceil(2 * math.sqrt(columns)), columns)


class Boosting(Fit):
    """Beside `edges`, `base`, `column` and `right`, as in `Forest`, the state holds:

    done                the number of rounds so far
    proposed, counted   the edges and counts of the passes so far, until the bins are agreed
    bin_rows            (columns, BINS): the rows in each agreed bin
    varied              the columns with more than one bin in use
    gains               (columns,): each one's running share of the gain, when it is drawn
    node_rows           (forks + leaves,): the rows at each node, in the tree that is at its level
    steps               (trees, forks, 2, margins): what a split adds on each of its sides
    loss                the mean loss in the last round
    """

    def __init__(self, options: Options, columns: Columns, loss: Loss, seed: int) -> None:
        self._options, self._columns, self._loss, self._seed = options, columns, loss, seed
        forks = max(options.trees, options.depth), options.forks  # spare rows serve idle levels
        self._levels = np.repeat(np.arange(options.depth), 1 << np.arange(options.depth))
        self.state = {
            "done": np.zeros(1, dtype=np.int64),
            "proposed": edges.first_edges(columns.categories)[None],
            "counted": np.zeros((0, len(columns), BINS)),
            "column": np.zeros(forks, dtype=np.int32),
            "right": np.zeros((*forks, BINS // 8), dtype=np.uint8),
            "steps": np.zeros((*forks, 2, loss.margins), dtype=np.float32),
            "node_rows": np.zeros(options.forks + options.leaves),
            "gains": np.full(len(columns), np.inf),
            "loss": np.zeros(1),
        }

    @property
    def _round(self) -> int:
        """The number of the round of boosting. It is negative while the bins are sought."""
        return int(self.state["done"][0]) - edges.PASSES

    def ask(self) -> Question:
        state, options, loss, number = self.state, self._options, self._loss, self._round
        if number < 0:
            size = len(self._columns) * BINS + loss.sums
            return Question({"proposed": state["proposed"][-1]}, (size,))
        count = drawn_columns(options, len(self._columns))
        rng, unordered = np.random.default_rng([self._seed, number]), self._columns.categories > 0
        drawn = draw_columns(state["varied"], state["gains"], count, rng)
        self._draw = draw = draw_cells(drawn, state["bin_rows"], unordered, options.cuts, rng)
        roomy = state["node_rows"][: options.forks] >= 2 * options.min_leaf
        roomy[0] = True  # The root's histogram also gives the sums over all rows.
        self._open = np.flatnonzero(roomy)
        arrays = self._news(number - 1) if number else {k: state[k] for k in ("edges", "base")}
        arrays |= {"drawn": draw.columns, "cuts": draw.cuts, "open": np.packbits(roomy)}
        return Question(arrays, (len(self._open) * int(draw.ends[-1]) * loss.channels + TOTALS,))

    def _news(self, number: int) -> Arrays:
        """The splits of that round. A level that no tree had reached gets a later tree's zeros."""
        forks = (number - self._levels) % len(self.state["column"]), np.arange(len(self._levels))
        news = {name: self.state[name][forks] for name in ("column", "right", "steps")}
        return news | {"steps": news["steps"].transpose(2, 0, 1)}

    def fault(self, sums: np.ndarray, rows: int) -> str | None:
        if self._round < 0:
            counts, first = sums[: -self._loss.sums], BINS
        else:
            counts = sums[self._loss.channels - 1 : -TOTALS : self._loss.channels]
            first = int(self._draw.ends[0])
        if counts.min() < 0 or max(counts.max(), counts[:first].sum(dtype=np.float64)) > rows:
            return "its counts are not those of the rows that were asked for"
        if max(sums.max(), -sums.min()) > _LARGEST_SUM:
            return "its sums are too large to come from scaled rows"
        return None

    def tell(self, sums: np.ndarray) -> None:
        if self._round < 0:
            self._count(sums[: -self._loss.sums].reshape(-1, BINS), sums[-self._loss.sums :])
        else:
            shape = len(self._open), -1, self._loss.channels
            self._grow(sums[:-TOTALS].reshape(shape), *sums[-TOTALS:])
        self.state["done"] += 1

    def _count(self, counts: np.ndarray, targets: np.ndarray) -> None:
        state = self.state
        state["counted"] = np.concatenate([state["counted"], counts[None]])
        if len(state["counted"]) < edges.PASSES:
            narrowed = edges.narrowed_edges(state["proposed"][-1], counts[:, :MISSING])
            state["proposed"] = np.concatenate([state["proposed"], narrowed[None]])
            return
        counted = state.pop("counted")[..., : EDGES + 1]
        state["edges"], known = edges.final_edges(state.pop("proposed"), counted)
        state["bin_rows"] = np.column_stack([known, counts[:, MISSING]])
        state["varied"] = np.flatnonzero(np.count_nonzero(state["bin_rows"], axis=1) > 1)
        state["node_rows"][0] = rows = max(counts.sum(axis=1).max(), 1)
        state["base"] = self._loss.task.constant_margins(targets, rows).astype(np.float32)

    def _grow(self, sums: np.ndarray, losses: float, squares: float) -> None:
        """Split the open forks whose gain stands out, from histograms (open, cells, channels)."""
        state, options, loss, number = self.state, self._options, self._loss, self._round
        rows, splits = state["node_rows"], best_splits(sums, self._draw, loss, options)
        state["loss"][0] = max(losses, 0) / rows[0]
        # If the gradients were pure noise, a given split's gain would have this mean. It would be a
        # chi-square with a degree of freedom for each class but one, which gives its deviation.
        root = sums[0, : self._draw.ends[0]].sum(axis=0)
        noise = max(squares, 0) / max(root[loss.curvature], _FLAT)
        deviation = noise * math.sqrt(2 / max(loss.margins - 1, 1))
        taken = splits.gain > noise + options.min_gain * deviation
        forks, sides = self._open[taken], splits.sides[taken]
        chosen = number - self._levels[forks], forks
        state["column"][chosen] = splits.column[taken]
        state["right"][chosen] = np.packbits(splits.right[taken], axis=1)
        state["steps"][chosen] = self._step(sides) - self._step(sides.sum(axis=1, keepdims=True))
        state["steps"][number, 0] += self._step(root)
        rows[1::2], rows[2::2] = rows[: options.forks].copy(), 0
        rows[2 * forks + 1], rows[2 * forks + 2] = sides[..., -1].T
        self._credit(splits.column[taken], splits.gain[taken])

    def _step(self, sums: np.ndarray) -> np.ndarray:
        """A damped Newton step (..., margins), -lr G / (H + l2), from sums (..., channels)."""
        options, loss = self._options, self._loss
        curvature = np.maximum(sums[..., loss.curvature, None] + options.l2, _FLAT)
        steps = -options.lr * sums[..., : loss.margins] / curvature
        return steps.clip(-loss.task.largest_step, loss.task.largest_step)

    def _credit(self, columns: np.ndarray, gains: np.ndarray) -> None:
        """Move each drawn column's running share halfway to its share of this round's gains."""
        drawn, running = self._draw.columns, self.state["gains"]
        won = np.bincount(columns, gains, len(running))[drawn]
        shares = won / (won.sum() or 1)
        before = np.where(np.isfinite(running[drawn]), running[drawn], shares)
        running[drawn] = (before + shares) / 2

    def result(self) -> tuple[np.ndarray, float]:
        """A leaf's value is the sum of the steps on the way to it."""
        state, options = self.state, self._options
        column, right, steps = (state[k][: options.trees] for k in ("column", "right", "steps"))
        leaves = np.zeros((options.trees, 1, self._loss.margins), dtype=np.float32)
        for level in range(options.depth):
            below = leaves[:, :, None] + steps[:, self._levels == level]
            leaves = below.reshape(options.trees, -1, self._loss.margins)
        forest = Forest(state["edges"], state["base"], column, right, leaves)
        return forest.vector(), float(state["loss"][0])
