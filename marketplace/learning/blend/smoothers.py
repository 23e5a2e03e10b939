"""Models that are set up once on the buyer's rows, and then fit any targets in milliseconds.

Each also predicts every row without the targets that the `Split` withholds from it, at no further
cost: a ridge regression by a formula, and a forest from the trees whose samples left the row out.
"""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from marketplace.learning.blend.features import Columns, Features, Leaves, Units
from marketplace.split import Split

# More of either would gain little, and a verdict fits them some twenty times.
_UNITS, _TREES = 600, 64
_BIAS_STD = 0.7  # A unit's input has a deviation of 1, so most units bend among the rows.
_PENALTIES = np.geomspace(1e-3, 1e3, 13)  # in multiples of a row's mean squared length
_ROUNDING = 1e-10  # An eigenvalue below this share of the greatest counts as zero.
# A whole number often lies midway between two others. Rounding must not choose its side of a fork.
_NUDGE = 1e-5
_LEAVES = 500  # about the most in one tree, which bounds the file's size
_LEAF_MEANS = 50_000  # leaves times outputs, which bounds it and a fit's memory with many classes
_COLUMNS_AT_A_FORK = 32  # the most that a regression tree tries, unless their number's root is more


@dataclass(frozen=True)
class Smoothed:
    """A smoother's fit, which predicts features(z) @ readout + intercept."""

    readout: np.ndarray  # (features, outputs)
    intercept: np.ndarray  # (outputs,)
    held_out: np.ndarray  # (n, outputs)


@dataclass(frozen=True)
class Rows:
    """What a smoother knows of the rows beside their features."""

    split: Split
    weights: np.ndarray  # (n,), with a mean of 1
    least: int = 1  # in a leaf, so that it can hold a few of a rare event


class Smoother(Protocol):
    @property
    def features(self) -> Features: ...

    def fit(self, targets: np.ndarray) -> Smoothed: ...


class Ridge:
    """Weighted ridge regression, with the penalty that has the least error on rows left out.

    With the centred and weighted features U diag(s) V', the penalty a keeps the share
    s^2 / (s^2 + a) of each component. The mean is one more, which is kept whole.
    """

    def __init__(self, features: Columns | Units, z: np.ndarray, rows: Rows) -> None:
        self.features, values = features, features(z).astype(np.float64)
        self._shares, self._roots = rows.weights / len(z), np.sqrt(rows.weights)[:, None]
        self._mean = self._shares @ values
        self._u, self._s, self._v = _decompose((values - self._mean) * self._roots)
        squares = self._s**2
        self._kept = squares / (squares + _PENALTIES[:, None] * squares.sum() / len(z))
        basis = np.hstack([self._roots / math.sqrt(len(z)), self._u])
        self._left_out = rows.split.leave_out(basis, np.insert(self._kept, 0, 1, axis=1))

    def fit(self, targets: np.ndarray) -> Smoothed:
        centred = (targets - (level := self._shares @ targets)) * self._roots
        parts = self._kept[:, :, None] * (self._u.T @ centred)  # (penalties, rank, outputs)
        fitted = np.tensordot(parts, self._u, (1, 1)).transpose(0, 2, 1)
        missed = self._left_out(centred - fitted)
        best = (missed**2).sum(axis=(1, 2)).argmin()
        readout = self._v @ (parts[best] / self._s[:, None])
        return Smoothed(readout, level - self._mean @ readout, targets - missed[best] / self._roots)


def _decompose(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, s and V of a thin SVD, from the smaller Gram matrix, which is several times faster."""
    if len(values) < values.shape[1]:
        return _decompose(values.T)[::-1]
    squares, v = np.linalg.eigh(values.T @ values)
    real = squares > _ROUNDING * squares.max()
    s = np.sqrt(squares[real])
    return values @ v[:, real] / s, s, v[:, real]


class Forest:
    """A forest that was grown on the labels. A fit keeps its leaves, and gives them new means.

    `drawn` (n, trees) says how much each row counts in each of scikit-learn's `trees`' samples.
    Those were grown on the `used` columns of z.
    """

    def __init__(
        self, trees: list[Any], drawn: np.ndarray, z: np.ndarray, used: np.ndarray
    ) -> None:
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = []
        for root, tree in zip(roots, trees, strict=True):
            own = np.column_stack([tree.children_left, tree.children_right])
            children.append(root + np.where(own < 0, np.arange(len(own))[:, None], own))
        self.features = forest = Leaves(
            roots,
            used[np.concatenate([tree.feature for tree in trees]).clip(0)].astype(np.int32),
            np.concatenate([tree.threshold for tree in trees]) + _NUDGE,
            np.concatenate(children, dtype=np.int32),
        )
        leaves = forest.reached(z)
        in_leaf = np.bincount(leaves.ravel(), drawn.ravel())[leaves]
        self._means = forest.matrix(leaves, drawn / np.where(in_leaf > 0, in_leaf, 1)).T
        unseen = drawn == 0
        self._unseen = forest.matrix(leaves, unseen / unseen.sum(axis=1, keepdims=True).clip(1))

    def fit(self, targets: np.ndarray) -> Smoothed:
        readout = self._means @ targets
        return Smoothed(readout, np.zeros(targets.shape[1]), self._unseen @ readout)


def smoothers(
    z: np.ndarray, plain: int, used: np.ndarray, targets: np.ndarray, rows: Rows, seed: int
) -> dict[str, Smoother]:
    """By name, for scaled rows z (n, columns), whose columns from `plain` on are words.

    Of the others they read only the `used` ones, and their random draws follow that order. They err
    in different ways, so a blend gains.
    """
    rng, width = np.random.default_rng(seed), z.shape[1]
    every = np.append(used, np.arange(plain, width))
    z = z * np.isin(np.arange(width), every)
    found = _plain(z[:, :plain], used, targets, rows, rng) if len(used) else {}
    if plain < width:
        found["linear with words"] = Ridge(Columns(np.array([0, width])), z, rows)
        found["forest with words"] = _grow(z, every, targets, rows, rng, extra=False)
    return found


def _plain(
    z: np.ndarray, used: np.ndarray, targets: np.ndarray, rows: Rows, rng: np.random.Generator
) -> dict[str, Smoother]:
    own = z[:, used]
    with np.errstate(invalid="ignore"):
        centred = targets - rows.weights @ targets / len(z)
        relevance = np.abs(own.T * rows.weights @ centred).max(axis=1) / own.std(axis=0)
    emphasis = np.nan_to_num(relevance, posinf=0) ** 0.5

    def ridge(units: Units) -> Ridge:
        weights = np.zeros((z.shape[1], _UNITS), np.float32)
        weights[used] = units.weights
        return Ridge(Units(weights, units.biases), z, rows)

    return {
        "linear": Ridge(Columns(np.array([0, z.shape[1]])), z, rows),
        "kernel": ridge(_units(own, np.ones(len(used)), rng)),
        "weighted kernel": ridge(_units(own, emphasis, rng)),
        "forest": _grow(z, used, targets, rows, rng, extra=False),
        "extra trees": _grow(z, used, targets, rows, rng, extra=True),
        "additive": ridge(_hinges(own, rng)),
    }


def _units(z: np.ndarray, emphasis: np.ndarray, rng: np.random.Generator) -> Units:
    """Random units, in which each column counts by its `emphasis` (columns,)."""
    length = math.sqrt(((z * emphasis) ** 2).sum(axis=1).mean()) or 1
    weights = rng.standard_normal((z.shape[1], _UNITS)) * emphasis[:, None] / length
    return Units(weights.astype("f4"), rng.normal(0, _BIAS_STD, _UNITS).astype("f4"))


def _hinges(z: np.ndarray, rng: np.random.Generator) -> Units:
    """Units that read one column or two, and bend at a row. Their sum is an additive model.

    It stands in for boosted trees, and leaving a row out is exact, since no label shapes it.
    """
    ranges = np.ptp(z, axis=0)
    varied = np.flatnonzero(ranges) if ranges.any() else np.arange(len(ranges))
    weights, units = np.zeros((z.shape[1], _UNITS)), np.arange(_UNITS)
    for reading in (units, units[: _UNITS // 3]):
        weights[rng.choice(varied, len(reading)), reading] += rng.standard_normal(len(reading))
    weights /= np.linalg.norm(weights, axis=0)
    knots = (z[rng.integers(len(z), size=_UNITS)] * weights.T).sum(axis=1)
    return Units(weights.astype("f4"), -knots.astype("f4"))


def _grow(
    z: np.ndarray,
    used: np.ndarray,
    targets: np.ndarray,
    rows: Rows,
    rng: np.random.Generator,
    extra: bool,
) -> Forest:
    """A random forest, or extremely randomised trees, which need more columns and less pruning.

    On targets of 0 and 1, squared error is Gini's impurity. The trees are grown one by one, since
    on a few hundred rows scikit-learn's forests spend most of their time on checks.
    """
    from sklearn import config_context  # A seller that does not play never needs it.
    from sklearn.tree import DecisionTreeRegressor

    tried, least = math.isqrt(len(used)), 2
    if targets.shape[1] == 1:
        tried = max(tried, min(len(used) // (1 if extra else 2), _COLUMNS_AT_A_FORK))
        least = 1 if extra else 2
    leaves = min(_LEAVES, _LEAF_MEANS // targets.shape[1])
    grower = DecisionTreeRegressor(
        splitter="random" if extra else "best",
        max_features=tried,
        min_samples_leaf=max(least, rows.least, len(z) // leaves // 2),
        random_state=np.random.RandomState(rng.integers(2**31)),
    )
    drawn, own = rows.split.bags(_TREES, rng) * rows.weights, np.asfortranarray(z[:, used])
    with config_context(skip_parameter_validation=True):
        trees = [grower.fit(own, targets, counts, check_input=False).tree_ for counts in drawn]
    return Forest(trees, drawn.T, z, used)
