"""The later part of a buyer's rows, and the columns that merely count time."""

import math

import numpy as np

from marketplace.check.leaks import ranks
from marketplace.data.table import TableData
from marketplace.design import Period

_FEWEST = 10  # rows on each side of the period's start
_LEAST_SHARE = 0.2  # of the rows, on each side
_STEPS = (
    16  # The period's ends are round numbers, about this many steps within the rows' quartiles.
)


def later_period(times: np.ndarray, whole_days: bool) -> Period | None:
    """About the later half. Its ends go to the sellers, so they are rounded and no row's date.

    With `whole_days`, no day is divided if there is a way round that.
    """
    known = np.sort(times[~np.isnan(times)])
    if len(starts := np.unique(known)[1:]) == 0:
        return None
    spread = np.subtract(*np.quantile(known, [0.75, 0.25])) or np.ptp(known)
    step = 2.0 ** math.floor(math.log2(spread / _STEPS))
    for own in [max(step, 1), step] if whole_days else [step]:
        rounded = np.unique(np.floor(starts / own)) * own
        later = len(known) - known.searchsorted(rounded)
        smaller = np.minimum(later, len(times) - later)
        if smaller.max() >= max(_FEWEST, _LEAST_SHARE * len(times)):
            end = (math.floor(known[-1] / own) + 1) * own
            return Period(start=rounded[smaller.argmax()], end=end, in_days=whole_days)
    return None


def trends(data: TableData, names: list[str]) -> list[str]:
    """Columns that only ever rise with time, or only fall, such as a year or a running number."""
    assert data.times is not None
    found = []
    for name in names:
        if (values := data.column(name)).dtype.kind != "f":
            continue
        known = ~np.isnan(values + data.times)
        times, values = data.times[known], values[known]
        if len(values) < 3 * _FEWEST or not np.ptp(times) or len(np.unique(values)) < 2:
            continue
        sign = np.sign(np.corrcoef(ranks(times), ranks(values))[0, 1])
        steps = np.diff(sign * values[np.lexsort((sign * values, times))])
        # A flag that is set in one row could be the last one's by chance.
        if (
            sign
            and (steps >= 0).all()
            and min((values > values.min()).sum(), (values < values.max()).sum()) >= _FEWEST
        ):
            found.append(name)
    return found
