"""Under a guarantee the platform plays for a seller, on rows made up from its noisy statistics."""

import math
from itertools import starmap

import numpy as np

from marketplace.federation.messages import Play, Played, Simulation
from marketplace.learning.examples import Examples
from marketplace.learning.play import played
from marketplace.learning.private.features import usual_length
from marketplace.learning.private.stand_in import StandIn, linear_learner
from marketplace.learning.private.statistics import Statistics
from marketplace.seeds import generator
from marketplace.split import Split
from marketplace.tasks import task_of

_JUDGES, _ROWS = 1_500, 2_000  # made-up rows: to judge by, and to show how features spread
_MOST_ROWS = 2_000  # of the buyer's, beyond which a linear model has nothing to show


class Understudy:
    """It needs the `products`. `thinned` are the statistics that the buyer has had."""

    def __init__(self, request: Play, statistics: Statistics, thinned: Statistics) -> None:
        self._layout, self._read = request.agreement.layout, statistics.read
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
        people = self._read * (np.arange(len(self._read)) == seller)
        features, cells = self._whole.rows_along(weights[-1], people, _JUDGES + 4 * rows, self._rng)
        layout, order = self._layout, self._rng.permutation(len(cells))
        x, y = features[order] * usual_length(layout), task_of(layout).cells[cells[order]]
        examples = Examples(x.astype(np.float32), y, Split(len(y)), layout)
        return played(self._request, [(linear_learner(layout), weights)], examples, _JUDGES)
