"""Every command, flag, setting and result field in the release's settings.md is still there."""

import json
import re
import shlex
import sys
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors import safe_open

from marketplace import api
from tests.formats.samples import SAMPLES, succeed, take
from tests.helpers import result_in

PAGE = (SAMPLES / "docs/settings.txt").read_text()
SECTIONS = {s.partition("\n")[0]: s for s in re.split(r"^#+ ", PAGE, flags=re.MULTILINE)}
QUICK = "market.path=market", "model=linear", "training.rounds=1"

# Values that were not the defaults, under the choices that they need.
SETTINGS = {
    "": """
        budget=77 target=0.7 spend=55.5 prices={a:3,b:4} mixture={a:1,b:3} metric=balanced_accuracy
        pilot=44 trials=7 seed=5 out=there training.rounds=3 training.epochs=1.5 training.lr=0.02
        training.batch_size=8 training.momentum=0.5 training.weight_decay=0.01 data.label=ill
        data.ignore=[p] data.keep=[q] data.categorical=[r] data.dates=[s] data.decimal=comma
        data.sheet=two data.task=classification data.scaling=shared data.image_size=12
        data.labels=[cat,dog] data.bounds={age:[0,100]} market.path=elsewhere runtime.patience=30
        runtime.message_mb=8 runtime.state=ledgers""",
    "market=dirichlet model=mlp strategy=fedprox release=groups selector=guarded": """
        market.rows=50 market.buyer_rows=40 market.buyer_classes=[0,1] market.buyer_labelled=false
        market.alpha=2.5 market.sellers=4 market.dataset=mnist market.root=copy model.hidden=[5,4]
        strategy.mu=0.3 release.group_size=12 release.t=0.4 release.k=3 release.sigma=2.5
        release.power=1 selector.confidence=0.9""",
    "model=custom release=dp selector=paper features=encoder runtime=remote": """
        model._target_=wide.Wide +model.args.NAME=16 release.epsilon=2.5 release.delta=0.001
        selector.estimator=affine selector.start={a:1,b:2} features.encoder=mine
        runtime.kit=ours""",
}

# Each ends at a file that is not there, or at a wrong value, once its arguments are accepted.
COMMANDS = [
    "run -m market.path=absent seed=1,2",
    "value --multirun market.path=absent",
    "train market.path=absent",
    "predict absent market/buyer.csv",
    "inspect absent.csv",
    "report absent",
    "simulate market=absent",
    "audit absent.csv",
    "log absent --json",
    "provision --out k --address 127.0.0.1:9092 --seller a --buyer b --revoke absent",
    "keygen market/buyer.csv/absent",
    "platform absent --part all --link 127.0.0.1:9093 --bind 127.0.0.1",
    "seller absent --data d --state s --part all --socket w --port 9094",
    "buyer absent --data d --state s --part all --socket w --port 9094",
    "reproduce fig1 preset=absent",
    "bench speed preset=absent",
]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def table(section):
    """The cells of the section's rows that begin with code."""
    return [line.split("|")[1:-1] for line in SECTIONS[section].splitlines() if line[:3] == "| `"]


def named(section):
    return [name for row in table(section) for name in quoted(row[0])]


def after(words, section):
    """What the rest of that sentence quotes."""
    return quoted(re.split(r"; |\.\n\n", SECTIONS[section].partition(words)[2])[0])


def composed(cli, *overrides):
    return yaml.safe_load(succeed(cli, "run", *overrides, "--cfg"))


def card_in(out):
    with safe_open(f"{out}/model.safetensors", "np") as file:
        return json.loads(file.metadata()["fedmarket"])


def test_every_setting_reaches_the_composed_settings(cli):
    tried = set()
    for choices, overrides in SETTINGS.items():
        found = composed(cli, *choices.split(), *overrides.split())
        for key, value in (override.lstrip("+").split("=") for override in overrides.split()):
            wanted = yaml.safe_load(value.replace(":", ": "))
            assert reduce(dict.get, key.split("."), found) == wanted, key
            tried.add(key)
    groups = "|".join([*named("Choices"), "training", "data"])
    dotted = set(re.findall(rf"[`'+]((?:{groups})\.(?!safetensors)[\w.]+)", PAGE))
    short = {f"training{name}" for name in named("Training") if name.startswith(".")}
    assert len(dotted) > 40 and dotted | short | set(named("The question")) <= tried


def test_every_choice_reaches_the_composed_settings(cli):
    choices = {quoted(row[0])[0]: quoted(row[1]) for row in table("Choices")}
    choices["market"] += after("`market=` is", "Simulated markets")
    encoders = {"pixels": "None", "encoder": "timm/", "clip": "openai/clip"}
    assert sum(map(len, choices.values())) == 31
    for turn in range(len(choices["market"])):
        chosen = {group: names[turn % len(names)] for group, names in choices.items()}
        found = composed(cli, *(f"{group}={name}" for group, name in chosen.items()))
        assert str(found["features"]["encoder"]).startswith(encoders[chosen.pop("features")])
        assert {group: found[group]["name"] for group in chosen} == chosen


def test_every_named_value_passes_the_checks(cli):
    """--cfg checks no values. A study does, and trials=0 keeps it from starting."""
    values = {
        "market.dataset": named("Simulated markets")[1:],
        "selector.estimator": after("`selector.estimator` is", "Choices"),
        "metric": ["accuracy", "balanced_accuracy", "mse"],
        "data.decimal": ["point", "comma"],
        "data.task": ["classification", "regression"],
        "data.scaling": ["auto", "columns", "shared", "none"],
        "model": ["mlp", "linear", "cnn", "resnet18"],
        "strategy": ["fedprox", "fedavg", "scaffold", "fednova"],
    }
    assert (len(values["market.dataset"]), len(values["selector.estimator"])) == (7, 8)
    base = "run", "market=iid", "selector=paper", "trials=0"
    complaint = cli(*base)
    assert complaint[0] == 2 and cli(*base, "market.dataset=unheard") != complaint
    for turn in range(8):
        chosen = [f"{key}={names[turn % len(names)]}" for key, names in values.items()]
        assert cli(*base, *chosen) == complaint


def test_the_question_and_the_choices_shape_a_study():
    question = "spend=150", "prices={a:3,b:4}", "metric=balanced_accuracy", "pilot=30", "trials=4"
    choices = "strategy=fednova", "selector=paper", "selector.estimator=affine", "release=rows"
    model = "model=mlp", "model.hidden=[5,4]", "data.scaling=none", "data.ignore=[ward]"
    result = api.run(
        "market.path=market", "training.rounds=2", *question, *choices, *model, out="o"
    )
    assert (result.strategy, result.selector, result.estimator) == ("fednova", "paper", "affine")
    assert (result.metric, result.privacy.release) == ("balanced_accuracy", "rows")
    assert 140 < result.cost == 3 * result.rows["a"] + 4 * result.rows["b"] <= 150
    assert result.trials == 4 and max(max(trial.rows.values()) for trial in result.history) <= 30
    card = card_in("o")
    assert card["model"]["hidden"] == [5, 4] and set(card["layout"]["scale"]) == {1}
    assert [column["name"] for column in card["layout"]["columns"]] == ["size"]


def test_auto_tries_every_aggregator():
    result = api.run(*QUICK, "strategy=auto", "trials=4", "budget=50")
    assert set(result.aggregators) == {"fedavg", "fedprox", "scaffold", "fednova"}
    assert sum(result.rows.values()) == 50


def test_every_setting_of_the_training_changes_the_model():
    fixed = {"training.rounds": 2, "training.epochs": 2, "training.lr": 0.05, "strategy.mu": 0.1}
    changes = {"training.batch_size": 5, "training.momentum": 0.5, "training.weight_decay": 0.1}
    changes |= {key: 2 * value for key, value in fixed.items()} | {"seed": 1}
    models = set()
    for number, change in enumerate([{}, *({key: value} for key, value in changes.items())]):
        given = "market.path=market", "model=linear", "strategy=fedprox", "mixture={a:1}"
        api.train(*given, "own_rows=false", **fixed | change, out=f"o{number}")
        with safe_open(f"o{number}/model.safetensors", "np") as file:
            models.add(file.get_tensor("1.weight").tobytes())
    assert len(models) == len(changes) + 1


def test_every_setting_of_the_release_changes_the_distance():
    given = "market.path=market", "release=groups"
    changes = [{}, {"release.group_size": 15}, {"release.power": 1}, {"release.k": 5}]
    changes += [{"release.k": 5, "release.t": 0.2}, {"release.k": 5, "release.sigma": 3}]
    assert len({round(api.value(*given, **c).distance, 4) for c in changes}) == len(changes)


def test_a_simulated_market_is_dealt_as_asked(cli):
    sellers = 'market.sellers={"a": {"classes": [0, 1], "wrong": 0.2, "price": 0.1}}'
    buyer = "market.buyer_rows=20", "market.buyer_classes=[3]", "market.buyer_labelled=false"
    succeed(cli, "simulate", "market=iid", sellers, "market.rows=30", *buyer, "out=m")
    with np.load("m/sellers/a.npz") as seller, np.load("m/buyer.npz") as wish:
        assert len(seller["y"]) == 30 and set(seller["y"]) == {0, 1}
        assert list(wish) == ["x"] and len(wish["x"]) == 20
    result = api.run("market.path=m", "selector=distance", "training.rounds=1", budget=20)
    assert result.cost == pytest.approx(2) and result.trials == 0


def test_a_model_of_ones_own_gets_its_arguments(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")
    monkeypatch.delitem(sys.modules, "wide", raising=False)
    manual = (SAMPLES / "docs/own-data.txt").read_text()
    Path("wide.py").write_text(re.search(r"# wide\.py.*?(?=```)", manual, flags=re.DOTALL)[0])
    own = "model=custom", "model._target_=wide.Wide", "+model.args.width=7", "training.rounds=1"
    succeed(cli, "train", "market.path=market", "mixture={a:1}", *own, "out=o")
    del sys.modules["wide"]
    with safe_open("o/model.safetensors", "np") as file:
        assert file.get_tensor("1.bias").shape == (7,)


def test_a_sweep_writes_to_numbered_folders(cli):
    succeed(cli, "value", "market.path=market", "--multirun", "budget=30,40", "out=o")
    assert [sum(result_in(f"o/{n}")["rows"].values()) for n in (0, 1)] == [30, 40]


def test_every_command_and_flag_is_known(cli):
    for line in COMMANDS:
        status, _, errors = cli(*shlex.split(line))
        assert status == 2 and "absent" in errors, line
    commands = {name.split()[0] for name in named("Commands and settings")}
    assert commands == {line.split()[0] for line in COMMANDS}
    assert "budget" in succeed(cli, "run", "--help") and "budget" in succeed(cli, "value", "-h")
    assert "budget" in succeed(cli, "train", "-c")
    assert succeed(cli, "--version").startswith("fedmarket ")


def fields(node, path=()):
    """The paths to all values, with one step for all the items of a list."""
    if isinstance(node, dict):
        return {path}.union(*(fields(value, (*path, key)) for key, value in node.items()))
    if isinstance(node, list):
        return {path}.union(*(fields(item, path) for item in node))
    return {path}


def test_a_new_result_has_every_field():
    api.run(*QUICK, "strategy=fedprox", "trials=6", "budget=60", out="new")
    take("study")
    assert len(named("result.json")) == 28 and set(named("result.json")) <= set(result_in("new"))
    assert fields(result_in("study")) - fields(result_in("new")) == set()
