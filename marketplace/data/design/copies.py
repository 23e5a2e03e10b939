"""Rows that belong together though no column says so: copies, wholly or in their steady columns.

Each row's *partner* is the row that shares its rarest cells, as in Fellegi and Sunter's record
linkage. Ordinary columns go together too, so likeness alone is not enough. Rows are only taken as
groups if they are plainly alike, or if a model scores better for having seen their partners.
"""

import hashlib
import math
from operator import itemgetter

import numpy as np
import pandas as pd

from marketplace.check.copies import surprise
from marketplace.check.leaks import ranks
from marketplace.data.dataset import Dataset
from marketplace.data.design.likeness import (
    are_categories,
    codes_of,
    label_ranks,
    shares,
    steadiness,
    unexplained,
)
from marketplace.data.table import TableData
from marketplace.seeds import generator
from marketplace.split import numbered

_MOST_ROWS, _MOST_COLUMNS = 50_000, 40  # among which partners are sought
_FEWEST_ROWS = 30
_MARGIN = 10  # bits, by which a copied row must be rarer than one chance match among all pairs
_PROBES, _MOST_PAIRS = 400, 1_000_000  # rows whose partners are found, and pairs that are compared
_FAR = 30  # A row this far down the list of partners shows how much likeness is ordinary.
_STEADY, _ALWAYS = 0.3, 0.97  # the `steadiness` from which a column may divide groups, and must
_STEADIEST = 0.75  # Unless one column reaches this, the partners are merely similar.
_FIRST_GUESS = 0.7  # of each column's steadiness
_LARGEST = 24  # rows; a group with no more is divided only by columns that are the steadiest
# Partners are alike if they agree by so many bits more than ordinary rows do, or plainly so.
_ALIKE, _PLAINLY = 1.0, 10.0
# The standard errors by which the labels of partners must agree: if they are alike, and otherwise.
_AGREEING, _AGREEING_ALONE = 2.5, 4.5
# How many times a forest's error must grow without the partners: if their labels agree, or not.
_LEAK, _LEAK_ALONE = 1.1, 1.4
_TREES, _FOREST_ROWS = 60, 2_000


def copied_rows(data: Dataset, names: list[str]) -> np.ndarray:
    """Numbers from 0 (rows,), shared by equal rows that are too rare to be so by chance."""
    if not isinstance(data, TableData):
        return _copied_items(data)
    frame = pd.DataFrame({name: codes_of(data.column(name)) for name in names}, range(data.rows))
    copies = frame.groupby(names, sort=False).ngroup().to_numpy() if names else np.arange(data.rows)
    if len(first := np.unique(copies, return_index=True)[1]) == data.rows:
        return copies
    cells = ((data.column(name)[first], name in data.free_text) for name in names)
    return _if_rare(copies, sum(surprise(own, text) for own, text in cells))


def _copied_items(data: Dataset) -> np.ndarray:
    """Of an array, or of images."""
    digests = np.array([hashlib.blake2b(own, digest_size=16).hexdigest() for own in data.items()])
    _, first, copies = np.unique(digests, return_index=True, return_inverse=True)
    if len(first) == data.rows or data.kind == "images":
        return copies
    return _if_rare(copies, sum(map(surprise, data.numbers(first, []).T[:200])))


def _if_rare(copies: np.ndarray, bits: np.ndarray | int) -> np.ndarray:
    """A row that fills a tenth of the file is not rare. If all are doubled, all are copies."""
    sizes, rows = np.bincount(copies), np.arange(len(copies))
    rare = (bits >= 2 * math.log2(len(sizes)) + _MARGIN) & (sizes <= max(len(rows) / 10, 5))
    if len(sizes) >= _FEWEST_ROWS and np.gcd.reduce(sizes) > 1:
        return copies
    return numbered(np.where(rare[copies], copies, -1 - rows))


def steady_rows(
    data: TableData, names: list[str], rows: np.ndarray
) -> tuple[np.ndarray, list[str]] | None:
    """The groups of these rows, and the columns that make them, if there is evidence of any."""
    y, seen = label_ranks(data), np.sort(rows)[:_MOST_ROWS]
    if y is None or len(seen) < _FEWEST_ROWS or not np.ptp(y[seen]):
        return None
    codes = _comparable(data, names, seen)
    if not codes:
        return None
    choices, bits = _partners(np.array(list(codes.values())))
    x = np.column_stack(
        [
            shares(data.column(name)[seen])
            for name in [*codes, *(n for n in names if n not in codes)][: 2 * _MOST_COLUMNS]
        ]
    )
    errors, pairs = max(((_agreement(x, y[seen], own), own) for own in choices), key=itemgetter(0))
    alike = bits >= _ALIKE
    agree = errors >= (_AGREEING if alike else _AGREEING_ALONE) or bits >= _PLAINLY
    if not (alike or agree):
        return None
    groups, used = _divided(data, names, rows, np.argsort(rows)[pairs])
    own = groups[np.argsort(rows)][: len(seen)]
    if not used or are_categories([data.column(name)[rows] for name in names], groups):
        return None
    plain = bits >= _PLAINLY and groups.max() >= _LARGEST
    if plain or _leak(x, y[seen], own) >= (_LEAK if agree else _LEAK_ALONE):
        return groups, used
    return None


def _comparable(data: TableData, names: list[str], rows: np.ndarray) -> dict[str, np.ndarray]:
    """The codes of the columns in which some rows agree, unless one merely repeats another."""
    found: dict[str, np.ndarray] = {}
    kept: list[np.ndarray] = []
    for name in names:
        sizes = np.bincount(codes := codes_of(values := data.column(name)[rows]) + 1)
        if (sizes[codes] > 1).mean() < 0.2 or sizes.max() > 0.98 * len(rows):
            continue
        own = shares(values)
        own /= np.linalg.norm(own)
        if all(abs(own @ other) < 0.98 for other in kept):
            found[name] = codes
            kept.append(own)
        if len(found) == _MOST_COLUMNS:
            break
    return found


def _partners(codes: np.ndarray) -> tuple[list[np.ndarray], float]:
    """Two lists (m, 2) of rows with their partners, and the bits by which those agree unusually.

    `codes` is (columns, n). A column is judged by the partners that the other columns choose.
    That may settle on columns that only follow from each other, as a year and a length of service
    do. So the second list does without the two that weigh most.
    """
    rng, count = generator("partners"), codes.shape[1]
    probes = rng.permutation(count)[: np.clip(_MOST_PAIRS // count, _PROBES // 4, _PROBES)]
    equal, far = codes[:, probes, None] == codes[:, None], min(_FAR, count // 4)
    common = np.array([(np.bincount(own)[own[probes]] - 1).clip(1) / count for own in codes])
    chance, ties = common.mean(axis=1), rng.random(equal.shape[1:], np.float32) * 1e-3
    ties[np.arange(len(probes)), probes] = -np.inf

    def likeness(steady: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        odds = np.log1p((steady / (1 - steady))[:, None] / common).astype(np.float32)[..., None]
        return odds, sum((own * same for own, same in zip(odds, equal, strict=True)), ties)

    def nearest(scores: np.ndarray, most: int) -> np.ndarray:
        best = np.argpartition(-scores, most)[:, :most]
        return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)

    odds, scores = likeness(np.full(len(codes), _FIRST_GUESS))
    for _ in range(2):
        others = (nearest(scores - own * same, far) for own, same in zip(odds, equal, strict=True))
        agreed = np.array([np.take_along_axis(*own, 1) for own in zip(equal, others, strict=True)])
        near, usual = agreed[..., 0].mean(axis=1), agreed[..., far // 2 :].mean(axis=(1, 2))
        odds, scores = likeness(((near - chance) / (1 - chance)).clip(0.05, _ALWAYS))
    p, q = near.clip(0.01, 0.99), usual.clip(0.01, 0.99)
    bits = (p * np.log2(p / q) + (1 - p) * np.log2((1 - p) / (1 - q)))[p > q].sum()
    heaviest = np.argsort(-odds.mean(axis=(1, 2)))[:2]
    second = likeness(np.where(np.isin(range(len(codes)), heaviest), 0, _FIRST_GUESS))[1]
    lists = ([np.repeat(probes, 2), nearest(own, 2).ravel()] for own in (scores, second))
    return [np.unique(np.sort(own, axis=0).T, axis=0) for own in lists], float(bits)


def _agreement(x: np.ndarray, y: np.ndarray, pairs: np.ndarray) -> float:
    """In standard errors, how far the partners agree in what is `unexplained`."""
    products = unexplained(x, y)[pairs].prod(1)
    return float(products.sum() / (np.linalg.norm(products) or 1))


def _divided(
    data: TableData, names: list[str], rows: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """The rows, divided by the steadiest columns first, and only as far as need be.

    Two people in one group cost little, but one person in two groups is a leak.
    """
    candidates = []
    for name in names:
        candidates.append((name, codes := codes_of(values := data.column(name)[rows]) + 1))
        if values.dtype.kind == "f" and codes.max() > 8:  # An age rises, but stays in its third.
            candidates.append((name, (3 * ranks(values) / len(rows)).astype(int)))
    scored = [(steadiness(codes, pairs), name, codes) for name, codes in candidates]
    groups, used = np.zeros(len(rows), np.int64), []
    scored.sort(key=lambda own: -own[0])
    largest = np.clip(len(rows) // 6, _LARGEST // 3, _LARGEST)
    for steady, name, codes in scored:
        if steady >= _STEADY and scored[0][0] >= _STEADIEST:
            large = np.bincount(groups)[groups] > (
                0 if steady >= _ALWAYS * scored[0][0] else largest
            )
            finer = numbered(groups * (len(rows) + 2) + large * (codes + 1))
            if finer.max() > groups.max() and name not in used:
                used.append(name)
            groups = finer
    vast = np.bincount(groups)[groups] > len(rows) / 3  # That is no person.
    return numbered(np.where(vast, -1 - np.arange(len(rows)), groups)), used


def _leak(x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> float:
    """A forest's error on groups that it lacks, over its error on single rows that it lacks."""
    from sklearn.tree import ExtraTreeRegressor  # Most tables never come this far.

    rng = generator("leak")
    rows = np.argsort(rng.permutation(groups.max() + 1)[groups], kind="stable")[:_FOREST_ROWS]
    x, y = np.ascontiguousarray(x[rows], np.float32), y[rows] - y[rows].mean()

    def error(units: np.ndarray) -> float:
        totals, counts = np.zeros((2, len(y)))
        for seed, drawn in enumerate(rng.random((_TREES, units.max() + 1))[:, units] < 0.8):
            tree = ExtraTreeRegressor(max_features=0.7, min_samples_leaf=2, random_state=seed)
            if drawn.any():
                tree.fit(x, y, 1.0 * drawn, check_input=False)
                totals += tree.predict(x, check_input=False) * ~drawn
                counts += ~drawn
        return float(((totals / counts.clip(1) - y) ** 2).sum())

    return error(groups[rows]) / (error(np.arange(len(y))) or 1e-9)
