"""Under a guarantee the platform plays for a seller, on rows made up from its noisy statistics."""

import math
from itertools import starmap

import numpy as np

from marketplace.federation.messages import Play, Played, Simulation
from marketplace.learning.delivered import estimates_by_purchase
from marketplace.learning.examples import Examples
from marketplace.learning.kinship import kinship
from marketplace.learning.play import played
from marketplace.learning.private.features import usual_length
from marketplace.learning.private.stand_in import StandIn, linear_learner
from marketplace.learning.private.statistics import Cells, Statistics
from marketplace.seeds import generator
from marketplace.split import Split
from marketplace.tasks import task_of

_JUDGES, _ROWS = 1_500, 2_000  # made-up rows: to judge by, and to show how features spread
_MOST_ROWS = 2_000  # of the buyer's, beyond which a linear model has nothing to show
_DOUBT = 2.0  # At 1 a seller's signal is unbiased, but one of shuffled labels often shows some.


class Understudy:
    """It needs the `products`. `thinned` are the statistics that the buyer has had."""

    def __init__(self, request: Play, statistics: Statistics, thinned: Statistics) -> None:
        self._layout, self._statistics = request.agreement.layout, statistics
        self._rng = generator(request.agreement.terms.seed, "understudy")
        features = statistics.made_up_features(_ROWS, self._rng)
        self._whole, self._thinned = (
            StandIn(own, features, self._layout) for own in (statistics, thinned)
        )
        # Made-up rows are independent. Those of a group are worth more than one, and less than all.
        rows = round(math.sqrt(request.rows * (request.groups or request.rows)))
        self._request = request.model_copy(update={"rows": rows, "groups": None})

    def play(self, seller: int, asked: Simulation) -> Played:
        """The first purchase is of the thinned statistics, and the last is the largest."""
        if (rows := self._request.rows) > _MOST_ROWS:
            return Played()
        first, *rest = zip(np.array(asked.people), asked.noises, asked.seeds, strict=True)
        weights = np.array([self._thinned.train(*first), *starmap(self._whole.train, rest)])
        read = self._statistics.read
        cells = self._statistics.pooled(read * (np.arange(len(read)) == seller))
        examples = self._examples(weights[-1], cells, _DOUBT, _JUDGES + 4 * rows)
        return played(self._request, [(linear_learner(self._layout), weights)], examples, _JUDGES)

    def sit_in(self, buyer: Statistics, asked: Simulation) -> Played:
        """How the half of the buyer's rows in its release goes with a model that it may not see."""
        weights = self._whole.train(np.array(asked.people[0]), asked.noises[0], asked.seeds[0])
        examples = self._examples(weights, buyer.pooled(buyer.read), 0, _JUDGES)
        [said] = estimates_by_purchase([(linear_learner(self._layout), weights[None])], examples.x)
        error = math.sqrt(2 / self._request.rows)
        return Played(full_size=kinship(examples, said).model_copy(update={"error": error}))

    def _examples(self, weights: np.ndarray, cells: Cells, doubt: float, count: int) -> Examples:
        features, drawn = self._whole.rows_along(weights, cells, doubt, count, self._rng)
        layout, order = self._layout, self._rng.permutation(len(drawn))
        x, y = features[order] * usual_length(layout), task_of(layout).cells[drawn[order]]
        return Examples(x.astype(np.float32), y, Split(len(y)), layout)
