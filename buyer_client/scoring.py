"""Scores, their errors and their differences: all that the platform learns of the buyer's rows."""

import math

import numpy as np

from buyer_client.gain import estimate_gain
from buyer_client.own_rows import Answers, OwnRows
from marketplace.federation.messages import Assessment, Context, ErrorGroup, Score, Unblended
from marketplace.learning.blend.model import Estimates
from marketplace.learning.metrics import Metric, Predictions
from marketplace.selection.surrogate import Z_90
from marketplace.split import Split
from marketplace.tasks import task_of

# Resampling rows cannot show how the models would differ with other rows to learn from. These
# allow for that, and were set so that about 90% of the intervals hold on real tables.
_WIDENING = 1.25  # of a score's error
# The shares of a score's error that are added to the error of a trial's gain, to that of the final
# gain, and to the latter again if the own model is weak.
_TRIAL_SHARE, _LEAST_SHARE, _WEAK_SHARE = 0.1, 0.05, 0.3
_WEAK_ERRORS = 3  # A model within this many standard errors of a constant answer is weak.
_WEIGHTS = np.linspace(0, 1, 11)  # that are tried for the control variate


def measured(metric: Metric, predictions: Predictions, split: Split) -> Score:
    """`split` is that of the predictions' rows."""
    value = metric.checked(predictions)
    error = split.standard_error(
        lambda sample: metric.measure(predictions[sample]),
        formula=lambda: metric.standard_error(predictions),
    )
    return Score(value=value, error=error, rows=len(predictions.y))


def score_on(rows: OwnRows, outputs: np.ndarray, judges: np.ndarray) -> Score:
    return measured(rows.metric, rows.predictions(outputs, judges), rows.split[judges])


def constant_score(metric: Metric, predictions: Predictions) -> float:
    """The score of giving every row the mean target, or the classes' shares."""
    y, layout, task = predictions.y, predictions.layout, task_of(predictions.layout)
    outputs = task.outputs_of(np.tile(task.targets(y).mean(axis=0), (len(y), 1)))
    outputs += metric.offsets(Predictions(outputs, y, layout))
    return metric.checked(Predictions(outputs, y, layout))


def context(metric: Metric, predictions: Predictions) -> Context:
    return Context(constant=constant_score(metric, predictions), positive=metric.positive)


def trial_score(rows: OwnRows, purchase: Estimates, own: np.ndarray | None) -> Score:
    """The luck of the rows is the same in every blend, so the error is that of the gain."""
    outputs = rows.rank(purchase)
    score = score_on(rows, outputs, rows.selecting)
    if own is None:
        return score

    def gain(sample: np.ndarray) -> float:
        blended, alone = (rows.metric.measure(rows.predictions(o, sample)) for o in (outputs, own))
        return blended - alone

    error = math.hypot(rows.split.bootstrap(gain, rows.selecting), _TRIAL_SHARE * score.error)
    bought = score_on(rows, rows.unblended(purchase), rows.selecting)
    unblended = Unblended(
        own=rows.metric.checked(rows.predictions(own, rows.selecting)),
        purchased=bought.value,
        error=bought.error,
    )
    return score.model_copy(update={"error": error, "unblended": unblended})


def assess(rows: OwnRows, own: Answers, chosen: Answers, neutral: Answers) -> Assessment:
    """Compare a purchase's blend with the own model, by their answers from `OwnRows.judge`.

    The selecting rows may not judge a purchase that they helped to choose, so the held-out rows
    do, with the help of a `neutral` blend that no row chose. The blend's score is the steadier of
    the two, so the own model's is given as that less the gain.
    """
    metric, count, sign = rows.metric, len(rows.y), rows.metric.link.direction
    alone = Predictions(own.outputs, rows.y, rows.agreement.layout)
    own_score, constant = measured(metric, alone, rows.split), constant_score(metric, alone)
    gain = estimate_gain(rows, own, chosen, neutral)
    value, error = _blend_score(rows, own, chosen, neutral)
    own_value, value = _within_bounds(metric, constant, value - sign * gain.value, value)
    # The folds learn from each other's rows, which matters where there is little else to learn.
    lead = max(sign * (own_score.value - constant), 0) / (_WEAK_ERRORS * own_score.error or 1)
    share = math.hypot(_LEAST_SHARE, _WEAK_SHARE / (1 + lead**2))
    span, judges = np.ptp(metric.bounds), count if chosen is neutral else len(rows.held_out)
    one_row = span / judges if math.isfinite(span) else 0  # Two models may differ on the next.
    below, above = gain.reach(math.hypot(share * own_score.error, one_row))
    own_error = _WIDENING * own_score.error
    headroom = abs(metric.bounds[sign > 0] - value) + Z_90 * own_error
    return Assessment(
        constant=constant,
        own=Score(value=own_value, error=own_error, rows=count),
        blend=Score(value=value, error=_WIDENING * error, rows=count),
        gain_reach=(below, min(above, headroom)),
    )


def _within_bounds(metric: Metric, constant: float, own: float, blend: float) -> np.ndarray:
    """Both scores, moved together to lie between a constant answer's and a perfect one.

    A constant answer is always at hand. The gap shrinks only where it does not fit between them.
    """
    sign = metric.link.direction
    scores, floor, perfect = sign * np.array([own, blend]), sign * constant, metric.bounds[sign > 0]
    scores += max(floor - scores.min(), 0)
    scores -= max(scores.max() - sign * perfect, 0)
    return np.asarray(sign * np.clip(scores, floor, sign * perfect))


def _blend_score(
    rows: OwnRows, own: Answers, chosen: Answers, neutral: Answers
) -> tuple[float, float]:
    """The chosen blend's score and its standard error.

    The neutral blend shows how much easier or harder than all rows the held-out ones are. It is a
    control variate, whose weight best follows the own model's score on all rows.
    """
    metric, every = rows.metric, np.arange(len(rows.y))
    plain = score_on(rows, chosen.outputs, every)
    if chosen is neutral:
        return plain.value, plain.error

    def scores_and_gains(sample: np.ndarray) -> np.ndarray:
        """Of shape (2, weights)."""
        held = rows.held(sample)
        parts = (chosen, held), (neutral, sample), (neutral, held), (own, sample)
        found = np.array([metric.measure(rows.predictions(m.outputs, at)) for m, at in parts])
        if np.isfinite(metric.bounds).all():  # Near a bound, a logit makes too much of one row.
            scores = np.clip(found[0] + _WEIGHTS * (found[1] - found[2]), *metric.bounds)
        else:
            utility = metric.link.utility(found)
            scores = metric.link.score(utility[0] + _WEIGHTS * (utility[1] - utility[2]))
        return np.array([scores, scores - found[3]])

    errors, paired = rows.split.bootstrap(scores_and_gains, rows.selecting, rows.held_out)
    best = paired.argmin()
    return scores_and_gains(every)[0, best], max(errors[best], plain.error)


def error_groups(
    delivered: Predictions, own: Predictions | None, least_rows: int
) -> list[ErrorGroup]:
    """The mistakes in each of the task's groups. A smaller group is not told.

    The rest would give a single such group away, so then the next smallest is not told either.
    """
    task = task_of(delivered.layout)
    groups = task.groups(delivered.outputs, delivered.y)
    sizes = sorted(len(rows) for rows, _ in groups)
    if sum(size < least_rows for size in sizes) == 1:
        least_rows = max(sizes[:2]) + 1

    def error(of: Predictions, rows: np.ndarray) -> float:
        return float(task.mistakes(of.outputs, of.y)[rows].mean())

    return [
        ErrorGroup.model_validate(
            place
            | {"rows": len(rows), "error": error(delivered, rows)}
            | {"own_error": own and error(own, rows)}
        )
        for rows, place in groups
        if len(rows) >= least_rows
    ]
