"""The links between scores and utilities."""

import numpy as np
import pytest
from scipy.stats import binomtest

from marketplace.selection.link import Identity, Logit, NegativeLog


@pytest.mark.parametrize(
    "link", [Logit(), Logit(-1, 1), NegativeLog(), Identity(), Identity(False)]
)
def test_a_link_has_the_inverse_the_direction_and_the_slope_that_it_states(link):
    scores, step = np.array([0.05, 0.5, 0.9]), 1e-7
    assert link.score(link.utility(scores)) == pytest.approx(scores)
    derivative = (link.utility(scores + step) - link.utility(scores)) / step
    sign = 1 if link.greater_is_better else -1
    assert sign * derivative == pytest.approx(link.slope(scores), rel=1e-4)


@pytest.mark.parametrize("link", [Logit(), NegativeLog()])
def test_a_perfect_or_hopeless_score_stays_finite(link):
    scores = np.array([0.0, 1.0])
    assert np.isfinite([link.utility(scores), link.slope(scores)]).all()


def test_a_logit_between_minus_one_and_one_is_fishers_transformation():
    scores = np.array([-0.9, 0.0, 0.3])
    assert Logit(-1, 1).utility(scores) == pytest.approx(2 * np.arctanh(scores))


@pytest.mark.parametrize("mistakes", [0, 1, 2, 8])
def test_a_nearly_perfect_score_leaves_as_much_doubt_as_wilsons_interval(mistakes):
    link, score, smoothed = Logit(), 1 - mistakes / 400, (mistakes + 1) / 402
    spread = link.spread(score, np.sqrt(smoothed * (1 - smoothed) / 400))
    low = link.score(link.utility(score) - 1.645 * spread)
    wilson = binomtest(400 - mistakes, 400).proportion_ci(0.9, "wilson").low
    assert low == pytest.approx(wilson, abs=0.003)
