"""Choosing one seller's rows for a buyer without labels."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.gaussian_process.kernels import RBF, DotProduct
from sklearn.linear_model import RidgeClassifier

from marketplace.experiments.harness import harness
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import Appraise, Payload
from marketplace.ot.demand import demand
from marketplace.ot.measure import Measure
from seller_client import design
from tests.helpers import blobs, on, write_market


def test_demand_is_the_ratio_of_the_densities():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 2))
    seller, alike = Measure.uniform(x), Measure.uniform(rng.normal(size=(1500, 2)))
    assert demand(seller, alike).std() < 0.15
    shifted = demand(seller, Measure.uniform(alike.points + np.array([1, 0])))
    inner = np.linalg.norm(x, axis=1) < 1.5
    assert np.abs(np.log(shifted) - (x[:, 0] - 0.5))[inner].mean() < 0.15


def test_the_first_row_lowers_a_gaussian_process_s_variance_most():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(60, 3)), rng.dirichlet(np.full(60, 50))
    x -= weights @ x
    x /= np.sqrt(weights @ (x**2).sum(axis=1))
    kernel = (DotProduct() + RBF())(x)
    gains = weights @ kernel**2 / (1 + kernel.diagonal())
    assert design.design(x, weights)[0] == (weights * gains).argmax()


@pytest.mark.parametrize("candidates", [300, 4000])
def test_rows_are_sold_in_proportion_to_their_demand(monkeypatch, candidates):
    monkeypatch.setattr(design, "_CANDIDATES", candidates)
    monkeypatch.setattr(design, "_CHOSEN", 64)
    rng = np.random.default_rng(0)
    cluster = np.arange(1500) % 3
    x = rng.normal(size=(1500, 2)) + 20 * cluster[:, None]
    order = design.selling_order(np.array([3.0, 1.0, 0.0])[cluster], x.__getitem__, rng)
    assert sorted(order) == list(range(1500)) and (cluster[order[1000:]] == 2).all()
    assert np.mean(cluster[order[:64]] == 0) == pytest.approx(0.75, abs=0.08)


def test_equal_rows_are_all_sold():
    x, rng = np.ones((20, 3)), np.random.default_rng(0)
    wanted = demand(Measure.uniform(x), Measure.uniform(x[:1]))
    assert sorted(design.selling_order(wanted, x.__getitem__, rng)) == list(range(20))


def test_a_design_of_digits_teaches_more_than_random_rows():
    x, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    seller, buyer = np.split(rng.permutation(len(y))[:800], 2)
    wanted = demand(Measure.uniform(x[seller]), Measure.uniform(x[buyer]))
    sold = seller[design.selling_order(wanted, x[seller].__getitem__, rng)]

    def accuracy(rows):
        return RidgeClassifier(300).fit(x[rows[:30]], y[rows[:30]]).score(x[buyer], y[buyer])

    assert accuracy(sold) > np.mean([accuracy(rng.permutation(seller)) for _ in range(10)]) + 0.05


def test_a_seller_refuses_a_demand_that_does_not_fit(tmp_path):
    rng = np.random.default_rng(0)
    market = write_market(tmp_path / "m", {"only": blobs(rng, 100)}, blobs(rng, 50)[:1])
    with harness(on(market)) as bench:
        request, good = Appraise(release=bench.plan.release), bench.distances.demand
        [gradients] = bench.distances.landscape.point_gradients(bench.market.even)
        replies = [
            bench.workers[0].answer(
                Envelope([Payload.of(request, gradients=gradients, demand=each)])
            )
            for each in (good, good[1:], -good, good * np.nan)
        ]
    assert [b"does not fit" in reply.to_bytes() for reply in replies] == [False, True, True, True]
    assert replies[0].payloads


def test_fig8_shows_the_design_nearer_to_the_buyer_than_the_paper_s_rule(cli):
    status, _, errors = cli("reproduce", "fig8", "seeds=[0]")
    assert status == 0, errors
    [found] = json.loads(Path("results/fig8.json").read_text())["details"]["one seller"]
    assert max(found["design, rows"][-1], found["design, groups"][-1]) < found["gradient"][-1]
