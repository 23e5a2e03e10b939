"""Code written against the release's manual still runs."""

import dataclasses
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from flwr.serverapp.strategy import Strategy

import strategies
from marketplace import api
from strategies.base import Round
from tests.formats.samples import SAMPLES, succeed

SHARED = "agreement", "courses", "nodes", "buyer", "trainable"


def examples(page, heading=""):
    sections = re.split(r"^## ", (SAMPLES / "docs" / page).read_text(), flags=re.MULTILINE)
    chosen = "".join(section for section in sections if section.startswith(heading))
    return re.findall(r"```python\n(.*?)```", chosen, flags=re.DOTALL)


def follow(blocks):
    names = {}
    for code in blocks:
        exec(code, names)
    return names


def test_every_example_of_the_api_runs():
    names = follow(examples("api.txt"))
    assert sum(names["result"].rows.values()) == 400 and "valued" in names
    assert isinstance(names["result"], api.Result) and names["result"].strategy == "scaffold"
    with pytest.raises(ValueError, match="frozen"):
        names["result"].cost = 0


def test_a_mistake_raises_an_input_error():
    assert issubclass(api.InputError, api.MarketError)
    with pytest.raises(api.InputError):
        api.train(budget=-1)


def test_a_new_model_loads_by_the_recipe_for_plain_pytorch(cli):
    follow(examples("own-data.txt", "Example: a table"))
    market = "market.path=clinics", "data.label=diagnosis", "mixture={north:1,south:1}"
    succeed(cli, "train", *market, "training.rounds=2", "out=clinics-study")
    Path("clinics-study/blend.safetensors").unlink()  # so that `predict` uses the network alone
    guesses = follow(examples("own-data.txt", "The model in plain PyTorch"))["guesses"]
    assert guesses == api.predict("clinics-study", Path("clinics/buyer.csv"))
    assert set(guesses) == {"benign", "malignant"}


def one_round():
    fields = {
        "model": 0,
        "sellers": ["a", "b"],
        "start": np.zeros(2),
        "local": np.array([[4.0, 0.0], [0.0, 4.0]]),
        "shares": np.array([0.75, 0.25]),
        "horizons": np.array([1.0, 2.0]),
    }
    assert list(inspect.signature(Round).parameters)[:6] == list(fields)
    return Round(**fields)


def test_a_course_takes_the_same_arguments():
    fields = {"rows": {"a": 9}, "steps": {"a": 2}, "shares": {"a": 1.0}, "seed": 3}
    course = strategies.Course(**fields, source="stock")
    assert course == strategies.Course(*fields.values(), "stock")
    assert dataclasses.asdict(course).items() >= fields.items()
    assert strategies.Course(**fields).source == "pilot"


@pytest.mark.parametrize("name", ["FedAvg", "FedNova", "FedProx", "Scaffold"])
def test_a_strategy_takes_the_same_arguments(name):
    kind, own = getattr(strategies, name), {"mu": 0.3} if name == "FedProx" else {}
    course = strategies.Course({"a": 9}, {"a": 2}, {"a": 1.0}, 3)
    given = dict(zip(SHARED, (None, [course], {"a": 2, "us": 3}, "us", 2), strict=True))
    for strategy in (kind(*given.values(), **own), kind(**given, **own)):
        assert isinstance(strategy, strategies.MarketStrategy) and isinstance(strategy, Strategy)
        assert {key: getattr(strategy, key) for key in given | own} == given | own


def test_a_strategy_of_ones_own_needs_only_combine():
    class Halfway(strategies.MarketStrategy):
        def combine(self, update):
            return (update.start + update.shares @ update.local) / 2

    for kind, expected in {
        Halfway: [1.5, 0.5],
        strategies.FedAvg: [3, 1],
        strategies.FedNova: [3.75, 0.625],
    }.items():
        assert kind(None, [], {}, "us", 2).combine(one_round()) == pytest.approx(expected)
