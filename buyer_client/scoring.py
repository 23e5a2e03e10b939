"""Scores, their errors and their differences: all that the platform learns of the buyer's rows."""

import math

import numpy as np

from buyer_client.own_rows import OwnRows
from marketplace.federation.messages import Assessment, Context, ErrorGroup, Score
from marketplace.learning.blend.model import outputs_of
from marketplace.learning.metrics import Metric, Predictions, bootstrap

# Resampling rows cannot show how the models would differ with other rows to learn from. These three
# allow for that, and were set so that about 90% of the intervals hold on real tables.
_WIDENING = 1.25  # of a score's error
_LEAST_SHARE = 0.1  # of the own score's error, which is added to that of any difference
_WEAK_ERRORS = 3  # A model within this many standard errors of a constant answer is weak.
_WEIGHTS = np.linspace(0, 1, 11)  # that are tried for the control variate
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

    error = math.hypot(bootstrap(gain, rows.selecting), _LEAST_SHARE * score.error)
    return score.model_copy(update={"error": error})


def assess(rows: OwnRows, own: np.ndarray, chosen: np.ndarray, neutral: np.ndarray) -> Assessment:
    """Compare a purchase's blend with the own model, by their outputs from `OwnRows.judge`.

    The selecting rows may not judge a purchase that they helped to choose, so the held-out rows
    score it. A `neutral` blend, which no row chose, shows how much easier or harder than all rows
    those are. It is a control variate, whose weight is the one that leaves the gain least doubt.
    """
    metric, every = rows.metric, np.arange(len(rows.y))
    span, judges = (
        metric.bounds[1] - metric.bounds[0],
        every if chosen is neutral else rows.held_out,
    )

    def scores_and_gains(sample: np.ndarray) -> np.ndarray:
        """Of shape (2, weights)."""
        held = sample[sample >= judges[0]]
        parts = (chosen, held), (neutral, sample), (neutral, held), (own, sample)
        found = np.array([metric.measure(rows.predictions(*part)) for part in parts])
        if math.isfinite(span):  # Near a bound, a logit would make far too much of a single row.
            scores = np.clip(found[0] + _WEIGHTS * (found[1] - found[2]), *metric.bounds)
        else:
            utility = metric.link.utility(found)
            scores = metric.link.score(utility[0] + _WEIGHTS * (utility[1] - utility[2]))
        return np.array([scores, scores - found[3]])

    errors, paired = bootstrap(scores_and_gains, rows.selecting, rows.held_out)
    best, alone = paired.argmin(), measured(metric, rows.predictions(own, every))
    error = max(errors[best], metric.standard_error(rows.predictions(chosen, every)))
    constant = constant_score(metric, rows.predictions(own, every))
    better = max if metric.link.greater_is_better else min  # A constant answer is always at hand.
    own_value, value = (
        better(s, constant) for s in (alone.value, scores_and_gains(every)[0, best])
    )
    # The folds learn from each other's rows. Where a model learns little else than their noise,
    # that doubles the variance of its score.
    weakness = 1 / (1 + ((own_value - constant) / (_WEAK_ERRORS * alone.error or 1)) ** 2)
    one_row = span / len(judges) if math.isfinite(span) else 0  # Two models may differ on the next.
    gain_error = max(paired[best] * math.sqrt(1 + weakness), one_row)
    return Assessment(
        constant=constant,
        own=Score(value=own_value, error=_WIDENING * alone.error, rows=len(every)),
        blend=Score(value=value, error=_WIDENING * error, rows=len(every)),
        gain_error=math.hypot(gain_error, _LEAST_SHARE * alone.error),
    )


def error_groups(
    delivered: Predictions, own: Predictions | None, least_rows: int
) -> list[ErrorGroup]:
    """The mistakes by class, or by fifths of the prediction. A smaller group is not told.

    The rest would give a single such group away, so then the next smallest is not told either.
    """
    layout, y = delivered.layout, delivered.y
    if layout.labels:
        members = [np.flatnonzero(y == number) for number in range(layout.outputs)]
    else:
        members = np.array_split(np.argsort(delivered.outputs[:, 0], kind="stable"), _FIFTHS)

    sizes = sorted(len(rows) for rows in members if len(rows))
    if sum(size < least_rows for size in sizes) == 1:
        least_rows = max(sizes[:2]) + 1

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
