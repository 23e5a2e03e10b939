"""The guarded selector, from its first wave to its recommendation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from marketplace.errors import MarketError
from marketplace.selection.guarded import GuardedSelector
from marketplace.selection.link import Logit, NegativeLog
from marketplace.selection.market import Goal
from marketplace.selection.purchase import Purchase
from tests.unit.selection.toy import run, toy_market, true_accuracy


def selector_for(market, goal, trials=40, seed=0, link=None, strategies=("fedavg",)):
    rng = np.random.default_rng(seed)
    return GuardedSelector(market, goal, link or Logit(), strategies, trials, rng)


def guarded(market, goal, trials=40, seed=0, slope=0.6, bonuses=None):
    """Select on noisy true scores. A strategy whose bonus is None always diverges."""
    bonuses = bonuses or {"fedavg": 0.0}
    selector = selector_for(market, goal, trials, seed, strategies=list(bonuses))

    def score(trial):
        noisy = true_accuracy(market, trial.mixture, trial.size, slope)
        noisy += selector.rng.normal(0, 0.006)
        return None if bonuses[trial.strategy] is None else noisy + bonuses[trial.strategy]

    return run(selector, score), selector.waves


@pytest.mark.parametrize(("own", "stays"), [(0.97, False), (0.8, True)])
def test_a_budget_that_adds_nothing_to_the_blend_still_avoids_the_poor_seller(own, stays):
    market = toy_market()
    selector = selector_for(market, Goal(budget=2000))

    def scored(trial):
        alone = replace(trial, score=true_accuracy(market, trial.mixture, trial.size), error=0.012)
        blend = selector.rng.normal(0.97, 0.002)
        return replace(trial, score=blend, error=0.005, own=own, unblended=alone)

    while trials := selector.ask():
        selector.tell(list(map(scored, trials)))
    purchase = selector.recommend().purchase
    assert purchase.by_unblended != stays
    assert purchase.mixture[1] == pytest.approx(1 / 3 if stays else 0, abs=0.1)


def gap_to_nearest_scored_trial(purchase, waves):
    scored = [trial for wave in waves for trial in wave if trial.score is not None]
    return min(np.abs(trial.mixture - purchase.mixture).sum() for trial in scored)


@pytest.mark.parametrize(("lead", "stays"), [(0.03, True), (0.2, False)])
def test_a_lead_within_the_luck_of_the_buyers_rows_does_not_move_the_purchase(lead, stays):
    selector = GuardedSelector(
        toy_market(), Goal(900), Logit(), ["fedavg"], 20, np.random.default_rng(0), lucky=True
    )
    found = run(selector, lambda trial: 0.7 + lead * trial.mixture[0], error=0.025)
    assert (found.purchase.rows.tolist() == [300] * 3) == stays


@pytest.mark.parametrize("sellers", [2, 3, 10, 100])
def test_it_avoids_bad_sellers_and_knows_what_it_will_get(sellers):
    market = toy_market(sellers)
    found, waves = guarded(market, Goal(4000))
    purchase, predicted = found.purchase, found.purchase.predicted
    assert [len(wave) for wave in waves] == [16, 12, 12]
    assert found.beats_even_split and purchase.budget == found.even_split.budget == 4000
    assert found.even_split.predicted.score < predicted.score
    assert purchase.mixture[1::2].sum() < 0.05
    assert predicted.low < true_accuracy(market, purchase.mixture, 4000) < predicted.high < 1
    assert predicted.high - predicted.low < 0.1
    assert any(trial.mixture == pytest.approx(market.even, abs=0.01) for trial in waves[-1])


def test_it_lowers_an_error():
    market = toy_market()
    selector = selector_for(market, Goal(4000), trials=20, link=NegativeLog())
    purchase = run(selector, lambda t: 1 - true_accuracy(market, t.mixture, t.size)).purchase
    truth = 1 - true_accuracy(market, purchase.mixture, 4000)
    assert purchase.mixture[1] < 0.05
    assert 0 < purchase.predicted.low < truth < purchase.predicted.high


@pytest.mark.parametrize("trials", range(1, 12))
def test_it_runs_exactly_the_trials_allowed(trials):
    assert sum(map(len, guarded(toy_market(), Goal(900), trials)[1])) == trials


def test_it_learns_from_the_trials_told_rather_than_those_asked():
    market, told = toy_market(), np.array([0.0, 1.0, 0.0])
    selector = selector_for(market, Goal(900), trials=4)
    even, *others = selector.ask()
    moved = [replace(t, mixture=told, rows=900 * told, score=0.3, error=0.01) for t in others]
    selector.tell([replace(even, score=0.8, error=0.01), *moved])
    predicted = selector.recommend().optimizer.with_prediction(Purchase(900 * told)).predicted
    assert selector.ask() == [] and predicted.score == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize(
    ("goal", "trial_budget", "formal_budget"),
    [
        (Goal(900), 900, 900),
        (Goal(14_000), 12_000, 14_000),
        (Goal(15_000, target=0.8, exact=False), 6000, 6000),
    ],
)
def test_training_takes_the_steps_of_a_typical_purchase(goal, trial_budget, formal_budget):
    selector = selector_for(toy_market(), goal)
    assert {selector.trial_budget(trial) for trial in selector.ask()} == {trial_budget}
    assert selector.formal_budget(Purchase(np.array([100, 0, 100]))) == formal_budget
    assert selector.formal_budget(Purchase(np.full(3, 5000))) == 15_000


def test_it_keeps_the_even_split_when_mixtures_do_not_matter():
    found = [guarded(toy_market(), Goal(1500), seed=seed, slope=0)[0] for seed in range(12)]
    kept = [f for f in found if f.beats_even_split is False]
    assert len(kept) >= 9
    assert all(f.purchase.rows.tolist() == [500] * 3 for f in kept)


def test_it_leaves_the_even_split_just_when_another_mixture_is_95_percent_sure_to_be_better():
    """With two trials there is one rival. Its lead is raised until the guard lets it through."""
    market, sure_enough, too_unsure = toy_market(), [], []
    for lead in np.linspace(0, 0.06, 21):
        selector = selector_for(market, Goal(900), trials=2)
        found = run(selector, lambda t, lead=lead: 0.8 + lead * (t.mixture[1] < 0.2))
        pair = found.optimizer.points([Purchase(trial.rows) for trial in selector.waves[0]])
        even, rival = found.optimizer.surrogate.mean(pair)
        covariance = found.optimizer.surrogate.covariance(pair)
        probability = norm.cdf((rival - even) / np.sqrt(covariance.trace() - 2 * covariance[0, 1]))
        assert found.beats_even_split == (found.purchase.rows.tolist() != [300] * 3)
        (sure_enough if found.beats_even_split else too_unsure).append(probability)
    assert 0.93 < max(too_unsure) < 0.95 < min(sure_enough) < 0.97


@pytest.mark.parametrize("trials", [2, 3, 4, 5, 7])
def test_it_buys_no_mixture_that_it_has_not_tried(trials):
    """Here the distance misleads, and the fit's best guess lies far beyond the trials."""
    found, waves = guarded(toy_market(), Goal(900), trials, slope=-0.3)
    assert gap_to_nearest_scored_trial(found.purchase, waves) < 0.06


def test_a_mixture_that_the_fit_favours_is_not_bought_without_a_trial():
    """The score rises as the far seller's share falls, but no trial goes below a share of 20%."""
    market = toy_market()
    selector = selector_for(market, Goal(900), trials=4)
    shares = [np.array([1 - far, 2 * far, 1 - far]) / 2 for far in (1 / 3, 0.8, 0.6, 0.2)]
    selector.tell(
        [
            replace(t, mixture=p, rows=900 * p, score=true_accuracy(market, p, 900), error=0.002)
            for t, p in zip(selector.ask(), shares, strict=True)
        ]
    )
    found = selector.recommend()
    untried = found.optimizer.with_prediction(Purchase(np.array([450, 0, 450])))
    assert untried.predicted.score > found.purchase.predicted.score + 0.02
    assert gap_to_nearest_scored_trial(found.purchase, selector.waves) < 0.06


def test_a_trial_that_diverged_does_not_count_as_trying_its_mixture():
    market = toy_market()
    selector = selector_for(market, Goal(900), trials=12)

    def score(trial):
        """The last wave diverges, except for the even split."""
        if len(selector.waves) == 2 and trial.mixture != pytest.approx(market.even, abs=0.01):
            return None
        return true_accuracy(market, trial.mixture, trial.size)

    assert gap_to_nearest_scored_trial(run(selector, score).purchase, selector.waves) < 0.06


@pytest.mark.parametrize("seed", range(6))
def test_more_rows_are_never_predicted_to_harm(seed):
    selector = selector_for(toy_market(), Goal(900), trials=12, seed=seed)
    found = run(selector, lambda trial: selector.rng.normal(0.8, 0.02), error=0.02)
    scores = [point.predicted.score for point in found.optimizer.curve(found.purchase)]
    assert len(scores) > 10 and scores == sorted(scores)


def test_the_curve_follows_a_real_learning_curve():
    market = toy_market()
    found, _ = guarded(market, Goal(2000))
    curve = found.optimizer.curve(found.purchase)
    scores = np.array([point.predicted.score for point in curve])
    truths = np.array([true_accuracy(market, point.mixture, point.budget) for point in curve])
    assert curve[0].budget == 200 and curve[-1].budget > 8000
    assert scores == pytest.approx(truths, abs=0.01)
    assert scores[-1] - scores[0] == pytest.approx(truths[-1] - truths[0], rel=0.25)


def test_a_target_is_met_with_few_rows_or_called_unreachable():
    market, anything = toy_market(), Goal(15_000, exact=False)
    easy, hard = (guarded(market, replace(anything, target=t))[0].purchase for t in (0.85, 0.99))
    assert easy.reaches and true_accuracy(market, easy.mixture, easy.budget) >= 0.85
    assert true_accuracy(market, easy.mixture, easy.budget / 5) < 0.85
    assert hard.reaches is False


def test_money_goes_to_the_cheap_one_of_two_equal_sellers():
    market = toy_market(5, prices=np.array([1.0, 0.1, 0.1, 0.1, 0.1]))
    found, _ = guarded(market, Goal(25_000, spend=60.0, exact=False))
    assert 55 < market.cost(found.purchase.rows) <= 60
    assert found.purchase.rows[4] > 5 * found.purchase.rows[0]
    frontier = found.optimizer.frontier(found.purchase, found.candidates)
    steps = np.diff([(market.cost(p.rows), p.predicted.score) for p in frontier], axis=0)
    assert len(frontier) > 4 and (steps > 0).all()


def test_it_picks_the_best_strategy_that_does_not_diverge():
    bonuses = {"fedavg": -0.05, "fedprox": -0.05, "scaffold": None, "fednova": 0.0}
    found, waves = guarded(toy_market(), Goal(3000), bonuses=bonuses)
    assert found.strategy == "fednova"
    assert {trial.strategy for trial in waves[0]} == set(bonuses)
    assert "scaffold" not in {trial.strategy for wave in waves[1:] for trial in wave}


def test_it_gives_up_when_every_trial_diverges():
    with pytest.raises(MarketError, match="every trial diverged"):
        guarded(toy_market(), Goal(900), bonuses={"fedavg": None})
