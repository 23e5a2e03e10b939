"""The buyer's part under a guarantee: its own cells, and trials that ask no seller."""

import math

import numpy as np

from marketplace.federation.messages import Agreement, Arrays, Assessment, Score, Simulation
from marketplace.learning.delivered import Model
from marketplace.learning.metrics import get_metric
from marketplace.learning.private.statistics import Statistics
from marketplace.privacy.mechanisms import cell_totals
from marketplace.privacy.summaries import without_rarities
from marketplace.schema import Schema
from marketplace.selection.surrogate import Z_90
from marketplace.tasks import task_of

# A stand-in is not the model that will be trained, so its scores get a further standard error: this
# share of what a score lacks to be perfect.
_DOUBT = 0.1
# The real model may lose or gain where its stand-in does neither, by these shares of the own
# score's error. Its trees and hidden layer may add a share to any gain, and its score is in doubt
# by a share of its own error. The tables of `bench intervals` set all four.
_BELOW, _ABOVE, _OF_GAIN, _OF_SCORE = 0.2, 0.3, 0.25, 0.6


def pooled_totals(
    features: np.ndarray, y: np.ndarray, layout: Schema, least: int, fewest_alike: int
) -> np.ndarray:
    """The exact totals of the cells, each row in one. Those under `least` rows join the largest."""
    shares = task_of(layout).cell_shares(y)
    cells, known = shares.argmax(axis=1), shares.any(axis=1)
    sizes = np.bincount(cells[known], minlength=shares.shape[1])
    cells = np.where(known & (sizes[cells] >= least), cells, sizes.argmax())
    common = without_rarities(features, cells, fewest_alike)
    return cell_totals(common, 1.0 * (cells[:, None] == np.arange(len(sizes))))


def stand_ins(
    asked: Simulation, statistics: Arrays, agreement: Agreement, features: np.ndarray
) -> Model:
    """A linear model for each purchase, from the sellers' statistics and the own `features`."""
    from marketplace.learning.private.stand_in import StandIn, linear_learner  # It is slow.

    stand_in = StandIn(Statistics.of(statistics), features, agreement.layout)
    weights = list(map(stand_in.train, np.array(asked.people), asked.noises, asked.seeds))
    return linear_learner(agreement.layout), np.array(weights)


def doubted_scores(scores: list[Score | None], agreement: Agreement) -> list[Score | None]:
    if agreement.own_rows:  # These scores only rank the purchases.
        return scores
    metric = get_metric(agreement.metric)
    perfect = metric.bounds[metric.link.greater_is_better]
    return [
        own
        and own.model_copy(update={"error": math.hypot(own.error, _DOUBT * (own.value - perfect))})
        for own in scores
    ]


def doubted(found: Assessment) -> Assessment:
    gain = found.blend.value - found.own.value
    doubts = _BELOW * found.own.error, math.hypot(_OF_GAIN * gain, _ABOVE * found.own.error)
    error = math.hypot(found.blend.error, _OF_SCORE * found.blend.error, max(doubts))
    blend = found.blend.model_copy(update={"error": error})
    reach = np.hypot(found.gain_reach, Z_90 * np.array(doubts))
    return found.model_copy(update={"blend": blend, "gain_reach": tuple(reach.tolist())})
