"""Help for the commands that take Hydra overrides."""

from argparse import Namespace

import yaml

from marketplace.config.compose import CONF, GROUPS, choices, composed

_STUDY_SETTINGS = ("run", "quote", "catalog", "value", "train", "audit", "simulate")


def show_help(options: Namespace) -> None:
    options.parser.usage = getattr(options, "usage", None)
    options.parser.print_help()
    if options.command in ("reproduce", "bench"):
        group = "experiment" if options.command == "reproduce" else "bench"
        print("\nnames:")
        for name in choices(group):
            about = (CONF / group / f"{name}.yaml").read_text().splitlines()[1].removeprefix("# ")
            print(f"  {name:<12} {about}")
    elif options.command in _STUDY_SETTINGS:
        print("\nchoices (GROUP=CHOICE):")
        for group in GROUPS:
            print(f"  {group}: {', '.join(choices(group))}")
        print("\nsettings (KEY=VALUE, or KEY.PART=VALUE; null leaves it to fedmarket):")
        print(settings_text([o for o in options.overrides if "=" in o], indent="  "))


def settings_text(overrides: list[str], indent: str = "") -> str:
    text = yaml.safe_dump(composed(overrides), sort_keys=False, default_flow_style=None, width=90)
    return "\n".join(indent + line for line in text.splitlines())
