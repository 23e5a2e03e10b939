"""How much one column alone tells of the label."""

import numpy as np

_FEWEST_ROWS = 30
_MOST_BINS, _BIN_ROWS = 32, 5
_COPY = 0.98  # the share of the variance of a copy of the class that the class explains
_NUMERIC_COPY = 0.998  # the rank correlation of a copy of a quantity with that quantity


def telling(values: np.ndarray, y: np.ndarray) -> tuple[float, bool]:
    """The share of the label's variance that `values` (n,) explain, and whether they are its copy.

    `values` are numbers with NaN where missing, or the codes of categories as integers. `y` holds
    the codes of classes, or a quantity's ranks as floats. A column that merely sorts the classes
    well is no copy, since a copy hardly varies within a class.
    """
    if len(y) < _FEWEST_ROWS or not np.ptp(y):
        return 0.0, False
    known = ~np.isnan(values)
    distinct, cells = np.unique(values, return_inverse=True)
    most, numeric = min(len(y) // _BIN_ROWS, _MOST_BINS), values.dtype.kind == "f"
    if binned := numeric and len(distinct) > most:
        cells = np.where(known, ranks(values) * most // known.sum(), most).astype(np.int64)
    share = _explained(y, cells)
    copy = share >= _COPY and not binned
    if numeric and share > 0.5 and known.mean() > 0.5 and np.ptp(own := values[known]):
        if y.dtype.kind == "f":
            copy = bool(np.ptp(y[known])) and _correlation(own, y[known]) >= _NUMERIC_COPY
        elif binned:
            copy = share > 0.8 and _explained(own, y[known]) >= _COPY
    return round(share, 2), copy


def ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share their mean rank. Loading SciPy's would delay each worker's start."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[index]


def _correlation(values: np.ndarray, y: np.ndarray) -> float:
    return abs(float(np.corrcoef(ranks(values), ranks(y))[0, 1]))


def _explained(y: np.ndarray, cells: np.ndarray) -> float:
    """R squared of the cells' means, adjusted for their number. Classes count as 0/1 columns."""
    sizes = np.bincount(cells)
    if (free := len(y) - np.count_nonzero(sizes)) < len(y) / 2:
        return 0.0
    if y.dtype.kind == "f":
        y = y - y.mean()
        total, between = y @ y, (np.bincount(cells, y) ** 2 / sizes.clip(1)).sum()
        within = total - between
    else:
        pairs, counts = np.unique(cells * (y.max() + 1) + y, return_counts=True)
        total = len(y) - (np.bincount(y) ** 2).sum() / len(y)
        within = len(y) - (counts**2 / sizes[pairs // (y.max() + 1)]).sum()
    return float(np.clip(1 - within / free * (len(y) - 1) / total, 0, 1))
