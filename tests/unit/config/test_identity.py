"""The names of studies' folders. The expected ones are what release 0.1.0 made."""

import pytest

from marketplace.config.compose import configure
from marketplace.config.identity import default_folders

NAMES = {
    "run": "run-8652c77b30",
    "value budget=300": "value-804d5ab989",
    "run seed=0 training.rounds=15": "run-8652c77b30",
    "run market=messy model=cnn strategy=scaffold training.lr=0.1": "run-650f0fe300",
    "run market=skew market.dataset=fashion budget=5000 runtime=processes": "run-d2a9b98ddc",
    "train mixture={a:1,b:3} model.hidden=32 strategy.mu=0.3": "train-3d2000eff7",
    "run release=dp release.epsilon=2 selector=paper features=encoder": "run-b785a2ac2b",
    "run data.dates=[day] data.label=y": "run-b71f6f6030",
    "run data.dates=[] model=mlp": "run-8652c77b30",
    "run model=custom model._target_=a.B +model.args.width=3 market.sellers=4": "run-8e8cc0f17d",
}


@pytest.mark.parametrize("line", NAMES)
def test_a_command_keeps_its_folder_whatever_the_defaults(line, later_release):
    command, *overrides = line.split()
    assert default_folders(command, configure(overrides))[0].name == NAMES[line]
    later_release()
    assert default_folders(command, configure(overrides))[0].name == NAMES[line]


def test_a_setting_that_the_release_lacked_gives_a_folder_of_its_own():
    own = "strategy=custom", "strategy._target_=a.B"
    commands = [own, [*own, "+strategy.args.trim=1"], ["strategy=custom", "strategy._target_=a.C"]]
    assert len({default_folders("run", configure(each))[0] for each in commands}) == 3


def test_what_was_typed_is_known_however_it_was_spelled():
    overrides = ["model=custom", "model._target_=a.B", "+model.args.x=1", 'prices={"é": 1}']
    typed = configure([*overrides, "features=clip"], {"market.path": "m", "seed": 0}).typed
    assert set(typed) == {
        *("model.name", "model.target", "model.args", "prices", "features.encoder"),
        *("market.name", "market.path", "seed"),
    }
