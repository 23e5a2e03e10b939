"""The selectors on markets whose true scores are a known formula."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from marketplace.ot.distance import Landscape
from marketplace.ot.measure import Measure
from marketplace.selection import estimators, paper
from marketplace.selection.ascent import least_distance
from marketplace.selection.correlation import rank_correlation
from marketplace.selection.guarded import GuardedSelector
from marketplace.selection.market import Goal, Market, Outcome
from marketplace.selection.mixtures import apportion, project
from marketplace.selection.shapley import shapley
from marketplace.selection.surrogate import Points, Scale


def toy(sellers=3, prices=None, seed=0):
    """Even sellers lie on the buyer's data, each on one half. Odd sellers lie far off."""
    rng = np.random.default_rng(seed)

    def cloud(*centres):
        return Measure.uniform(np.vstack([rng.normal(c, 0.3, (8, 2)) for c in centres]))

    offers = [cloud((0, 4) if n % 2 else (n % 4 - 1, 0)) for n in range(sellers)]
    landscape, each = Landscape(offers, cloud((-1, 0), (1, 0))), np.ones(sellers, dtype=int)
    return Market(landscape, 5000 * each, 1000 * each, 10 * each, prices)


def truth(market, mixture, size, slope=0.6):
    return expit(2.8 - slope * market.landscape.at(mixture).value - 3 * size**-0.3)


def guarded(market, goal, seed=0, slope=0.6, strategies=("fedavg",), edge=None, trials=40):
    rng, waves = np.random.default_rng(seed), []

    def run_wave(wave):
        waves.append(wave)
        outcomes = []
        for trial in wave:
            bonus = (edge or {}).get(trial.strategy, 0.0)
            score = truth(market, trial.mixture, trial.size, slope) + rng.normal(0, 0.006)
            distance = market.landscape.at(trial.mixture).value
            outcomes.append(
                Outcome(trial, distance, None if bonus is None else score + bonus, 0.012)
            )
        return outcomes

    selector = GuardedSelector(market, goal, Scale(False), strategies, run_wave, rng)
    return selector.select(trials), waves


@pytest.mark.parametrize("seed", range(10))
def test_projection_is_the_nearest_capped_mixture(seed):
    rng = np.random.default_rng(seed)
    point, caps = rng.normal(size=5), rng.uniform(0.21, 0.8, 5)
    expected = minimize(
        lambda p: ((p - point) ** 2).sum(),
        np.full(5, 0.2),
        bounds=[(0, cap) for cap in caps],
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        tol=1e-12,
    ).x
    assert project(point, caps) == pytest.approx(expected, abs=1e-5)


def test_whole_rows_keep_the_total_and_every_limit():
    rng = np.random.default_rng(0)
    for _ in range(500):
        count = rng.integers(1, 12)
        least, most = rng.integers(1, 20, count), rng.integers(40, 300, count)
        total, mixture = rng.integers(20, most.sum() + 1), rng.dirichlet(np.full(count, 0.3))
        rows = apportion(mixture, total, least, most)
        assert rows.sum() == total
        assert ((rows == 0) | (least <= rows) & (rows <= most)).all()
        if (mixture * total <= most).all() and (mixture * total >= least).all():
            assert np.abs(rows - mixture * total).max() < 1


@pytest.mark.parametrize("seed", range(4))
def test_least_distance_is_no_worse_than_a_fine_grid(seed):
    landscape, caps = toy(seed=seed).landscape, np.array([0.4, 1, 1])
    grid = [(a, b, 40 - a - b) for a in range(17) for b in range(41 - a)]
    found = least_distance(landscape, caps)[-1]
    assert found[0] <= 0.4 + 1e-9
    assert landscape.at(found).value <= 1.001 * landscape.values(np.array(grid) / 40).min()


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("affine", lambda p, w: 0.9 - 0.1 * w),
        ("enhanced", lambda p, w: (p[:, 0] ** 2 - p[:, 1] + 0.2) * w + 0.3 * p[:, 2]),
        ("delta", lambda p, w: p[:, 0] - 0.2 * w),
        ("linear", lambda p, w: p @ [0.2, 0.5, 0.9]),
        ("pseudo_quadratic", lambda p, w: p[:, 0] ** 2 - p[:, 1]),
        ("quadratic", lambda p, w: p[:, 0] * p[:, 1] - p[:, 2] ** 2),
        ("rational", lambda p, w: (1 / (p @ [[9, 1, 2], [2, 7, 1], [1, 3, 8]])).sum(axis=1)),
        ("aggwad", lambda p, w: 1 - 0.1 * p @ [1, 2, 3]),
    ],
)
def test_each_estimator_recovers_its_own_form(name, formula):
    rng = np.random.default_rng(0)
    points = Points(rng.dirichlet(np.ones(3), 60), rng.uniform(1, 3, 60), np.full(60, 500.0))
    values = formula(points.mixtures, points.distances)
    fitted = estimators.fit(name, points[:45], values[:45], np.array([1.0, 2, 3]))
    assert fitted(points[45:]) == pytest.approx(values[45:], abs=0.01)


def test_the_papers_selector_is_exact_where_its_assumptions_hold():
    market = toy()

    def law(mixture, size):
        return 0.3 + 0.05 * np.log(size) - 0.1 * market.landscape.at(mixture).value

    def run_wave(trials):
        at = market.landscape.at
        return [Outcome(t, at(t.mixture).value, law(t.mixture, t.rows.sum())) for t in trials]

    trials = paper.random_trials(market, 30, "fedavg", np.random.default_rng(0))
    assert all((trial.rows <= market.pilot).all() for trial in trials)
    start, scale = np.array([[0.08, 0.86, 0.06]]), Scale(False, bounded=False)
    choice = paper.select(market, Goal(4000), scale, trials, run_wave, "enhanced", start)
    assert choice.plan.mixture == pytest.approx([0.5, 0, 0.5], abs=0.02)
    expected = law(choice.plan.mixture, 4000)
    assert choice.optimizer.predict(choice.plan).score == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("sellers", [2, 3, 10, 100])
def test_guarded_avoids_bad_sellers_and_knows_what_it_will_get(sellers):
    market = toy(sellers)
    choice, waves = guarded(market, Goal(4000))
    assert [len(wave) for wave in waves] == [16, 12, 12]
    assert choice.beats_even and choice.plan.budget == 4000
    assert choice.plan.mixture[1::2].sum() < 0.05
    predicted = choice.optimizer.predict(choice.plan)
    assert predicted.low < truth(market, choice.plan.mixture, 4000) < predicted.high < 1
    assert any(trial.mixture == pytest.approx(market.even, abs=0.01) for trial in waves[-1])


def test_guarded_keeps_the_even_split_when_mixtures_do_not_matter():
    kept = [guarded(toy(), Goal(1500), seed, slope=0)[0] for seed in range(12)]
    even = [c for c in kept if c.beats_even is False and c.plan.rows.tolist() == [500] * 3]
    assert len(even) >= 9


@pytest.mark.parametrize("trials", range(1, 12))
def test_guarded_never_runs_more_trials_than_allowed(trials):
    assert sum(map(len, guarded(toy(), Goal(900), trials=trials)[1])) == trials


@pytest.mark.parametrize("trials", [2, 3, 4, 5, 7])
def test_guarded_buys_no_mixture_that_it_has_not_tried(trials):
    choice, waves = guarded(toy(), Goal(900), slope=-0.3, trials=trials)  # distance misleads here
    gaps = [np.abs(t.mixture - choice.plan.mixture).sum() for wave in waves for t in wave]
    assert min(gaps) < 0.06


@pytest.mark.parametrize("seed", range(6))
def test_more_rows_are_never_predicted_to_harm(seed):
    market, rng = toy(), np.random.default_rng(seed)

    def pure_noise(wave):
        at = market.landscape.at
        return [Outcome(t, at(t.mixture).value, rng.normal(0.8, 0.02), 0.02) for t in wave]

    choice = GuardedSelector(market, Goal(900), Scale(False), ["fedavg"], pure_noise, rng).select(
        12
    )
    scores = [prediction.score for _, prediction in choice.optimizer.curve(choice.plan)]
    assert scores == sorted(scores) and scores[0] < scores[-1]


def test_a_target_is_met_with_few_rows_or_called_unreachable():
    market, anything = toy(), Goal(15_000, exact=False)
    easy, hard = (guarded(market, replace(anything, target=t))[0].plan for t in (0.85, 0.99))
    assert easy.reaches and truth(market, easy.mixture, easy.budget) >= 0.85
    assert truth(market, easy.mixture, easy.budget / 5) < 0.85
    assert hard.reaches is False


def test_money_goes_to_the_cheap_one_of_two_equal_sellers():
    market = toy(5, prices=np.array([1.0, 0.1, 0.1, 0.1, 0.1]))
    choice, _ = guarded(market, Goal(25_000, spend=60.0, exact=False))
    assert 55 < market.cost(choice.plan.rows) <= 60
    assert choice.plan.rows[4] > 5 * choice.plan.rows[0]
    frontier = choice.optimizer.frontier(choice.plan, choice.candidates)
    steps = np.diff([(market.cost(plan.rows), guess.score) for plan, guess in frontier], axis=0)
    assert len(frontier) > 4 and (steps > 0).all()


def test_auto_picks_the_best_aggregator_that_does_not_diverge():
    edge = {"fedavg": -0.05, "fedprox": -0.05, "scaffold": None, "fednova": 0.0}
    choice, waves = guarded(toy(), Goal(3000), strategies=list(edge), edge=edge)
    assert choice.strategy == "fednova"
    assert {trial.strategy for trial in waves[0]} == set(edge)
    assert "scaffold" not in {trial.strategy for wave in waves[1:] for trial in wave}


def test_shapley_values_equal_the_mean_over_all_orders():
    weights = np.array([3.0, 1, 1, 0])

    def worth(members):
        return np.sqrt(members @ weights)[None]

    expected = np.zeros(4)
    for order in itertools.permutations(range(4)):
        expected[list(order)] += np.diff(np.sqrt(np.cumsum(weights[list(order)])), prepend=0) / 24
    assert shapley(worth, 4, np.random.default_rng(0)).values == pytest.approx(expected)


def test_sampled_shapley_values_add_up_and_state_their_error():
    weights = np.arange(1.0, 21)
    found = shapley(lambda m: (m @ weights)[None] ** 3, 20, np.random.default_rng(0))
    total, squares = weights.sum(), (weights**2).sum()
    # Each term w_i w_j w_k of the cube is shared equally among its distinct players.
    rest, rest_squares = total - weights, squares - weights**2
    exact = weights**3 + 1.5 * weights * (weights * rest + rest_squares)
    exact += weights * (rest**2 - rest_squares)
    assert found.values.sum() == pytest.approx(total**3)
    assert np.mean(np.abs(found.values - exact) < 2 * found.errors) >= 0.8
    assert (found.errors < 0.3 * exact).all()


def test_the_correlations_interval_covers_about_nine_times_in_ten():
    rng, true = np.random.default_rng(0), 6 / np.pi * np.arcsin(-0.35)
    draws = rng.multivariate_normal([0, 0], [[1, -0.7], [-0.7, 1]], (400, 16))
    found = [rank_correlation(*draw.T) for draw in draws]
    assert 0.85 < np.mean([c.low <= true <= c.high for c in found]) < 0.97
