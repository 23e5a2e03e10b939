"""A seller plays the buyer on its own rows. Only the scores leave."""

import numpy as np

from marketplace.data.dataset import Dataset
from marketplace.data.encoder import model_inputs
from marketplace.federation.messages import Play, Played
from marketplace.learning.delivered import Model
from marketplace.learning.examples import Examples
from marketplace.learning.play import DRAWN_ROWS, by_group, played
from marketplace.split import Split, picked
from marketplace.tasks import task_of

_JUDGES, _FEWEST_JUDGES = 1_500, 100
_ENOUGH = 0.75  # of the buyer's rows. On fewer, any purchase would look better than it is.


def play(
    request: Play, models: list[Model], data: Dataset, rows: np.ndarray, groups: np.ndarray | None
) -> Played:
    """`rows` are those that it may use, in a random order. `groups` has an entry for every row."""
    agreement, layout = request.agreement, request.agreement.layout
    assert data.labels is not None
    labels = data.labels.under(layout)
    teaching, judging = _sides(request, data, rows[task_of(layout).known(labels[rows])], groups)
    if len(judging) < _FEWEST_JUDGES or len(teaching) < _ENOUGH * request.rows:
        return Played()
    used = np.append(judging, teaching)
    times = picked(data.times, used) if agreement.terms.period else None
    examples = Examples(
        model_inputs(data, used, layout, missing=True),
        labels[used],
        Split(len(used), picked(groups, used), times),
        layout,
        picked(data.weights, used) if layout.weighted else None,
    )
    return played(request, models, examples, len(judging))


def _sides(
    request: Play, data: Dataset, rows: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows from which the own ones are drawn, and those of other people or later dates."""
    split, period = Split(data.rows, groups), request.agreement.terms.period
    early = late = rows
    if period is not None:
        if data.times is None:
            return rows[:0], rows[:0]
        early = rows[data.times[rows] < period.start]
        late = rows[(data.times[rows] >= period.start) & (data.times[rows] < period.end)]
    spare = len(late) if period and groups is None else len(late) - request.rows
    count = min(max(min(spare, len(late) // (1 if period else 2)), _FEWEST_JUDGES), _JUDGES)
    if period is not None and groups is not None:
        count = min(count, len(late) // 2)
    judging = by_group(split, late)[:count]
    early = early[split.apart_from(judging)[early]]
    return by_group(split, early)[: max(2 * DRAWN_ROWS, request.rows)], judging
