"""The names of studies' folders."""

import pytest

from marketplace.config.compose import configure
from marketplace.runtime.folder import find_folders

COMMANDS = [
    "run",
    "value",
    "value budget=300",
    "run market=messy model=cnn strategy=scaffold training.lr=0.1",
    "train mixture={a:1,b:3} model.hidden=32",
    "run release=dp release.epsilon=2 selector=paper features=encoder",
    "run data.dates=[day] data.label=y",
    "run strategy=custom strategy._target_=a.B",
    "run strategy=custom strategy._target_=a.B +strategy.args.trim=1",
    "run strategy=custom strategy._target_=a.C",
]


def folder(line):
    command, *overrides = line.split()
    return find_folders(command, configure(overrides))[0]


def test_each_command_has_a_folder_of_its_own_whatever_the_defaults(later_release):
    folders = list(map(folder, COMMANDS))
    later_release()
    assert list(map(folder, COMMANDS)) == folders and len(set(folders)) == len(COMMANDS)


@pytest.mark.parametrize("place", ["runtime=processes", "runtime.state=ledgers"])
def test_where_a_study_runs_is_no_part_of_its_name(place):
    assert folder(f"run {place}") == folder("run")


def test_what_was_typed_is_known_however_it_was_spelled():
    overrides = ["model=custom", "model._target_=a.B", "+model.args.x=1", 'prices={"é": 1}']
    typed = configure([*overrides, "features=clip"], {"market.path": "m", "seed": 0}).typed
    assert set(typed) == {
        *("model.name", "model.target", "model.args", "prices", "features.encoder"),
        *("market.name", "market.path", "seed"),
    }
