"""How alike some rows are, in their cells and their labels. Every search for groups asks that."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from marketplace.check.leaks import ranks
from marketplace.data.dataset import Dataset

_NEARLY = 1.25


def codes_of(values: np.ndarray) -> np.ndarray:
    """Equal numbers (n,) for equal cells, and -1 for a missing one."""
    return np.where(values == "", -1, pd.factorize(values)[0])


def label_ranks(data: Dataset) -> np.ndarray | None:
    if (labels := data.labels) is None:
        return None
    return ranks(labels.codes if labels.numbers is None else labels.numbers)


def shares(values: np.ndarray) -> np.ndarray:
    """Numbers from -1 to 1: by rank, or for categories by how common each is."""
    if values.dtype.kind != "f":
        codes = codes_of(values) + 1
        values = np.bincount(codes)[codes] + codes / len(codes)
    return 2 * ranks(values) / len(values) - 1


def steadiness(codes: np.ndarray, pairs: np.ndarray) -> float:
    """1 if all `pairs` (m, 2) of rows agree in these codes (n,), and 0 if only by chance."""
    chance = ((np.bincount(codes) / len(codes)) ** 2).sum()
    return float(((codes[pairs[:, 0]] == codes[pairs[:, 1]]).mean() - chance) / (1 - chance or 1))


def unexplained(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """What an additive model leaves of y, for columns x (n, columns) of `shares`."""
    basis = np.hstack([x, x**2 / 2])
    basis, y = basis - basis.mean(axis=0), y - y.mean()
    penalty = 0.03 * len(y) * np.eye(basis.shape[1])
    return y - basis @ np.linalg.solve(basis.T @ basis + penalty, basis.T @ y)


def are_categories(columns: list[np.ndarray], groups: np.ndarray) -> bool:
    """Whether the groups are only the values of some column of words or codes, such as a job.

    New rows will have those values too. `ids` has found that the column is no id.
    """
    count, coded = groups.max() + 1, []
    for values in columns:
        codes = codes_of(values) + 1
        cells = len(np.unique(groups * (len(groups) + 2) + codes))
        if cells <= _NEARLY * min(count, len(np.unique(codes))):
            whole = values.dtype.kind != "f" or (values == values.round()).all()
            coded.append(whole and (values.dtype.kind != "f" or np.ptp(values) < _NEARLY * count))
    return bool(coded) and all(coded)


def chance_of_levels(y: np.ndarray, groups: np.ndarray) -> float:
    """By an F-test, how likely chance is to make y differ so much between neighbouring groups."""
    sizes = np.bincount(groups)
    means = np.bincount(groups, y) / sizes
    within = ((y - means[groups]) ** 2).sum() / (len(y) - len(sizes))
    between = np.diff(means) ** 2 / (1 / sizes[:-1] + 1 / sizes[1:])
    # Steps that share a group have a correlation of a half, so each counts two thirds.
    ratio = between.mean() / within if within else np.inf
    return float(fdtrc(2 / 3 * len(between), len(y) - len(sizes), ratio))
