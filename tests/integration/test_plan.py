"""A setting changes only itself in the plan, and typing its default changes nothing."""

from pathlib import Path

import numpy as np
import pytest

from marketplace.config.compose import composed, configure
from marketplace.config.settings import Settings
from marketplace.experiments.harness import harness
from marketplace.study.plan import Plan
from tests.helpers import on, patients, tables, write_market


def flat(node, prefix=""):
    if not isinstance(node, dict) or not node:
        return {prefix[1:]: node}
    return {k: v for key, own in node.items() for k, v in flat(own, f"{prefix}.{key}").items()}


def plan(*overrides, **values):
    with harness(overrides, **values) as bench:
        return bench.plan


def decisions(*overrides, **values):
    """The plan, less the study's id and the data's keyed versions, which are drawn anew."""
    found = flat(plan(*overrides, **values).model_dump(mode="json"))
    return {key: value for key, value in found.items() if not key.endswith(("study", "version"))}


@pytest.fixture
def clinics():
    return tables("m", a=patients(0, 100), b=patients(1, 100), buyer=patients(2, 60))


def test_typing_every_default_changes_nothing(clinics):
    defaults = flat(composed(clinics))
    choices = [f"{k[:-5]}={defaults.pop(k)}" for k in list(defaults) if k.endswith(".name")]
    assert len(defaults) > 60 and decisions(*choices, **defaults) == decisions(*clinics)


def test_typing_what_the_open_settings_came_to_changes_nothing(clinics):
    usual = plan(*clinics)
    typed = {f"training.{name}": value for name, value in usual.agreement.sgd}
    typed |= {"training.rounds": 45, "trials": 20, "pilot": 1000, "model.hidden": [64]}
    assert decisions(*clinics, "metric=accuracy", **typed) == decisions(*clinics)
    assert [part.model.name for part in usual.agreement.parts] == ["mlp", "trees"]


@pytest.mark.parametrize(
    ("setting", "changes"),
    [
        ("training.rounds=90", "training.rounds"),
        ("training.epochs=3", "training.epochs"),
        ("training.schedule=constant", "training.schedule"),
        ("training.lr=0.01", "agreement.sgd.lr"),
        ("training.batch_size=8", "agreement.sgd.batch_size"),
        ("training.weight_decay=0", "agreement.sgd.weight_decay"),
        ("training.momentum=0.5", ("agreement.sgd.momentum", "agreement.sgd.lr")),
        ("model.hidden=8", "agreement.model.hidden"),
        ("model.args.trees=100", "agreement.others"),
        ("strategy=fedavg", ("training.strategy", "training.names")),
        ("trials=7", "search.trials"),
    ],
)
def test_a_setting_changes_only_itself(clinics, setting, changes):
    usual, typed = decisions(*clinics), decisions(*clinics, setting)
    changed = [key for key in usual if usual[key] != typed[key]]
    assert changed and all(key.startswith(changes) for key in changed), changed


@pytest.mark.parametrize(
    ("model", "sellers", "rounds"),
    [("mlp", 3, 45), ("mlp", 5, 75), ("mlp", 9, 90), ("cnn", 9, 150)],
)
def test_more_sellers_of_images_share_the_same_passes_among_more_rounds(model, sellers, rounds):
    rows = np.random.default_rng(0).integers(256, size=(40, 8, 8), dtype="u1"), np.arange(40) % 2
    market = write_market(Path("m"), {f"s{n}": rows for n in range(sellers)}, rows)
    found = plan(*on(market), f"model={model}")
    assert found.training.rounds == rounds
    assert rounds * found.samples_per_round(10_000) == pytest.approx(30 * 10_000)


@pytest.mark.parametrize(("rounds", "passes"), [(5, 10), (15, 30), (20, 30), (45, 30), (90, 60)])
def test_fewer_rounds_keep_the_usual_passes_until_each_has_two(clinics, rounds, passes):
    found = plan(*clinics, f"training.rounds={rounds}")
    assert rounds * found.samples_per_round(10_000) == pytest.approx(passes * 10_000)


def test_the_settings_and_the_plan_travel_unchanged(clinics):
    settings = configure([*clinics, "prices={a:1,b:2}", "training.lr=0.01"])
    assert Settings.model_validate_json(settings.model_dump_json()) == settings
    stored = plan(*clinics, "prices={a:1,b:2}").model_dump_json()
    assert Plan.model_validate_json(stored).model_dump_json() == stored
