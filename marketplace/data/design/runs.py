"""People whose rows stand together, as in an export that was sorted by an id and then lost it.

A *run* ends where a steady column changes, or where one that counts up, such as a visit's number,
starts again. Independent rows that were sorted by their columns have such runs too. So runs only
count if their labels differ by more than those columns explain.
"""

from collections.abc import Iterator

import numpy as np

from marketplace.data.design.likeness import (
    are_categories,
    chance_of_levels,
    codes_of,
    label_ranks,
    shares,
    steadiness,
    unexplained,
)
from marketplace.data.table import TableData

_MOST_COLUMNS = 80
_FEWEST_RUNS, _LONGEST = 8, 50  # and the most rows that they may have on average
_STEADY, _NEARLY_AS = 0.4, 0.9  # the `steadiness` of neighbours, and a share of the greatest
_ONE_WAY = 0.65  # the share of its steps in which a counter goes the same way
# Across the end of a run, labels that are correlated by more than this were sorted, or drift.
_CARRIED_OVER = 0.6
_CHANCE = 1e-3

Ending = tuple[list[str], np.ndarray]  # some columns, and after which rows (n - 1,) they end a run


def adjacent_rows(
    data: TableData, names: list[str], rows: np.ndarray
) -> tuple[np.ndarray, list[str]] | None:
    """The runs of these rows, and the columns that end them, if they are people."""
    if (labels := label_ranks(data)) is None or len(rows) < 2 * _FEWEST_RUNS:
        return None
    ordered, neighbours = np.sort(rows), np.arange(len(rows) - 1)[:, None] + [0, 1]
    columns = {name: data.column(name)[ordered] for name in names[:_MOST_COLUMNS]}
    codes = {name: codes_of(values) + 1 for name, values in columns.items()}
    steady = {n: own for n in codes if (own := steadiness(codes[n], neighbours)) >= _STEADY}
    y, keys = labels[ordered], [columns[name] for name in steady]
    if data.times is None:
        endings = [*_changes(codes, steady), *_restarts(columns)]
    else:  # Rows in the order of time run by the day, which the split by dates already knows.
        endings = list(_restarts({data.time_columns[0]: data.times[ordered]}))
        columns[data.time_columns[0]] = data.times[ordered]
    found = []
    for used, ends in endings:
        runs = np.append(0, ends.cumsum())
        if _could_be_people(runs) and not are_categories(list(columns.values()), runs):
            left = unexplained(np.column_stack(list(map(shares, [*keys, columns[used[0]]]))), y)
            apart = (np.diff(left)[ends] ** 2).mean() > 2 * (1 - _CARRIED_OVER) * left.var()
            if apart and chance_of_levels(left, runs) < _CHANCE / len(endings):
                found.append((runs[ordered.searchsorted(rows)], used))
    # Two people in one run cost little, but one person in two runs is a leak.
    return min(found, key=lambda own: own[0].max(), default=None)


def _changes(codes: dict[str, np.ndarray], steady: dict[str, float]) -> Iterator[Ending]:
    changes = {name: np.diff(codes[name]) != 0 for name in steady}
    # A site changes too seldom to tell how steady a person's column would be.
    best = max((own for n, own in steady.items() if changes[n].sum() >= _FEWEST_RUNS), default=1)
    if used := [name for name, own in steady.items() if own >= _NEARLY_AS * best]:
        yield used, np.any([changes[name] for name in used], axis=0)


def _restarts(columns: dict[str, np.ndarray]) -> Iterator[Ending]:
    for name, values in columns.items():
        if values.dtype.kind == "f":
            for steps in np.diff(values), -np.diff(values):
                if (steps > 0).mean() >= _ONE_WAY:
                    yield [name], steps < 0


def _could_be_people(runs: np.ndarray) -> bool:
    sizes = np.bincount(runs)
    small = 1.5 <= sizes.mean() <= _LONGEST and sizes.max() <= len(runs) / 3
    return bool(small and len(sizes) >= _FEWEST_RUNS)
