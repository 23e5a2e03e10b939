"""Scores, their errors and their differences: all that the platform learns of the buyer's rows."""

import math
from collections.abc import Callable

import numpy as np

from buyer_client.own_rows import OwnRows
from marketplace.federation.messages import Assessment, Context, ErrorGroup, Score
from marketplace.learning.blend.model import outputs_of
from marketplace.learning.metrics import Metric, Predictions
from marketplace.seeds import generator

_RESAMPLES = 200  # A bootstrap of this size knows its standard error to about 5%.
# Resampling rows cannot show how the models would differ with other rows to learn from. These three
# allow for that, and were set so that about 90% of the intervals hold on real tables.
_WIDENING = 1.25  # of a score's error
_LEAST_SHARE = 0.1  # of the own score's error, which is added to that of any difference
_WEAK_ERRORS = 3  # A model within this many standard errors of a constant answer is weak.
_FIFTHS = 5


def score_of(metric: Metric, predictions: Predictions) -> Score | None:
    """None if the model diverged."""
    if not np.isfinite(predictions.outputs).all():
        return None
    return measured(metric, predictions)


def measured(metric: Metric, predictions: Predictions) -> Score:
    value, error = metric.checked(predictions), metric.standard_error(predictions)
    return Score(value=value, error=error, rows=len(predictions.y))


def constant_score(metric: Metric, predictions: Predictions) -> float:
    """The score of giving every row the mean target, or the classes' shares."""
    y, layout = predictions.y, predictions.layout
    targets = y[:, None] == np.arange(layout.outputs) if layout.labels else y[:, None]
    outputs = outputs_of(np.tile(targets.mean(axis=0), (len(y), 1)))
    outputs += metric.offsets(Predictions(outputs, y, layout))
    return metric.checked(Predictions(outputs, y, layout))


def context(metric: Metric, predictions: Predictions) -> Context:
    return Context(constant=constant_score(metric, predictions), positive=metric.positive)


def trial_score(rows: OwnRows, outputs: np.ndarray, own: np.ndarray | None) -> Score:
    """The luck of the rows is the same in every blend, so the error is that of the gain."""
    score = measured(rows.metric, rows.predictions(outputs, rows.selecting))
    if own is None:
        return score

    def gain(sample: np.ndarray) -> float:
        blended, alone = (rows.metric.measure(rows.predictions(o, sample)) for o in (outputs, own))
        return blended - alone

    error = math.hypot(_bootstrap(gain, rows.selecting), _LEAST_SHARE * score.error)
    return score.model_copy(update={"error": error})


def assess(rows: OwnRows, own: np.ndarray, chosen: np.ndarray, neutral: np.ndarray) -> Assessment:
    """Compare a purchase's blend with the own model, by their outputs from `OwnRows.judge`.

    The selecting rows may not judge a purchase that they helped to choose. So all rows judge a
    `neutral` blend, which they did not choose, and the held-out rows alone judge by how much the
    chosen one differs from it. The nearer the two are, the less precision that costs.
    """
    metric, every = rows.metric, np.arange(len(rows.y))

    def measure(outputs: np.ndarray, sample: np.ndarray) -> float:
        return metric.measure(rows.predictions(outputs, sample))

    def score(sample: np.ndarray) -> float:
        if chosen is neutral:
            return measure(chosen, sample)
        held = sample[sample >= rows.held_out[0]]
        found = [measure(neutral, sample), measure(chosen, held), measure(neutral, held)]
        return float(metric.link.score(metric.link.utility(np.array(found)) @ [1, 1, -1]))

    def gain(sample: np.ndarray) -> float:
        return score(sample) - measure(own, sample)

    alone = measured(metric, rows.predictions(own, every))
    error = metric.standard_error(rows.predictions(chosen, every))
    if chosen is not neutral:
        metric.checked(rows.predictions(chosen, rows.held_out))
        error = max(error, _bootstrap(score, rows.selecting, rows.held_out))
    constant = constant_score(metric, rows.predictions(own, every))
    better = max if metric.link.greater_is_better else min  # A constant answer is always at hand.
    own_value, value = better(alone.value, constant), better(score(every), constant)
    # The folds learn from each other's rows. Where a model learns little else than their noise,
    # that doubles the variance of its score.
    weakness = 1 / (1 + ((own_value - constant) / (_WEAK_ERRORS * alone.error or 1)) ** 2)
    paired = _bootstrap(gain, rows.selecting, rows.held_out) * math.sqrt(1 + weakness)
    return Assessment(
        constant=constant,
        own=Score(value=own_value, error=_WIDENING * alone.error, rows=len(every)),
        blend=Score(value=value, error=_WIDENING * error, rows=len(every)),
        gain_error=math.hypot(paired, _LEAST_SHARE * alone.error),
    )


def _bootstrap(statistic: Callable[[np.ndarray], float], *groups: np.ndarray) -> float:
    """The standard error of a function of rows, when each group of rows is drawn anew."""
    rng = generator("bootstrap")
    samples = np.hstack([rng.choice(group, (_RESAMPLES, len(group))) for group in groups])
    return float(np.nanstd([statistic(sample) for sample in samples]))


def error_groups(
    delivered: Predictions, own: Predictions | None, least_rows: int
) -> list[ErrorGroup]:
    """The mistakes by class, or by fifths of the prediction. A smaller group is not told."""
    layout, y = delivered.layout, delivered.y
    if layout.labels:
        members = [np.flatnonzero(y == number) for number in range(layout.outputs)]
    else:
        members = np.array_split(np.argsort(delivered.outputs[:, 0], kind="stable"), _FIFTHS)

    def error(of: Predictions, rows: np.ndarray) -> float:
        return float((of.classes != y if layout.labels else np.abs(of.residuals))[rows].mean())

    def place(number: int, rows: np.ndarray) -> dict[str, str | float]:
        if layout.labels:
            return {"label": layout.labels[number]}
        actual = float(delivered.targets[rows].mean())
        return {"actual": actual, "predicted": actual + float(delivered.residuals[rows].mean())}

    return [
        ErrorGroup.model_validate(
            place(number, rows)
            | {"rows": len(rows), "error": error(delivered, rows)}
            | {"own_error": own and error(own, rows)}
        )
        for number, rows in enumerate(members)
        if len(rows) >= least_rows
    ]
