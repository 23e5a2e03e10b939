"""Scores, their errors and their differences: all that the platform learns of the buyer's rows."""

import math
from dataclasses import replace

import numpy as np

from buyer_client.gain import estimate_gain, promised_gain
from buyer_client.own_rows import Answers, OwnRows
from marketplace.federation.messages import Assessment, Context, Score, Unblended
from marketplace.learning.blend.model import Estimates
from marketplace.learning.metrics import Metric, Predictions
from marketplace.selection.surrogate import Z_90
from marketplace.tasks import task_of

# Resampling rows cannot show how a model would differ with other rows to learn from. This factor on
# a score's error allows for that. It was chosen on the tables of `bench intervals`.
_WIDENING = 1.15
# The share of a score's error that is added to that of a trial's gain. It only steers the selector,
# which would otherwise trust a trial whose blend happens to be the own model.
_TRIAL_SHARE = 0.1
_WEIGHTS = np.linspace(0, 1, 11)  # that are tried for the control variate


def score_on(rows: OwnRows, outputs: np.ndarray, judges: np.ndarray) -> Score:
    """Its error is that of one fixed model on other such rows."""
    metric, split = rows.metric, rows.examples.split[judges]
    predictions = rows.predictions(outputs, judges)
    value, weighted, errors = metric.checked(predictions), predictions.weights is not None, []
    if not weighted:  # Rows that hang together tell no more than independent ones.
        errors.append(metric.standard_error(predictions))
    if weighted or split.groups is not None:
        errors.append(_one_unit(rows, judges))
    if weighted or not split.independent:
        errors.append(metric.resampled_error(predictions, split))
    return Score(value=value, error=max(errors), rows=len(judges), groups=split.group_count)


def _one_unit(rows: OwnRows, judges: np.ndarray) -> float:
    """What one more row or group could change a bounded score by. A perfect sample leaves that."""
    span = np.ptp(rows.metric.bounds)
    count = rows.examples.split[judges].group_count or len(judges)
    return float(span / count) if math.isfinite(span) else 0.0


def constant_score(metric: Metric, predictions: Predictions) -> float:
    """The score of giving every row the mean target, or the classes' shares."""
    y, task = predictions.y, task_of(predictions.layout)
    mean = np.average(task.targets(y), axis=0, weights=task.precision(y) * predictions.row_weights)
    constant = replace(predictions, outputs=task.outputs_of(np.tile(mean, (len(y), 1))))
    return metric.checked(replace(constant, outputs=constant.outputs + metric.offsets(constant)))


def context(metric: Metric, predictions: Predictions) -> Context:
    return Context(constant=constant_score(metric, predictions), positive=metric.positive)


def trial_score(rows: OwnRows, purchase: Estimates, own: np.ndarray | None) -> Score:
    """That of its blend with the `own` model, or without one that of the purchase alone.

    The luck of the rows is the same in every blend, so a blend's error is that of its gain.
    """
    bought = score_on(rows, rows.unblended(purchase), rows.selecting)
    if own is None:
        return bought
    outputs = rows.rank(purchase)
    score = score_on(rows, outputs, rows.selecting)

    def gain(sample: np.ndarray) -> float:
        blended, alone = (rows.metric.measure(rows.predictions(o, sample)) for o in (outputs, own))
        return blended - alone

    error = float(rows.examples.split.bootstrap(gain, rows.selecting))
    unblended = Unblended(
        own=rows.metric.checked(rows.predictions(own, rows.selecting)),
        purchased=bought.value,
        error=bought.error,
    )
    error = math.hypot(error, _TRIAL_SHARE * score.error)
    return score.model_copy(update={"error": error, "unblended": unblended})


def assess(rows: OwnRows, own: Answers, chosen: Answers, neutral: Answers) -> Assessment:
    """Compare a purchase's blend with the own model, by their answers from `OwnRows.judge`.

    No purchase has a part in the own model's score, and the blend's is given as that plus the gain.
    """
    metric, sign = rows.metric, rows.metric.link.direction
    alone, blend = (score_on(rows, each.outputs, rows.judges) for each in (own, chosen))
    constant = constant_score(metric, rows.predictions(own.outputs, rows.judges))
    value, error, gain_error = _blend_score(rows, own, chosen, neutral)
    # Two models that agree on all of these rows may differ on the next.
    least = _one_unit(rows, rows.judges if chosen is neutral else rows.held_out)
    plain = sign * (value - alone.value)
    gain, below, above = estimate_gain(promised_gain(rows, own, chosen), plain, gain_error, least)
    # The best constant for new groups or later dates is not known beforehand, so it is no floor.
    # To a ranking, though, all constants are the same.
    known = rows.examples.split.independent or metric.by_rank
    floor = constant if known else metric.bounds[sign < 0]
    own_value = _within_bounds(metric, floor, alone.value)
    expected = _within_bounds(metric, floor, own_value + sign * gain)
    # The blend's measured score is the steadier of the two, so its interval must still reach that.
    error = math.hypot(_WIDENING * max(error, blend.error), expected - value)
    own_error, value = _WIDENING * alone.error, expected
    headroom = abs(metric.bounds[sign > 0] - value) + Z_90 * own_error
    return Assessment(
        constant=constant,
        own=alone.model_copy(update={"value": own_value, "error": own_error}),
        blend=blend.model_copy(update={"value": value, "error": error}),
        gain_reach=(below, min(above, headroom)),
    )


def _within_bounds(metric: Metric, worst: float, score: float) -> float:
    low, high = sorted([worst, metric.bounds[metric.link.direction > 0]])
    return float(np.clip(score, low, high))


def _blend_score(
    rows: OwnRows, own: Answers, chosen: Answers, neutral: Answers
) -> tuple[float, float, float]:
    """The chosen blend's score, its standard error, and that of its gain.

    The selecting rows may not judge a purchase that they helped to choose, so the held-out rows
    do. A `neutral` blend, which no row chose, shows how much easier or harder than all rows those
    are. It is a control variate, whose weight is the one that leaves the gain the least error.
    """
    metric, split = rows.metric, rows.examples.split

    def score(model: Answers, sample: np.ndarray) -> float:
        return metric.measure(rows.predictions(model.outputs, sample)) if len(sample) else math.nan

    def scores_and_gains(sample: np.ndarray) -> np.ndarray:
        """Of shape (2, weights)."""
        if chosen is neutral:
            scores = np.array([score(chosen, sample)])
        else:
            held = rows.held(sample)
            found = np.array([score(chosen, held), score(neutral, sample), score(neutral, held)])
            if np.isfinite(metric.bounds).all():  # Near a bound, a logit makes too much of one row.
                scores = np.clip(found[0] + _WEIGHTS * (found[1] - found[2]), *metric.bounds)
            else:
                utility = metric.link.utility(found)
                scores = metric.link.score(utility[0] + _WEIGHTS * (utility[1] - utility[2]))
        return np.array([scores, scores - score(own, sample)])

    errors, paired = split.bootstrap(scores_and_gains, rows.selecting, rows.held_out)
    best = paired.argmin()
    return scores_and_gains(rows.judges)[0, best], errors[best], paired[best]
