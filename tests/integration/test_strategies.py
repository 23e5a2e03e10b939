"""Each strategy against its published rule, written out plainly with autograd."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from flwr.app import ConfigRecord
from flwr.serverapp.strategy import Strategy
from safetensors.numpy import load_file
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from marketplace import api
from marketplace.config.settings import STRATEGIES
from marketplace.errors import MarketError
from marketplace.experiments.harness import harness
from marketplace.learning.learners import draw_batches
from marketplace.selection.trial import Trial
from strategies import Course
from tests.helpers import blobs, on, write_market

ROUNDS, LR, MU, BETA = 4, 0.05, 0.3, 0.6
TRIALS = [  # In batches of 8, the sellers take 3, 7 and 2 steps in one, and 6 and 2 in the other.
    Trial(np.array([4, 9, 2]) / 15, np.array([40, 90, 20]), "", 90, seed=1),
    Trial(np.array([100, 0, 33]) / 133, np.array([100, 0, 33]), "", 60, seed=2),
]
COURSES = [
    Course({"a": 40, "b": 90, "c": 20}, {"a": 3, "b": 7, "c": 2}, {"a": 4, "b": 9, "c": 2}, 1),
    Course({"a": 100, "c": 33}, {"a": 6, "c": 2}, {"a": 100, "c": 33}, 2),
]
MODELS = {
    "stacked": ["model=mlp", "model.hidden=5"],
    "looped": ["model=custom", "model._target_=tests.models.Looped"],
}


def opened(market, *overrides):
    training = f"training.rounds={ROUNDS}", f"training.lr={LR}", "training.batch_size=8"
    training += "training.schedule=constant", "training.weight_decay=0"
    own = [] if "strategy=scaffold_m" in overrides else ["strategy=auto", f"strategy.mu={MU}"]
    return harness([*on(market), *own, *training, *overrides])


def under(name):
    return [replace(trial, strategy=name) for trial in TRIALS]


def trained(bench, name):
    return bench.weights(under(name))


def reference(bench, name, course, momentum, decay=0.0, falling=False):
    agreement = bench.agreement
    model = nn.Sequential(nn.Linear(12, 5), nn.ReLU(), nn.Linear(5, agreement.layout.outputs))
    x = torch.tensor(bench.averaging.start, dtype=torch.float64)
    p = {s: share / sum(course.shares.values()) for s, share in course.shares.items()}
    c, c_i, v = 0 * x, dict.fromkeys(p, 0 * x), 0 * x
    for number in range(1, ROUNDS + 1):
        y, a, lr = {}, {}, LR * (ROUNDS + 1 - number) / ROUNDS if falling else LR
        for seller in (w for w in bench.workers if w.name in p):
            s, job = seller.name, course.job(seller.name, number)
            inputs, labels, _, [rows] = seller.sampler.take(agreement, [job], 300)
            y[s], velocity, a[s], inertia = x.clone(), 0 * x, 0.0, 0.0
            for batch in draw_batches(rows, job.steps, 8, job.order_seed):
                vector_to_parameters(y[s], model.double().parameters())
                out, wanted = (
                    model(torch.tensor(inputs[batch]).double()),
                    torch.tensor(labels[batch]),
                )
                if wanted.is_floating_point():
                    loss = ((out[:, 0] - wanted) ** 2).mean() / 2
                else:
                    loss = nn.functional.cross_entropy(out, wanted)
                if name == "fedprox":
                    loss += MU / 2 * ((parameters_to_vector(model.parameters()) - x) ** 2).sum()
                g = parameters_to_vector(torch.autograd.grad(loss, list(model.parameters())))
                g = g + decay * y[s] + (c - c_i[s] if name.startswith("scaffold") else 0)
                velocity, inertia = momentum * velocity + g, momentum * inertia + 1
                y[s], a[s] = y[s] - lr * velocity, a[s] + inertia
        if name.startswith("scaffold"):
            new = {s: c_i[s] - c + (x - y[s]) / (a[s] * lr) for s in p}
            c, c_i = c + sum(p[s] * (new[s] - c_i[s]) for s in p), new
        if name == "fednova":
            x = x - sum(p[s] * a[s] for s in p) * sum(p[s] * (x - y[s]) / a[s] for s in p)
        elif name == "scaffold_m":
            step = sum(p[s] * y[s] for s in p) - x
            v = BETA * v + step
            x = x + step + BETA * v
        else:
            x = sum(p[s] * y[s] for s in p)
    return x.numpy()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("momentum", "decay"), [(0.0, 0.0), (0.0, 0.1), (0.6, 0.1)])
def test_each_strategy_follows_its_published_rule(market, model, momentum, decay):
    sgd = f"training.momentum={momentum}", f"training.weight_decay={decay}"
    with opened(market, *MODELS[model], *sgd) as bench:
        found = {name: trained(bench, name) for name in STRATEGIES}
        for name, models in found.items():
            for weights, course in zip(models, COURSES, strict=True):
                expected = reference(bench, name, course, momentum, decay)
                assert weights == pytest.approx(expected, abs=1e-5), name
    for name in STRATEGIES[1:]:
        assert np.abs(found[name][0] - found["fedavg"][0]).max() > 1e-3


def test_each_strategy_follows_its_rule_at_a_falling_rate(market):
    with opened(market, *MODELS["stacked"], "training.schedule=linear") as bench:
        for name in STRATEGIES:
            expected = reference(bench, name, COURSES[0], 0.0, falling=True)
            assert trained(bench, name)[0] == pytest.approx(expected, abs=1e-5), name


@pytest.mark.parametrize(("half", "least", "most"), [(False, 0, 1e-5), (True, 1e-4, 2e-2)])
def test_the_default_is_scaffold_with_nesterovs_momentum(market, half, least, most):
    """In 16 bits the model differs from the exact one by a small share of how far it moved."""
    own = "strategy=scaffold_m", f"strategy.momentum={BETA}", f"strategy.half={half}"
    with opened(market, *MODELS["stacked"], "training.schedule=linear", *own) as bench:
        for weights, course in zip(trained(bench, "scaffold_m"), COURSES, strict=True):
            expected = reference(bench, "scaffold_m", course, 0.0, falling=True)
            moved = np.linalg.norm(expected - bench.averaging.start)
            assert least <= np.linalg.norm(weights - expected) / moved < most


@pytest.mark.parametrize("model", MODELS)
def test_regression_follows_the_same_rule(tmp_path, model):
    rng = np.random.default_rng(0)
    a, b, c, buyer = ((x, x[:, 0] * 3.5 + 9) for x, _ in (blobs(rng, 300) for _ in range(4)))
    market = write_market(tmp_path / "numbers", {"a": a, "b": b, "c": c}, buyer)
    with opened(market, *MODELS[model]) as bench:
        expected = reference(bench, "fedprox", COURSES[0], 0.0)
        assert trained(bench, "fedprox")[0] == pytest.approx(expected, abs=1e-5)


def test_fedprox_is_fedavg_at_mu_0_and_stays_nearer_as_mu_grows(market):
    moved = []
    for mu in (0, 1, 5):
        with opened(market, "model=mlp", f"strategy.mu={mu}", "training.rounds=1") as bench:
            weights = trained(bench, "fedprox")[0]
            moved.append(np.linalg.norm(weights - bench.averaging.start))
            assert np.array_equal(weights, trained(bench, "fedavg")[0]) == (mu == 0)
    assert moved[0] > moved[1] > moved[2]


@pytest.mark.parametrize("name", STRATEGIES)
def test_flowers_own_start_drives_each_strategy_to_the_same_weights(market, name):
    with opened(market, "model=mlp") as bench:
        averaging, grid = bench.averaging, bench.federation.dispatcher.grid
        strategy = averaging.strategy_for(under(name))
        assert isinstance(strategy, Strategy)
        result = strategy.start(grid, averaging.fresh(2), ROUNDS)
        assert np.array_equal(result.arrays["weights"].numpy(), trained(bench, name))


def test_a_round_is_not_averaged_without_a_seller(market):
    with opened(market, "model=mlp") as bench:
        averaging, grid = bench.averaging, bench.federation.dispatcher.grid
        strategy = averaging.strategy_for(under("fedavg"))
        asked = strategy.configure_train(1, averaging.fresh(2), ConfigRecord(), grid)
        first, _, third = grid.send_and_receive(asked)
        with pytest.raises(MarketError, match="no reply from 'b'"):
            strategy.aggregate_train(1, [first, third])


@pytest.mark.parametrize("rows", [{}, {"a": 0}])
def test_a_round_with_no_rows_cannot_be_planned(rows):
    with pytest.raises(ValueError, match="needs rows"):
        Course(rows, {"a": 1}, {"a": 1.0}, 0)


@pytest.mark.parametrize("name", STRATEGIES)
def test_batch_norm_counters_and_a_last_row_work(tmp_path, name):
    rng = np.random.default_rng(0)
    market = write_market(tmp_path / "m", {s: blobs(rng, 200) for s in "ab"}, blobs(rng, 200))
    own = "model=custom", "model._target_=tests.models.Normed", "+model.args.width=16"
    mixture = {"a": 129, "b": 65}  # each one row more than whole batches
    training = "training.epochs=1", "training.rounds=10", f"strategy={name}"
    training += "training.fix_statistics=1", "training.batch_size=32"
    result = api.train(*on(market), *own, *training, mixture=mixture, budget=194, out="out")
    state = load_file("out/model.safetensors")
    assert state["2.num_batches_tracked"].dtype == np.int64
    assert 30 <= state["2.num_batches_tracked"] <= 50  # between the two sellers' steps
    assert (state["2.running_var"] > 0).all() and not np.allclose(state["2.running_var"], 1)
    assert state["frozen"] == pytest.approx(1)
    assert result.achieved.score > 0.6  # after 40 steps; guessing scores 0.25


@pytest.mark.parametrize("model", ["cnn", "resnet18"])
def test_image_models_train_under_scaffold(model):
    own = f"model={model}", "strategy=scaffold", "training.rounds=2", "training.epochs=1"
    result = api.train(*own, mixture={"a": 1, "b": 1}, budget=66, own_rows=False, out="out")
    assert result.rows == {"a": 33, "b": 33, "c": 0}
    assert all(np.isfinite(v).all() for v in load_file("out/model.safetensors").values())
