"""Trains a study's kind of model on one party's rows, with no federation."""

import numpy as np

from marketplace.federation.messages import Agreement
from marketplace.learning.delivered import inputs_for
from marketplace.learning.learners import Learner, LocalRound, draw_batches, start_seed
from marketplace.learning.summing import SummingLearner
from marketplace.split import picked

_ROUNDS, _PASSES = 10, 3  # The rate falls from round to round, and each has that many passes.
_LEAST_STEPS = 50  # in a round, since a few rows would otherwise hardly move the weights


def train_alone(
    learner: Learner,
    x: np.ndarray,
    y: np.ndarray,
    agreement: Agreement,
    row_weights: np.ndarray | None = None,
) -> np.ndarray:
    """The weights (size,), for x with NaN where a cell is missing, and y as in `Predictions`."""
    seed, sgd = start_seed(agreement), agreement.sgd
    if not (known := learner.task.known(y)).all():
        x, y, row_weights = x[known], y[known], picked(row_weights, known)
    x, weights, rows = inputs_for(learner, x), learner.start(seed), np.arange(len(y))
    if not len(rows):
        return weights
    if isinstance(learner, SummingLearner):
        return learner.fit(x, y, seed, row_weights)
    steps = max(_PASSES * len(rows) // sgd.batch_size, _LEAST_STEPS)
    for done in range(_ROUNDS):
        batches = draw_batches(rows, steps, sgd.batch_size, seed + done, row_weights)
        slower = sgd.model_copy(update={"lr": sgd.lr * (1 - done / _ROUNDS)})
        job = LocalRound(weights, rows, batches, slower, 0.0, None, seed + done)
        [stepped], _ = learner.local_steps(x, y, [job])
        if np.isfinite(stepped).all():
            weights = stepped
    return weights
