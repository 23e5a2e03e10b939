"""How the command line is read, what --help shows, and how a command ends."""

import json
import os
import sys
from functools import reduce
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from marketplace.cli.help import SETTINGS
from marketplace.config.compose import composed
from marketplace.report import page
from marketplace.runtime import launch, standing
from tests.helpers import FEDMARKET, shell

DOZEN = """market.path data.label data.ignore metric budget spend worth target exclude model
    privacy.epsilon privacy.exact out"""
COMMANDS = """run quote accept refit value train predict export inspect report simulate catalog
    status studies verify match withdraw
    approve decline confirm cancel console audit log privacy provision keygen platform seller buyer
    reproduce bench"""


def section(text, heading):
    """The first word of each line under a heading of the help."""
    lines = text.partition(f"\n{heading}:\n")[2].partition("\n\n")[0].splitlines()
    return [line.split()[0] for line in lines]


def test_the_commands_are_grouped_by_who_needs_them(cli):
    status, text, _ = cli("--help")
    headings = [line[:-1] for line in text.splitlines() if line.startswith("For ")]
    groups = {heading: section(text, heading) for heading in headings}
    assert status == 0
    assert sorted(name for own in groups.values() for name in own) == sorted(COMMANDS.split())
    assert groups["For a buyer"][0] == "run" and "approve" in groups["For a seller"]
    assert "provision" in groups["For the operator"] and "bench" in groups["For research"]


@pytest.mark.parametrize("command", COMMANDS.split())
def test_every_command_has_help_without_markup(cli, command):
    status, text, _ = cli(command, "-h")
    assert status == 0 and text.startswith(f"Usage: fedmarket {command} ") and "\\[" not in text


@pytest.mark.parametrize("command", ["run", "quote"])
def test_a_buyer_sees_a_dozen_settings_first(cli, command):
    text = cli(command, "--help")[1]
    assert [word.partition("=")[0] for word in section(text, "Settings")] == DOZEN.split()
    assert text.index("Settings:") < text.index("scaffold_m") < text.index("Options:")


def test_each_setting_in_the_help_exists():
    keys = {shown.partition("=")[0] for own in SETTINGS.values() for shown in own}
    choices = {"market.path": ["market=folder"], "runtime.kit": ["runtime=remote"]}
    for key in keys:
        *parents, last = key.split(".")
        assert last in reduce(dict.get, parents, composed(choices.get(key, []))), key


@pytest.mark.parametrize("flag", ["--cfg", "-c", "--cfg job", "--cfg=job", "-c all --resolve"])
def test_hydras_overrides_stand_on_either_side_of_a_flag(cli, flag):
    words = "model=custom", "+model.args.x=1", *flag.split(), "~seed", "out=job"
    shown = yaml.safe_load(cli("run", *words)[1])
    assert shown["model"]["args"] == {"x": 1} and "seed" not in shown and shown["out"] == "job"


def test_a_sweep_shows_each_studys_settings(cli):
    shown = yaml.safe_load_all(cli("quote", "seed=1,2", "-m", "--cfg")[1])
    assert [settings["seed"] for settings in shown] == [1, 2]


def test_the_version(cli):
    assert cli("--version") == (0, f"fedmarket {version('fedmarket')}\n", "")


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("", "command"),
        ("rnu", "rnu"),
        ("run --budget 300", "budget=300"),
        ("predict study", "FILE"),
        ("predict study file [bold]x\x1b[2J", "[bold]x\\u001b"),
        ("predict study file --output", "--output"),
        ("accept", "STUDY_DIR"),
        ("accept study offer=x", "offer=x"),
        ("platform kit --part some", "gateway"),
        ("console kit --port any", "--port"),
        ("reproduce preset=quick", "fig1"),
    ],
)
def test_a_mistake_gets_status_2_and_a_short_message(cli, line, names):
    status, printed, errors = cli(*line.split())
    assert (status, printed) == (2, "") and errors.startswith("error: ")
    assert names in errors.splitlines()[0] and len(errors.splitlines()) <= 3


@pytest.mark.parametrize("role", ["seller", "buyer"])
def test_a_partys_flags_reach_it(cli, monkeypatch, role):
    calls = []
    monkeypatch.setattr(standing, "run_party", lambda kit, *rest: calls.append(rest))
    cli(role, "kit")
    cli(role, "--port", 7, "kit", "--data=d", "--state", "s", "--part", "node", "--socket", "k")
    assert calls == [
        (role, None, Path("kit/state").absolute(), "all", None, None),
        (role, Path("d"), Path("s"), "node", Path("k"), 7),
    ]


def test_ctrl_c_says_whether_the_command_resumes(cli, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(launch, "accept", interrupt)
    monkeypatch.setattr(page, "write_report", interrupt)
    assert cli("report", "study") == (130, "", "Stopped.\n")
    status, _, errors = cli("accept", "study")
    assert status == 130 and "resumes" in errors


def test_the_list_of_commands_loads_nothing_heavy():
    done = shell(sys.executable, "-X", "importtime", "-m", "marketplace.cli", "--help")
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (
        "typer" in modules and not {"rich", "pydantic", "numpy", "hydra", "torch", "flwr"} & modules
    )


def test_a_label_is_printed_under_a_locale_that_cannot_spell_it():
    Path("rows.csv").write_text("size,label\n" + "1,Zoë\n2,Ann\n" * 10, encoding="utf-8")
    done = shell(*FEDMARKET, "inspect", "rows.csv", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert json.loads(done.stdout)["labels"] == {"Ann": 10, "Zoë": 10}
