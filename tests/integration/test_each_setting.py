"""A setting that the manual lists has its effect, and the API keeps its small promises."""

import json

import numpy as np
import pytest
from safetensors import safe_open

from marketplace import api
from tests.helpers import on, patients, tables


@pytest.fixture
def clinics():
    return tables("clinics", buyer=patients(0, 60), a=patients(1, 60), b=patients(2, 60, 5))


def test_the_question_and_the_choices_shape_a_study(clinics):
    question = "spend=150", "prices={a:3,b:4}", "metric=balanced_accuracy", "pilot=30", "trials=4"
    choices = "strategy=fednova", "selector=paper", "selector.estimator=affine", "release=rows"
    model = "model=mlp", "model.hidden=[5,4]", "data.scaling=none", "data.ignore=[ward,age]"
    api.quote(*clinics, "training.rounds=2", *question, *choices, *model, out="o")
    result = api.accept("o")
    assert (result.strategy, result.selector, result.estimator) == ("fednova", "paper", "affine")
    assert (result.metric, result.privacy.release) == ("balanced_accuracy", "rows")
    assert 140 < result.cost == 3 * result.rows["a"] + 4 * result.rows["b"] <= 150
    assert result.trials == 4 and max(max(trial.rows.values()) for trial in result.history) <= 30
    with safe_open("o/model.safetensors", "np") as file:
        card = json.loads(file.metadata()["fedmarket"])
    assert card["model"]["hidden"] == [5, 4] and set(card["layout"]["scale"]) == {1}
    assert [column["name"] for column in card["layout"]["columns"]] == ["dose"]
    with pytest.raises(ValueError, match="frozen"):
        result.cost = 0


def test_every_setting_of_the_training_changes_the_model(clinics):
    fixed = {"training.rounds": 2, "training.epochs": 2, "training.lr": 0.05, "strategy.mu": 0.1}
    changes = {"training.batch_size": 5, "training.momentum": 0.5, "training.weight_decay": 0.1}
    changes |= {key: 2 * value for key, value in fixed.items()} | {"seed": 1}
    given, models = ("model=linear", "strategy=fedprox", "mixture={a:1}", "budget=60"), set()
    for number, change in enumerate([{}, *({key: value} for key, value in changes.items())]):
        api.train(*clinics, *given, "own_rows=false", **fixed | change, out=f"o{number}")
        with safe_open(f"o{number}/model.safetensors", "np") as file:
            models.add(file.get_tensor("1.weight").tobytes())
    assert len(models) == len(changes) + 1


def test_every_setting_of_the_release_changes_the_distance(clinics):
    changes = [{}, {"release.group_size": 15}, {"release.power": 1}, {"release.k": 5}]
    changes += [{"release.k": 5, "release.t": 0.2}, {"release.k": 5, "release.sigma": 3}]
    found = {round(api.value(*clinics, "release=groups", **own).distance, 4) for own in changes}
    assert len(found) == len(changes)


def test_a_simulated_market_is_dealt_as_asked(cli):
    sellers = 'market.sellers={"a": {"classes": [0, 1], "wrong": 0.2, "price": 0.1}}'
    buyer = "market.buyer_rows=20", "market.buyer_classes=[3]", "market.buyer_labelled=false"
    assert cli("simulate", "market=iid", sellers, "market.rows=30", *buyer, "out=m")[0] == 0
    with np.load("m/sellers/a.npz") as seller, np.load("m/buyer.npz") as wish:
        assert len(seller["y"]) == 30 and set(seller["y"]) == {0, 1}
        assert list(wish) == ["x"] and len(wish["x"]) == 20
    result = api.run(*on("m"), "selector=distance", "model=linear", "training.rounds=1", budget=20)
    assert result.cost == pytest.approx(2) and result.trials == 0


def test_a_mistake_raises_an_input_error():
    with pytest.raises(api.MarketError, match="budget") as caught:
        api.train(budget=-1)
    assert isinstance(caught.value, api.InputError)
