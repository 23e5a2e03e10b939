"""What the open training settings come to, beside those that the user names."""

import pytest

from marketplace.config.compose import configure
from marketplace.config.settings import Settings


@pytest.mark.parametrize(
    ("typed", "rounds", "effort", "schedule", "batch_size"),
    [
        ("", 45, 1 / 3, "linear", "auto"),
        ("model=cnn", 150, 1 / 10, "linear", "auto"),
        ("training.rounds=100", 100, 1, "linear", 32),
        ("training.epochs=3", 15, 1, "linear", 32),
        ("training.lr=0.01", 45, 1 / 3, "constant", 32),
        ("training.lr=0.01 training.schedule=linear training.batch_size=8", 45, 1 / 3, "linear", 8),
    ],
)
def test_a_named_setting_keeps_its_meaning(typed, rounds, effort, schedule, batch_size):
    found = configure(typed.split()).training
    assert (found.rounds, found.effort) == (rounds, effort)
    assert (found.schedule, found.batch_size) == (schedule, batch_size)
    assert found.weight_decay == ("auto" if batch_size == "auto" else 0)


@pytest.mark.parametrize(
    ("typed", "sellers", "rounds"),
    [("", 3, 45), ("", 5, 75), ("", 100, 90), ("model=cnn", 10, 150), ("training.rounds=9", 5, 9)],
)
def test_more_sellers_share_the_same_passes_among_more_rounds(typed, sellers, rounds):
    given = configure(typed.split()).training
    found = given.among(sellers)
    assert found.rounds == rounds
    assert found.rounds * found.effort == pytest.approx(given.rounds * given.effort)


@pytest.mark.parametrize("typed", ["", "model=cnn", "training.rounds=9", "training.lr=0.01"])
def test_settings_reach_the_server_app_unchanged(typed):
    settings = configure(typed.split())
    assert Settings.model_validate_json(settings.model_dump_json()) == settings


@pytest.mark.parametrize(
    ("typed", "values", "name", "mu"),
    [
        ("strategy.mu=0.3", {}, "fedprox", 0.3),
        ("", {"strategy.mu": 0.3}, "fedprox", 0.3),
        ("strategy.name=fedprox", {}, "fedprox", 0.1),
        ("strategy=auto strategy.mu=0.3", {}, "auto", 0.3),
    ],
)
def test_mu_alone_means_fedprox(typed, values, name, mu):
    found = configure(typed.split(), values).strategy
    assert (found.name, found.mu) == (name, mu)


@pytest.mark.parametrize(
    ("typed", "models"),
    [
        ("budget=9", ["mlp", "trees"]),
        ("strategy=fedavg", ["mlp"]),
        ("model.hidden=8", ["mlp"]),
        ("training.lr=0.1", ["mlp"]),
        ("model=auto training.lr=0.1", ["mlp", "trees"]),
    ],
)
def test_a_setting_of_networks_means_the_network_alone(typed, models):
    assert [model.name for model in configure(typed.split()).model.candidates] == models
