"""Enforces a seller's `min_bin`: it reports no sum over fewer rows than that."""

import numpy as np


def merge_small(sums: np.ndarray, ends: np.ndarray, least: int) -> np.ndarray:
    """Histograms in which every bin holds no rows, or at least `least`.

    `sums` (bins, channels) holds histograms end to end, with the count as the last channel, and
    `ends` (histograms,) says where each one stops. Neighbouring bins are joined from the left until
    they hold enough rows, and their total is reported in the bin of their middle row. A remainder
    joins the last run. A histogram with too few rows in all is reported as empty.
    """
    if least <= 1:
        return sums
    filled = np.flatnonzero(sums[:, -1])
    through = np.concatenate([[0], sums[filled, -1].astype(np.int64).cumsum()])
    stops = filled.searchsorted(ends)  # From here on, positions count the filled bins only.
    starts = np.concatenate([[0], stops[:-1]])
    # Where a run that starts at each position would stop, if histograms had no ends.
    reach = through.searchsorted(through + least)
    last = through.searchsorted(through[stops] - least, side="right") - 1  # where a run may start
    opens = np.zeros(len(through), dtype=bool)
    opens[starts] = True
    while len(starts):
        starts = reach[starts]
        fits = starts <= last
        starts, last = starts[fits], last[fits]
        opens[starts] = True
    opens[-1] = True
    bounds = np.flatnonzero(opens)
    merged = np.zeros_like(sums)
    if len(filled):
        totals = np.add.reduceat(sums[filled], bounds[:-1])
        middles = through.searchsorted((through[bounds[:-1]] + through[bounds[1:]] + 1) // 2) - 1
        merged[filled[middles]] = totals * (totals[:, -1:] >= least)
    return merged + 0.0  # A negative zero would tell the sign of a sum that is withheld.
