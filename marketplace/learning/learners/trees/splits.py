"""Chooses each fork's split from its summed histogram."""

from dataclasses import dataclass

import numpy as np

from marketplace.learning.learners.trees.draw import Draw
from marketplace.learning.learners.trees.loss import Loss
from marketplace.learning.learners.trees.options import Options

_TINY = 1e-6  # added to a curvature, which rounding can make zero
_CATEGORY_ROWS = 10  # A category is ranked as if it had this many more rows of its fork's mean.


@dataclass(frozen=True)
class Splits:
    """The best split of each of f forks."""

    gain: np.ndarray  # (f,): -inf where no split leaves enough rows on both sides
    column: np.ndarray  # (f,)
    right: np.ndarray  # (f, BINS): whether each bin goes right
    sides: np.ndarray  # (f, 2, channels): the sums on the left and on the right


def best_splits(sums: np.ndarray, draw: Draw, loss: Loss, options: Options) -> Splits:
    """`sums` is (forks, cells, channels).

    With G the sum of gradients and H that of curvatures, a split gains
    |G_left|^2 / (H_left + l2) + |G_right|^2 / (H_right + l2) - |G|^2 / (H + l2).

    A *scan* lists one column's cells in an order, and every start of a scan is a candidate for the
    left side. Numbers are scanned in their order, with the missing cell last and again with it
    first. Categories are scanned in the order of their mean gradient (Fisher's rule).
    """
    sums = np.ascontiguousarray(sums.transpose(2, 0, 1))  # (channels, forks, cells)
    forks, stops = np.arange(sums.shape[1]), draw.ends
    starts = np.concatenate([[0], stops[:-1]])
    total = sums[:, :, : stops[0]].sum(axis=2, keepdims=True)
    again = np.flatnonzero(sums[-1][:, stops - 1].any(axis=0) & ~draw.unordered)
    scans = np.concatenate([np.arange(len(stops)), again])  # the drawn column of each
    missing_first = [np.roll(np.arange(starts[n], stops[n]), 1) for n in again]
    order = np.tile(np.concatenate([np.arange(stops[-1]), *missing_first]), (len(forks), 1))
    scan = np.repeat(np.arange(len(scans)), (stops - starts)[scans])  # of each place in `order`
    if len(ranked := np.flatnonzero(draw.unordered[scans[scan]])):
        order[:, ranked] = ranked[_ranking(sums[:, :, ranked], total, scan[ranked], loss)]
    ordered = sums.reshape(len(sums), -1).take(order + forks[:, None] * stops[-1], axis=1)
    left = ordered.cumsum(axis=2) - scan * total  # Every earlier scan has added up to the total.
    right = total - left

    def score(side: np.ndarray) -> np.ndarray:
        gradients = side[: loss.margins]
        squares = np.einsum("i...,i...->...", gradients, gradients)
        return squares / (np.abs(side[loss.curvature]) + (options.l2 + _TINY))

    gains = score(left) + score(right)
    gains[np.minimum(left[-1], right[-1]) < options.min_leaf] = -np.inf
    best = gains.argmax(axis=1)
    sides = np.stack([left[:, forks, best].T, right[:, forks, best].T], axis=1)
    # A category or a missing value that no row of the fork has goes with the majority.
    chosen, goes = scans[scan[best]], np.zeros((len(forks), stops[-1]), dtype=bool)
    fork, place = np.nonzero((scan == scan[best, None]) & (np.arange(len(scan)) > best[:, None]))
    goes[fork, order[fork, place]] = True
    loose = np.repeat(draw.unordered, stops - starts)
    loose[stops - 1] = True
    goes = np.where(loose & (sums[-1] == 0), sides[:, 1:, -1] > sides[:, :1, -1], goes)
    by_bin = goes.take(draw.cells[chosen] + forks[:, None] * stops[-1])
    return Splits(gains[forks, best] - score(total)[:, 0], draw.columns[chosen], by_bin, sides)


def _ranking(sums: np.ndarray, total: np.ndarray, scan: np.ndarray, loss: Loss) -> np.ndarray:
    """The order (forks, cells) of categories within their scans.

    With many classes, it goes by the class on which the fork's categories differ most.
    """
    mean = total / (total[-1] + _TINY)
    curvature = sums[loss.curvature] + _CATEGORY_ROWS * mean[loss.curvature] + _TINY
    steps = (sums[: loss.margins] + _CATEGORY_ROWS * mean[: loss.margins]) / curvature
    margin = (np.square(steps - steps.mean(axis=2, keepdims=True)) * sums[-1]).sum(axis=2)
    key = steps[margin.argmax(axis=0), np.arange(sums.shape[1])]
    return np.lexsort((key, np.broadcast_to(scan, key.shape)))
