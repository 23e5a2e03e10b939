"""Partition rows into groups of similar rows, none smaller than a given size."""

import numpy as np

from marketplace.ot.measure import Measure
from marketplace.seeds import generator

_SKETCH = 64  # dimensions in which similarity is judged
POOLED = -1  # the class of rows whose own classes are too small


def merge_small_classes(x: np.ndarray, classes: np.ndarray, size: int) -> np.ndarray:
    """Relabel so that every class has `size` rows.

    Small classes are pooled. A pool that is still too small joins the nearest class. Leaving
    such rows out would expose them, as the difference between all rows and the grouped ones.
    """
    names, index, counts = np.unique(classes, return_inverse=True, return_counts=True)
    small = counts[index] < size
    merged = np.where(small, POOLED, classes)
    large = names[counts >= size]
    if 0 < small.sum() < size and len(large):
        gaps = [np.linalg.norm(x[classes == c].mean(axis=0) - x[small].mean(axis=0)) for c in large]
        merged[small] = large[np.argmin(gaps)]
    return merged


def partition(x: np.ndarray, classes: np.ndarray, size: int) -> np.ndarray:
    """A group number for each row of x (n, d). Every class must have `size` rows or more.

    Each class is cut along its main axis, again and again, until parts hold fewer than 2 * size
    rows. Neighbouring numbers are neighbouring groups.
    """
    if x.shape[1] > _SKETCH:
        x = x @ generator("sketch").standard_normal((x.shape[1], _SKETCH), dtype=np.float32)
    groups = np.empty(len(x), dtype=np.int64)
    pending = [np.flatnonzero(classes == name) for name in np.unique(classes)[::-1]]
    if min(map(len, pending)) < size:
        raise ValueError(f"a class has fewer than {size} rows")
    count = 0
    while pending:
        rows = pending.pop()
        if len(rows) < 2 * size:
            groups[rows] = count
            count += 1
        else:
            pending.extend(rows[part] for part in _bisect(x[rows], size))
    return groups


def main_axis(centred: np.ndarray) -> np.ndarray:
    """Roughly, the direction (d,) in which the centred rows (n, d) vary most."""
    axis = centred[np.einsum("ij,ij->i", centred, centred).argmax()].astype(np.float64)
    for _ in range(4):
        axis = centred.T @ (centred @ axis)
        axis /= np.linalg.norm(axis) or 1.0
    return axis


def _bisect(x: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut where the two sides differ most, among cuts that waste no room for groups."""
    centred = x - x.mean(axis=0)
    position = centred @ main_axis(centred)
    order = np.argsort(position, kind="stable")
    cuts = np.arange(size, len(x) - size + 1)
    cuts = cuts[cuts % size <= len(x) % size]
    spread = np.cumsum(position[order])[cuts - 1] ** 2 / (cuts * (len(x) - cuts))
    cut = cuts[spread.argmax()]
    return order[cut:], order[:cut]


def group_means(x: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the size of each group, for groups numbered from 0 without gaps."""
    counts = np.bincount(groups)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(counts)[:-1])
    return np.stack([x[rows].mean(axis=0, dtype=np.float64) for rows in members]), counts


def coarsen(measure: Measure, points: int) -> Measure:
    """Merge similar points into their centres of mass, until under 2 * `points` are left.

    Points of different classes stay apart, so each small class can leave one point more.
    """
    size = len(measure.mass) // points
    if size < 2:
        return measure
    classes = np.zeros(len(measure.mass)) if measure.classes is None else measure.classes
    groups = np.full(len(classes), -1)
    for name in np.unique(classes):
        own = np.flatnonzero(classes == name)
        parts = partition(measure.points[own], classes[own], min(size, len(own)))
        groups[own] = groups.max() + 1 + parts
    return merged(measure, groups)


def merged(measure: Measure, groups: np.ndarray) -> Measure:
    """Each group's centre of mass, with the class of its first point."""
    moments, counts = group_means(measure.points * measure.mass[:, None], groups)
    mass = np.bincount(groups, measure.mass)
    first = np.unique(groups, return_index=True)[1]
    classes = None if measure.classes is None else measure.classes[first]
    return Measure(moments * (counts / mass)[:, None], mass, classes)
