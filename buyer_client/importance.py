"""Which columns matter: how much a score worsens when a column is shuffled among held-out rows.

Each row is answered by the blend of its fold, which never saw it. The work is bounded by trying
only so many columns, on so many rows.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from buyer_client.figures import ANY, HeldOut
from buyer_client.own_rows import Answers, OwnRows
from buyer_client.shelf import Shelf, estimates
from marketplace.card import Importance
from marketplace.learning.blend.model import Blend
from marketplace.learning.metrics import get_metric
from marketplace.schema import CALENDAR, Schema, calendar_names
from marketplace.seeds import generator
from marketplace.tasks import Task

_MOST_COLUMNS, _MOST_ROWS, _FEWEST_ROWS = 30, 400, 60
# A column is shuffled several times, as long as all shuffled rows and their cells stay within this.
_REPEATS, _ANSWERS, _CELLS = 5, 3_000, 10_000_000
_BATCH = 2_000_000  # cells
Shuffle = tuple[list[int], np.ndarray]  # a column's features, and the row that gives them to each


def importance(rows: OwnRows, answers: Answers, models: Shelf, least: int) -> Importance | None:
    """Classes go by the log loss, which shows a change before it turns an answer round."""
    examples, task = rows.examples, rows.task
    if not (every := features_by_column(examples.layout)) or examples.x.ndim != 2:
        return None
    cells = min(len(every), _MOST_COLUMNS) * examples.x.shape[1]
    folds = _folds(rows, answers, int(np.clip(_CELLS // cells, _FEWEST_ROWS, _MOST_ROWS)))
    held = np.concatenate([fold for fold, _ in folds])
    x, rng = examples.x[held], generator("importance")
    tried = _likeliest(every, x, answers.estimates[held])
    repeats = np.clip(min(_ANSWERS // len(tried), _CELLS // cells) // len(held), 1, _REPEATS)
    donors = [rng.permutation(len(held)) for _ in range(repeats)]
    shuffles = [(every[name], own) for name in tried for own in donors]
    places = np.split(np.arange(len(held)), np.cumsum([len(fold) for fold, _ in folds])[:-1])
    changes = np.hstack(
        [
            _changes(task, models, blend, x, at, shuffles)
            for at, (_, blend) in zip(places, folds, strict=True)
        ]
    ).reshape(len(tried), repeats, len(held), -1)

    name = "log_loss" if task.discrete else rows.agreement.metric
    metric = get_metric(name) if task.discrete else rows.metric
    outputs = task.outputs_of(answers.estimates) if task.discrete else answers.outputs
    usual = rows.predictions(outputs, held)
    judge, found = HeldOut(usual, examples.split[held], least), {}
    for column, own in zip(tried, changes, strict=True):
        shuffled = [replace(usual, outputs=usual.outputs + change) for change in own]

        def loss(sample: np.ndarray, shuffled: list = shuffled) -> float:
            after = np.mean([metric.measure(each[sample]) for each in shuffled])
            return float(metric.link.direction * (metric.measure(usual[sample]) - after))

        if figure := judge.figure(loss, np.arange(len(held)), ANY):
            found[column] = figure
    ranked = dict(sorted(found.items(), key=lambda item: -item[1].value))
    untried = len(every) - len(tried)
    return Importance(metric=name, columns=ranked, untried=untried) if found else None


def features_by_column(layout: Schema) -> dict[str, list[int]]:
    """All that is made of one date counts as one column. Images have none."""
    if not layout.columns:
        flat = layout.kind != "images" and len(layout.shape) == 1
        return {f"column {n + 1}": [n] for n in range(layout.shape[0] * flat)}
    found, start = defaultdict[str, list[int]](list), 0
    for column in layout.columns:
        name = column.name
        if calendar_names([name], layout.dates) and (made := CALENDAR.fullmatch(name)):
            name = ", ".join(layout.dates[made[2]])
        found[name] += range(start, start := start + column.width)
    return {name: features for name, features in found.items() if features}


def _folds(rows: OwnRows, answers: Answers, most: int) -> list[tuple[np.ndarray, Blend]]:
    """The first folds' held-out rows, up to `most` in all."""
    found = []
    for fold, blend in answers.blends:
        if len(held := rows.held(fold)[:most]):
            found.append((held, blend))
        if not (most := most - len(held)):
            break
    return found


def _likeliest(columns: dict[str, list[int]], x: np.ndarray, said: np.ndarray) -> list[str]:
    """Of too many, those that correlate most with the model's answers. No label has a say."""
    if len(columns) <= _MOST_COLUMNS:
        return list(columns)
    x = np.nan_to_num(x)
    x, said = x - x.mean(axis=0), said - said.mean(axis=0)
    strength = np.linalg.norm(x.T @ said, axis=1) / np.maximum(np.linalg.norm(x, axis=0), 1e-12)
    return sorted(columns, key=lambda name: -strength[columns[name]].max())[:_MOST_COLUMNS]


def _changes(
    task: Task, models: Shelf, blend: Blend, x: np.ndarray, at: np.ndarray, shuffles: list[Shuffle]
) -> np.ndarray:
    """Of the blend's outputs (shuffles, rows, outputs), for the rows of x `at` these places."""
    judged = {n: replace(models[n], weights=models[n].judged) for n in blend.purchased}
    every, step, found = [([], np.arange(len(x))), *shuffles], _BATCH // x[at].size + 1, []
    for start in range(0, len(every), step):
        batch = np.tile(x[at], (len(every[start : start + step]), 1, 1))
        for own, (features, donors) in zip(batch, every[start:], strict=False):
            own[:, features] = x[np.ix_(donors[at], features)]
        batch = batch.reshape(-1, x.shape[1])
        found.append(blend.outputs(batch, estimates(judged, batch)[0], task))
    usual, *shuffled = np.concatenate(found).reshape(len(every), len(at), -1)
    return np.array(shuffled) - usual
