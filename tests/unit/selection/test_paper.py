"""The paper's selector, on scores that follow eq. 8 and eq. 27 exactly."""

import numpy as np
import pytest

from marketplace.errors import MarketError
from marketplace.selection.link import Logit, NegativeLog
from marketplace.selection.market import Goal
from marketplace.selection.paper import PaperSelector
from tests.unit.selection.toy import run, toy_market

MARKET = toy_market()
POOR_START = np.array([0.08, 0.86, 0.06])


def law(mixture, size):
    """How much more rows help depends on the mixture, so the two sizes need their own fits."""
    distance = MARKET.landscape.at(mixture).value
    return 0.3 + (0.06 - 0.01 * distance) * np.log(size) - 0.02 * distance


def paper(goal, link=None, start=POOR_START):
    rng = np.random.default_rng(0)
    return PaperSelector(MARKET, goal, link or Logit(), "fedavg", 30, rng, "enhanced", start)


@pytest.mark.parametrize(
    ("link", "to_score", "start"),
    [(Logit(), lambda value: value, POOR_START), (NegativeLog(), lambda value: 1 - value, None)],
)
def test_it_is_exact_where_its_assumptions_hold(link, to_score, start):
    selector = paper(Goal(4000), link, start)
    found = run(selector, lambda trial: to_score(law(trial.mixture, trial.rows.sum())))
    purchase = found.purchase
    assert purchase.mixture == pytest.approx([0.5, 0, 0.5], abs=0.02)
    assert purchase.predicted.score == pytest.approx(to_score(law(purchase.mixture, 4000)), 1e-3)
    assert purchase.predicted.low is None and purchase.predicted.high is None
    curve = found.optimizer.curve(purchase)
    expected = [to_score(law(purchase.mixture, point.budget)) for point in curve]
    assert [point.predicted.score for point in curve] == pytest.approx(expected, 1e-3)


def test_its_one_wave_is_at_two_sizes_within_the_pilots():
    selector = paper(Goal(4000))
    found = run(selector, lambda trial: law(trial.mixture, trial.rows.sum()))
    [wave] = selector.waves
    assert [selector.trial_budget(trial) for trial in wave] == [1000, 500] * 15
    assert all((trial.rows <= MARKET.pilot).all() for trial in wave)
    assert selector.formal_budget(found.purchase) == 4000
    assert found.path[0] == pytest.approx(POOR_START)


def test_a_target_is_met_at_the_size_that_eq_8_gives():
    selector = paper(Goal(15_000, target=0.74, exact=False))
    purchase = run(selector, lambda trial: law(trial.mixture, trial.rows.sum())).purchase
    assert purchase.reaches and purchase.budget > 2000
    assert law(purchase.mixture, purchase.budget) == pytest.approx(0.74, abs=0.001)


def test_it_refuses_to_project_from_one_size():
    with pytest.raises(MarketError, match="one of the two scales"):
        run(paper(Goal(4000)), lambda trial: 0.8 if trial.rows.sum() == 500 else None)
