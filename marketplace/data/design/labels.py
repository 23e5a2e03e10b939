"""Signs that a table's labels are counts or censored times, though no setting says so."""

import re
from collections.abc import Iterator

import numpy as np

from marketplace.check.leaks import ranks
from marketplace.data.table import TableData
from marketplace.notes import Note, note

_DURATION = re.compile(
    r"(?i)time|follow|surv|duration|tenure|(\b|_)(days?|weeks?|months?|years|os|pfs|rfs|fu|t)(\b|_)"
)
_EVENT = re.compile(r"(?i)event|status|cens|death|dead|died|relapse|recur")
_EXPOSURE = re.compile(r"(?i)exposure|expo$|person[ _.-]?(years|time|days)|at[ _.-]?risk|offset")
_SURE = 3.0  # standard errors
_TELLING = 0.25  # the least rank correlation between a follow-up time and its outcome
_MOST_COUNT = 1_000  # Larger whole numbers are mostly amounts.


def label_notes(data: TableData, names: list[str]) -> Iterator[Note]:
    """`names` are the columns that a model would read."""
    if (labels := data.labels) is None or labels.kind == "counts":
        return
    numeric = {name: data.column(name) for name in names if data.columns[name]}
    times = {n: own for n, own in numeric.items() if _DURATION.search(n) and np.nanmin(own) >= 0}
    y = labels.numbers
    if labels.kind == "times":
        assert y is not None
        if later := [n for n, own in times.items() if (own == y).mean() > 0.2 and _tells(own, y)]:
            yield note("later_outcome", columns=later)
        return
    if (
        len(labels.names) == 2
    ):  # Those who had the event left early. Text does not say who they are.
        signs = [-1] if y is not None else [-1, 1]
        for name, own in times.items():
            if len(np.unique(own)) > 10 and any(_tells(own, sign * labels.codes) for sign in signs):
                yield note("follow_up", columns=[name])
    if y is None or y.min() < 0:
        return
    flags = [n for n, own in numeric.items() if _EVENT.search(n) and np.isin(own, (0, 1)).all()]
    exposures = [name for name in numeric if _EXPOSURE.search(name)]
    if flags and len(labels.names) > 20:
        yield note("could_be_times", columns=flags[:1])
    elif (y == y.round()).all() and y.max() < _MOST_COUNT and (exposures or _tails_off(y)):
        yield note("could_be_counts", columns=exposures[:1])


def _tells(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether the two clearly rise together."""
    known = ~np.isnan(values)
    if not (np.ptp(values[known]) and np.ptp(y[known])):
        return False
    correlation = np.corrcoef(ranks(values[known]), ranks(y[known]))[0, 1]
    return bool(correlation >= max(_TELLING, _SURE / np.sqrt(known.sum())))


def _tails_off(y: np.ndarray) -> bool:
    """Codes of classes are about equally common, or in no order. The highest counts are rare."""
    values, counts = np.unique(y, return_counts=True)
    return len(values) > 2 and counts[-1] < counts.max() / 4 and y.mean() < (y.min() + y.max()) / 2
