"""Settings that belong to one choice of a group."""

import pytest

from marketplace.config.compose import configure
from marketplace.errors import InputError


@pytest.mark.parametrize(
    ("more", "runtime"),
    [
        ([], "remote"),
        (["runtime=processes"], "processes"),
        (["market=demo"], "embedded"),
        (["market.path=mine"], "embedded"),
    ],
)
def test_a_kit_asks_its_federation_unless_the_study_is_said_to_be_local(more, runtime):
    assert configure(["runtime.kit=kits/lab", *more]).runtime.name == runtime


@pytest.mark.parametrize(
    ("overrides", "cure"),
    [
        (["strategy=scaffold", "strategy.mu=0.2"], "strategy=auto or strategy=fedprox"),
        (["model=linear", "model.args.trees=10"], "model=auto.*"),
        (["strategy.mu=0.2"], "strategy=auto or strategy=fedprox"),
        (["release.epsilon=2"], "release=dp"),
        (["runtime.link=here:9093"], "runtime=remote"),
    ],
)
def test_a_setting_of_another_choice_names_that_choice(overrides, cure):
    with pytest.raises(InputError, match=f"such as {cure}$"):
        configure(overrides)


def test_a_keyword_is_held_to_the_same_rule():
    with pytest.raises(InputError, match="such as strategy=auto or strategy=fedprox"):
        configure([], {"strategy.mu": 0.2})


def test_a_choice_is_not_renamed_without_its_settings():
    with pytest.raises(InputError, match="set strategy=NAME"):
        configure(["strategy.name=fedprox"])


@pytest.mark.parametrize(
    ("gone", "successor"),
    [
        ("training.effort=1", "training.epochs"),
        ("+training.rounds_per_seller=9", "training.rounds"),
    ],
)
def test_a_removed_setting_is_refused_with_its_successor(gone, successor):
    with pytest.raises(InputError, match=f"no longer exists; set {successor}"):
        configure([gone])
