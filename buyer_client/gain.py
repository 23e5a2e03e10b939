"""What a blend gains over the buyer's own model, with a 90% interval. See docs/method.md.

The plain difference of two scores on a few hundred rows is mostly noise. What the blend would gain
if it were right needs no label, and so is known much better. That is the centre of a normal prior,
which the plain difference then updates by Bayes' rule.
"""

import math

import numpy as np

from buyer_client.own_rows import Answers, OwnRows
from marketplace.learning.metrics import Predictions
from marketplace.selection.surrogate import Z_90
from marketplace.split import picked

# Folds learn from each other's rows, which a resample of their answers does not show. This is
# Nadeau and Bengio's correction for k = 10 of them, the root of 1 + k / (k - 1).
_CORRECTION = math.sqrt(1 + 10 / 9)
# These were chosen on the tables of `bench intervals`. The first is the prior's mean, as a share of
# the promised gain, which is also its deviation. The second lengthens the interval upwards, since a
# purchase helps most on rare rows that a sample may lack.
_KEPT, _UPWARDS = 0.9, 1.35
_COPIES, _MOST_IMAGINED = 32, 64_000  # labels of each row, and of all


def promised_gain(rows: OwnRows, own: Answers, blend: Answers) -> float:
    """The gain on labels as they would be if the blend were right, or 0 if those give no score."""
    judges, examples = rows.judges, rows.examples
    copies = int(np.clip(_MOST_IMAGINED // len(judges), 2, _COPIES))
    labels = rows.task.imagined(blend.estimates, examples.y[judges], copies)
    each, y = np.repeat(judges, labels.shape[1]), labels.reshape(-1, *labels.shape[2:])
    weights = picked(examples.weights, each)
    alone, blended = (
        rows.metric.measure(Predictions(model.outputs[each], y, examples.layout, weights))
        for model in (own, blend)
    )
    return float(np.nan_to_num(blended - alone)) * rows.metric.link.direction


def estimate_gain(
    promised: float, plain: float, error: float, least_error: float
) -> tuple[float, float, float]:
    """The gain, and how far its interval goes down and up. `error` is the plain gain's.

    The prior is widened where the plain gain contradicts it, so that enough rows overrule a blend.
    """
    centre, noise = _KEPT * promised, (_CORRECTION * error) ** 2
    prior = max(promised**2, (plain - centre) ** 2 - noise)
    trust = prior / (prior + noise) if noise else 1.0
    reach = Z_90 * math.sqrt(trust * noise + least_error**2)
    return centre + trust * (plain - centre), reach, _UPWARDS * reach
