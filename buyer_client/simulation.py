"""The buyer's part under `privacy.epsilon`: its own cells, and trials that ask no seller."""

import math
from typing import TYPE_CHECKING

import numpy as np

from marketplace.federation.messages import (
    GAIN_MARGINS,
    Arrays,
    Assess,
    Assessment,
    Evaluate,
    Payload,
    Scores,
)
from marketplace.federation.private import Summarise, Summarised
from marketplace.learning.metrics import get_metric
from marketplace.learning.private.descent import round_noise
from marketplace.learning.private.stand_in import StandIn
from marketplace.learning.private.statistics import Statistics, exact_statistics
from marketplace.privacy.releases import get_release

if TYPE_CHECKING:
    from buyer_client.buyer import Buyer

# A stand-in is not the model that will be trained, so its scores get a further standard error: this
# share of what a score lacks to be perfect, or that share of a gain over the buyer's own model.
_DOUBT, _DOUBT_OF_GAIN = 0.1, 0.5
# The real model may gain or lose where its stand-in does neither: by this share of the own score's
# error, with which about 90% of the intervals hold on real tables.
_LEAST_DOUBT = 0.1


def summarise(buyer: "Buyer", request: Summarise) -> Payload:
    """The totals are noisy under a private release. Otherwise small cells join the largest."""
    terms, layout = request.agreement.terms, request.agreement.layout
    buyer.policy.check_release(terms.release)
    buyer.check_encoders(layout)
    count = buyer.pilot(terms)
    if get_release(terms.release).private:
        totals = buyer.private.statistics(request, count)["totals"]
    else:
        totals = exact_statistics(*buyer.private.features(count, layout), layout)["totals"]
        small = totals[:, -1] < max(buyer.policy.min_group, terms.release.group_size)
        largest, pooled = totals[:, -1].argmax(), totals[small].sum(axis=0)
        totals[small] = 0
        totals[largest] += pooled
    return Payload.of(Summarised(rows=count), totals=totals)


def simulate(buyer: "Buyer", request: Evaluate | Assess, arrays: Arrays) -> Payload:
    """Answer as if the models had come with the request."""
    agreement, asked = request.agreement, request.simulation
    assert asked is not None
    buyer.learner(agreement)
    features, _ = buyer.private.features(buyer.pilot(agreement.terms), agreement.layout)
    stand_in = StandIn(Statistics.of(arrays, agreement), features, agreement.layout)
    weights = [
        stand_in.train(rows, asked.rounds, round_noise(agreement, rows, asked.rounds), seed)
        for rows, seed in zip(map(np.array, asked.rows), asked.seeds, strict=True)
    ]
    plain = request.model_copy(update={"simulation": None})
    reply = buyer.serve(plain, {"weights": np.array(weights)})
    if isinstance(request, Assess):
        return Payload.of(doubted(Assessment.model_validate_json(reply.body)))
    if agreement.own_rows:  # These scores only rank the purchases.
        return reply
    metric = get_metric(agreement.metric)
    perfect = metric.bounds[metric.link.greater_is_better]
    scores = [
        own
        and own.model_copy(update={"error": math.hypot(own.error, _DOUBT * (own.value - perfect))})
        for own in Scores.model_validate_json(reply.body).scores
    ]
    return Payload.of(Scores(scores=scores))


def doubted(found: Assessment) -> Assessment:
    gain = found.blend.value - found.own.value
    doubt = math.hypot(_DOUBT_OF_GAIN * gain, _LEAST_DOUBT * found.own.error)
    blend = found.blend.model_copy(update={"error": math.hypot(found.blend.error, doubt)})
    reach = np.hypot(found.gain_reach, np.multiply(GAIN_MARGINS, doubt))
    return found.model_copy(update={"blend": blend, "gain_reach": tuple(reach.tolist())})
