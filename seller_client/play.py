"""A seller plays the buyer: it finishes other sellers' models on as few of its rows as that has.

Its remaining rows then say what those models added. Only the scores leave.
"""

import math

import numpy as np

from marketplace.data.dataset import Dataset
from marketplace.data.encoder import model_inputs
from marketplace.federation.messages import Agreement, Play, Played
from marketplace.learning.blend.blender import Blender
from marketplace.learning.blend.model import Estimates, at
from marketplace.learning.delivered import Model, estimates_by_purchase
from marketplace.learning.examples import Examples
from marketplace.learning.kinship import kinship
from marketplace.learning.metrics import Metric, get_metric
from marketplace.seeds import generator
from marketplace.split import Split, picked
from marketplace.tasks import task_of

_JUDGES, _FEWEST_JUDGES = 1_500, 100
# What a purchase adds depends on the luck of the own rows, so they are drawn several times: up to
# so often, and until so many rows have been drawn.
_DRAWS, _DRAWN_ROWS = 6, 1_600
_ENOUGH = 0.75  # of the buyer's rows. On fewer, any purchase would look better than it is.


def play(
    request: Play, models: list[Model], data: Dataset, rows: np.ndarray, groups: np.ndarray | None
) -> Played:
    """`rows` are those that it may use, in a random order. `groups` has an entry for every row."""
    agreement, layout = request.agreement, request.agreement.layout
    assert data.labels is not None
    labels, task = data.labels.under(layout), task_of(layout)
    rows = rows[task.known(labels[rows])]
    teaching, judging = _sides(request, data, rows, groups)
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
    purchases, judges = estimates_by_purchase(models, examples.x), np.arange(len(judging))
    metric = get_metric(agreement.metric).for_buyer(labels[rows], layout)
    if not all(purchases):
        return Played()
    draws = _draws(request, examples.split, np.arange(len(judging), len(used)))
    scores = [_blended(agreement, metric, examples, own, judges, purchases) for own in draws]
    return Played(
        scores=[own for own in scores if np.isfinite(own).all()],
        kinship=kinship(examples[judges], at(purchases[0], judges)),
    )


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
    judging = _by_group(split, late)[:count]
    early = early[split.apart_from(judging)[early]]
    return _by_group(split, early)[: max(2 * _DRAWN_ROWS, request.rows)], judging


def _by_group(split: Split, rows: np.ndarray) -> np.ndarray:
    """Each group's rows follow its first one."""
    _, first, group = np.unique(split[rows].together, return_index=True, return_inverse=True)
    return rows[np.argsort(first[group], kind="stable")]


def _draws(request: Play, split: Split, teaching: np.ndarray) -> list[np.ndarray]:
    """Rows like the buyer's: as many, and of about as many groups."""
    rng, found = generator(request.agreement.terms.seed, "play"), []
    for _ in range(min(math.ceil(_DRAWN_ROWS / request.rows), _DRAWS)):
        rows = rng.permutation(teaching)
        if request.groups is not None:
            rows = _by_group(split, rows)
            of_as_many = np.isin(together := split.together[rows], _first(together, request.groups))
            rows = rng.permutation(rows[: max(of_as_many.sum(), request.rows)])
        found.append(rows[: request.rows])
    return found


def _first(groups: np.ndarray, count: int) -> list[int]:
    return list(dict.fromkeys(groups.tolist()))[:count]


def _blended(
    agreement: Agreement,
    metric: Metric,
    examples: Examples,
    own: np.ndarray,
    judges: np.ndarray,
    purchases: list[Estimates],
) -> list[float]:
    """The score of the own model, and then of its blend with each purchase."""
    task, judged = task_of(examples.layout), examples[judges]
    blender = Blender(examples[own], metric, agreement.terms.seed)
    every = [{}, *purchases]
    blends = [blender.blend(at(purchase, own))[0] for purchase in every]
    values = blender.features(judged.x)
    return [
        metric.measure(
            judged.predictions(
                blend.outputs_from(values, at(purchase, judges), task) + blend.offsets
            )
        )
        for blend, purchase in zip(blends, every, strict=True)
    ]
