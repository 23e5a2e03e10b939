"""release=dp on neighbouring data sets, as an attacker who knows both would test it."""

import random

import numpy as np
import pytest
from scipy.stats import norm

from marketplace.privacy import mechanisms
from marketplace.privacy.guarantee import precision_of
from marketplace.privacy.mechanisms import Noise, common_names, rough_moments
from marketplace.privacy.releases.dp import noisy_summary
from marketplace.schema import Schema

EPSILON, DELTA, DRAWS = 1.0, 1e-3, 4000
NOISE = Noise(precision_of(EPSILON, DELTA), DELTA / 100)
LAYOUT = Schema(kind="array", shape=(2,), task="classification", labels=["0", "1"])


@pytest.fixture
def seeded(monkeypatch):
    monkeypatch.setattr(mechanisms, "_SYSTEM", random.Random(0))


def least_delta(one, other):
    """The delta that a test between two normal samples needs at EPSILON (Balle and Wang, 2018)."""
    gap = abs(np.mean(one) - np.mean(other)) / np.std(one) - 3 * np.sqrt(2 / len(one))
    gap = max(gap, 1e-6)
    return norm.cdf(gap / 2 - EPSILON / gap) - np.exp(EPSILON) * norm.cdf(-gap / 2 - EPSILON / gap)


def needed_by_the_summary():
    """One row is a far outlier, on one side in one data set and on the other in its neighbour."""

    def observed(side):
        z, y = np.zeros((400, 2)), np.arange(400) % 2
        z[0, 0] = 30 * side
        summaries = (noisy_summary(z, y, np.ones(400), LAYOUT, NOISE)[0] for _ in range(DRAWS))
        return [summary.points[0, 0] * summary.mass[0] for summary in summaries]

    return least_delta(observed(1), observed(-1))


def test_the_summary_keeps_its_promise(seeded):
    assert needed_by_the_summary() <= DELTA


def test_that_test_fails_when_the_noise_is_too_small(seeded, monkeypatch):
    sigma = Noise.sigma
    monkeypatch.setattr(Noise, "sigma", lambda noise, sensitivity: sigma(noise, sensitivity) / 2)
    assert needed_by_the_summary() > DELTA


def test_that_test_fails_when_clipping_is_removed(seeded, monkeypatch):
    monkeypatch.setattr(mechanisms, "clip", lambda rows: rows)
    assert needed_by_the_summary() > DELTA


@pytest.mark.parametrize("seed", range(10))
def test_replacing_any_row_moves_no_query_beyond_its_stated_sensitivity(monkeypatch, seed):
    queries = []
    monkeypatch.setattr(mechanisms, "perturb", lambda v, sigma: queries.append(v / sigma) or v)
    rng, noise = np.random.default_rng(seed), NOISE
    x, y = rng.normal(size=(50, 5)) * 10.0 ** rng.integers(-3, 9, 5), rng.integers(-1, 3, 50)
    texts = (np.arange(50)[:, None] % [2, 3]).astype(str)

    def ask(row, label, text):
        x[0], y[0], texts[0] = row, label, text
        noise.part(0.4).added(mechanisms.cell_totals(x, 1.0 * (y[:, None] == range(3))), 2)
        rough_moments(x, False, noise.part(0.3))
        rough_moments(x, True, noise.part(0.1))
        common_names(list(texts.T), noise.part(0.2))
        asked = np.concatenate([query.ravel() for query in queries])
        queries.clear()
        return asked

    moved = np.linalg.norm(ask(1e12, 0, "0") - ask(-1e-5 if seed % 2 else -1e12, seed % 3, "1"))
    assert 0.8 < moved * noise.sigma(1) <= 1 + 1e-9


def test_noise_comes_from_the_operating_system():
    draws = []
    for _ in range(2):
        random.seed(0)
        np.random.seed(0)
        draws.append(mechanisms.perturb(np.zeros(20), 100))
    assert isinstance(mechanisms._SYSTEM, random.SystemRandom) and (draws[0] != draws[1]).any()


def test_a_name_that_one_row_has_appears_within_delta(seeded):
    column, noise = np.array(["common"] * 200 + ["single"]), Noise(NOISE.precision, 0.004)
    found = [common_names([column], noise)[0] for _ in range(DRAWS)]
    assert all("common" in names for names in found)
    assert np.mean(["single" in names for names in found]) < 0.008


def test_rough_moments_find_each_columns_scale(seeded):
    scales = np.array([1e-3, 1, 1e5])
    x = np.random.default_rng(0).normal(size=(3000, 3)) * scales
    found = np.sqrt([m.variance for m in rough_moments(x, False, Noise(precision_of(EPSILON)))])
    assert (found / scales > 0.5).all() and (found / scales < 2).all()
