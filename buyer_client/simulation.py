"""The buyer's part under `privacy.epsilon`: its own cells, and trials that ask no seller."""

import math

import numpy as np

from marketplace.federation.messages import (
    Agreement,
    Arrays,
    Assessment,
    Score,
    Simulation,
    model_arrays,
)
from marketplace.learning.metrics import get_metric
from marketplace.learning.private.descent import round_noise
from marketplace.learning.private.statistics import Statistics, exact_statistics
from marketplace.schema import Schema
from marketplace.selection.surrogate import Z_90

# A stand-in is not the model that will be trained, so its scores get a further standard error: this
# share of what a score lacks to be perfect, or that share of a gain over the buyer's own model.
# The real model may also gain or lose where its stand-in does neither, by the last share of the own
# score's error. The last two were set by the tables of `bench intervals`.
_DOUBT, _DOUBT_OF_GAIN, _LEAST_DOUBT = 0.1, 0.5, 0.2


def pooled_totals(features: np.ndarray, y: np.ndarray, layout: Schema, least: int) -> np.ndarray:
    """The exact totals of the cells. Those of fewer than `least` rows join the largest."""
    totals = exact_statistics(features, y, layout)["totals"]
    small = totals[:, -1] < least
    largest, pooled = totals[:, -1].argmax(), totals[small].sum(axis=0)
    totals[small] = 0
    totals[largest] += pooled
    return totals


def stand_ins(
    asked: Simulation, statistics: Arrays, agreement: Agreement, features: np.ndarray
) -> Arrays:
    """A model for each purchase, from the sellers' statistics and the buyer's own `features`."""
    from marketplace.learning.private.stand_in import StandIn  # It loads scikit-learn.

    stand_in = StandIn(Statistics.of(statistics, agreement), features, agreement.layout)
    weights = [
        stand_in.train(rows, asked.rounds, round_noise(agreement, rows, asked.rounds), seed)
        for rows, seed in zip(map(np.array, asked.rows), asked.seeds, strict=True)
    ]
    return model_arrays([np.array(weights)])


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
    doubt = math.hypot(_DOUBT_OF_GAIN * gain, _LEAST_DOUBT * found.own.error)
    blend = found.blend.model_copy(update={"error": math.hypot(found.blend.error, doubt)})
    reach = np.hypot(found.gain_reach, Z_90 * doubt)
    return found.model_copy(update={"blend": blend, "gain_reach": tuple(reach.tolist())})
