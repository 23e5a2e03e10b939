"""Small markets whose true scores are a known formula, and a loop that runs a selector on them."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from marketplace.ot.distance import Landscape
from marketplace.ot.measure import Measure
from marketplace.selection.market import Market


def toy_market(sellers=3, prices=None, seed=0):
    """Even sellers lie on the buyer's data, each on one half. Odd sellers lie far off."""
    rng = np.random.default_rng(seed)

    def cloud(*centres):
        return Measure.uniform(np.vstack([rng.normal(c, 0.3, (8, 2)) for c in centres]))

    offers = [cloud((0, 4) if n % 2 else (n % 4 - 1, 0)) for n in range(sellers)]
    landscape, each = Landscape(offers, cloud((-1, 0), (1, 0))), np.ones(sellers, dtype=int)
    return Market(landscape, 5000 * each, 1000 * each, 10 * each, prices)


def true_accuracy(market, mixture, size, slope=0.6):
    """The logit falls by `slope` for each unit of distance, and rises with the size."""
    return expit(2.8 - slope * market.landscape.at(mixture).value - 3 * size**-0.3)


def run(selector, score, error=0.012):
    """Answer every trial with `score(trial)`, and return the recommendation."""
    while trials := selector.ask():
        selector.tell([replace(trial, score=score(trial), error=error) for trial in trials])
    return selector.recommend()
