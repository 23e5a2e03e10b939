"""A party's rows, or the means of their groups, as a measure whose points carry their labels."""

import math
from dataclasses import dataclass

import numpy as np

from marketplace.ot.groups import group_means, merge_small_classes, partition
from marketplace.ot.measure import UNNAMED, Measure, class_statistics


@dataclass(frozen=True)
class Grouping:
    """For each row, its group and its class after small classes were merged."""

    groups: np.ndarray
    classes: np.ndarray

    def at_least(self, size: int) -> "Grouping":
        """Join neighbouring groups up to `size` rows. Joining reveals nothing new."""
        counts = np.bincount(self.groups)
        if counts.min() >= size:
            return self
        joined, number, rows = np.empty(len(counts), dtype=np.int64), 0, 0
        for group, count in enumerate(counts):
            joined[group], rows = number, rows + count
            if rows >= size:
                number, rows = number + 1, 0
        return Grouping(np.minimum(joined, max(number - 1, 0))[self.groups], self.classes)


def _with_target(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The standardised target weighs as much as all the features together."""
    return np.column_stack([x, math.sqrt(x.shape[1]) * y])


def in_own_units(
    x: np.ndarray, y: np.ndarray | None, by_column: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Undo the common scaling. Groups are kept, and should not depend on who else took part."""
    if by_column:
        x = (x - x.mean(axis=0)) / np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    if y is not None and y.dtype.kind == "f" and np.ptp(y) > 0:
        y = y / y.std() * np.sqrt(x.var(axis=0).mean())
    return x, y


def group(x: np.ndarray, y: np.ndarray | None, size: int) -> Grouping:
    """y holds class numbers, or float targets, or is None."""
    classes = np.zeros(len(x), dtype=np.int64)
    if y is not None and y.dtype.kind == "f":
        x = _with_target(x, y)
    elif y is not None:
        classes = merge_small_classes(x, y + 1, size)
    return Grouping(partition(x, classes, size), classes)


def summarise(x: np.ndarray, y: np.ndarray | None, grouping: Grouping | None = None) -> Measure:
    """One point for each row, or with a grouping one for each group, weighted by its size."""
    if y is not None and y.dtype.kind == "f":
        x, y = _with_target(x, y), None
    if grouping is None:
        points = x if y is None else np.hstack([x, class_statistics(x, y)])
        return Measure(points, np.ones(len(x)), y)
    means, counts = group_means(x, grouping.groups)
    if y is not None:
        first_rows = np.unique(grouping.groups, return_index=True)[1]
        means = np.hstack([means, class_statistics(x, grouping.classes, first_rows)])
        y = _group_classes(y, grouping.groups)
    return Measure(means, counts.astype(np.float64), y)


def _group_classes(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The class of most of each group's rows. One with fewer rows than any group is not named."""
    sizes = np.bincount(groups)
    (group, name), counts = np.unique([groups, y], axis=1, return_counts=True)
    named = (2 * counts > sizes[group]) & (np.bincount(y + 1)[name + 1] >= sizes.min())
    classes = np.full(len(sizes), UNNAMED)
    classes[group[named]] = name[named]
    return classes


def without_rarities(x: np.ndarray, groups: np.ndarray, fewest: int) -> np.ndarray:
    """x (n, d), less the values by which under `fewest` rows of a group depart from the usual one.

    A mean would show such a value, as it would a rare word or the one dose among zeros.
    """
    if fewest <= 1:
        return x
    departs = x != (usual := np.quantile(x, 0.5, axis=0, method="lower"))
    counts = np.zeros((groups.max() + 1, x.shape[1]), np.int32)
    np.add.at(counts, groups, departs)
    return np.where(counts[groups] < fewest, usual, x)
