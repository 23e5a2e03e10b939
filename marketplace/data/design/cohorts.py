"""People in a panel without ids. Their ages rise with the years, so the difference is steady.

Rows with the same difference form a *cohort*. If the same people return, a cohort's rows of
different years are more alike than their ages and years explain.
"""

import re
from itertools import product
from operator import itemgetter

import numpy as np

from marketplace.data.design.likeness import label_ranks, shares
from marketplace.data.table import TableData
from marketplace.split import numbered

_YEAR = re.compile(r"(?i)(^|[\W_])(year|yr|wave)$")
_MOST_ROWS, _MOST_COLUMNS = 50_000, 40
_FEWEST_COHORTS, _LONGEST_LIFE = 8, 120
_ALIKE = 5.0  # standard errors


def cohort_rows(data: TableData, rows: np.ndarray) -> tuple[np.ndarray, list[str]] | None:
    """The cohorts of these rows, and the columns of the age and the year, if people return."""
    names = [name for name in data.columns if name not in data.free_text][:_MOST_COLUMNS]
    columns = {name: data.column(name)[rows] for name in names}
    whole = {name: own for name, own in columns.items() if _counts_years(own)}
    years = [n for n, own in whole.items() if _YEAR.search(n) or 1900 <= np.nanmin(own) <= 2100]
    if not years or (y := label_ranks(data)) is None:
        return None
    seen = slice(_MOST_ROWS)
    ranked = {name: shares(columns[name][seen]) for name in names}
    label, found = shares(1.0 * y[rows][seen]), []
    for age, year in product([name for name in whole if name not in years], years):
        cohorts = numbered(whole[age] - whole[year])
        sizes = np.bincount(cohorts)
        if len(sizes) < _FEWEST_COHORTS or sizes.max() > len(rows) / 3:
            continue
        others = [own for name, own in ranked.items() if name not in (age, year)]
        x = np.column_stack([*others, label])
        ages, times = whole[age][seen], numbered(whole[year][seen])
        if (alike := _likeness(x, ages, times, cohorts[seen])) >= _ALIKE:
            # No person keeps the sum, so its likeness shows what an uneven effect of age adds.
            placebo = _likeness(x, ages, times, numbered(ages + whole[year][seen]))
            found.append((alike - 2 * max(placebo, 0), cohorts, [age, year]))
    alike, cohorts, used = max(found, key=itemgetter(0), default=(0, rows, []))
    return (cohorts, used) if alike >= _ALIKE else None


def _counts_years(values: np.ndarray) -> bool:
    if values.dtype.kind != "f" or len(known := values[~np.isnan(values)]) < 0.9 * len(values):
        return False
    return bool((known == known.round()).all() and 0 < np.ptp(known) <= _LONGEST_LIFE)


def _likeness(x: np.ndarray, age: np.ndarray, years: np.ndarray, cohorts: np.ndarray) -> float:
    """In standard errors, how far x (n, columns) agrees within cohorts and across years.

    What is smooth in the age and the cohort is taken out first, and so is each year's level.
    """
    smooth = [np.vander(shares(own), 5) for own in (age, 1.0 * cohorts)]
    basis = np.hstack([*smooth, np.eye(years.max() + 1)[years]])
    left = x - basis @ np.linalg.lstsq(basis, x, rcond=1e-8)[0]
    axes, sizes, _ = np.linalg.svd(left, full_matrices=False)
    left = axes[:, sizes > 1e-6]  # Columns that go together then count once.

    def over_pairs(values: np.ndarray) -> float:
        """The sum of the products of all pairs of rows in one cohort and two years."""
        cells = cohorts, cohorts * (years.max() + 1) + years
        within = [sum((np.bincount(own, v) ** 2).sum() for v in values.T) for own in cells]
        return float(within[0] - within[1]) / 2

    lengths = (left**2).sum(axis=1, keepdims=True)
    variance = over_pairs(lengths) / max(left.shape[1], 1)
    return over_pairs(left) / variance**0.5 if variance > 1e-12 else 0.0
