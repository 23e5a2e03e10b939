"""Parses the command line, and turns errors into a message and an exit status."""

import argparse
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from marketplace.errors import MarketError

_STUDIES = {
    "run": "the whole study: releases, trials, selection and formal training",
    "value": "releases and distances only; with budget=, the mixture of least distance",
    "train": "formal training at a given mixture, such as 'mixture={a:0.5,b:0.5}'",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fedmarket",
        description="Find how much data to buy from whom, and train on it by federated learning.",
        epilog="Start with `fedmarket run`. `fedmarket run --help` lists the settings.",
    )
    parser.add_argument("--version", action="version", version=f"fedmarket {version('fedmarket')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, handler: str, text: str, hydra: bool = False) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=text, description=text, add_help=not hydra)
        command.set_defaults(handler=handler, parser=command)
        if hydra:
            command.add_argument("-h", "--help", action="store_true", help="show this help")
            command.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="settings")
        return command

    for name, text in _STUDIES.items():
        command = add(name, "study:run", text, hydra=True)
        command.add_argument("-m", "--multirun", action="store_true", help="sweep: seed=1,2,3")
        command.add_argument(
            "-c", "--cfg", nargs="?", const="job", help="show the settings and stop"
        )
    command = add("predict", "tools:predict", "print one prediction for each row of a file", True)
    command.set_defaults(usage="fedmarket predict STUDY_DIR FILE [--output OUT.csv [--id COLUMN]]")
    text = "write a table with the predictions and each class's probability"
    command.add_argument("--output", type=Path, metavar="OUT.csv", help=text)
    command.add_argument("--id", metavar="COLUMN", help="copy this column of FILE into the table")
    command = add("inspect", "tools:inspect", "show what the reader understands of a file", True)
    command.set_defaults(usage="fedmarket inspect FILE [data.label=NAME ...]")
    command = add("report", "tools:report", "rebuild report.html from a study's store")
    command.add_argument("study", type=Path, metavar="STUDY_DIR")
    add("simulate", "tools:simulate", "write a simulated market to the folder out=", True)
    command = add("audit", "tools:audit", "try to rebuild rows from their own release", True)
    command.set_defaults(usage="fedmarket audit [FILE] [KEY=VALUE ...]")
    command = add("log", "tools:log", "show what left a party, and the privacy that it has spent")
    command.add_argument("folder", type=Path, help="a party's kit or state folder")
    command.add_argument("--json", action="store_true", help="print JSON")
    command = add("reproduce", "experiments:reproduce", "run one of the paper's experiments", True)
    command.set_defaults(usage="fedmarket reproduce NAME [preset=quick|paper] [KEY=VALUE ...]")
    command = add("bench", "experiments:bench", "run the benchmarks", True)
    command.set_defaults(usage="fedmarket bench [NAME] [KEY=VALUE ...]")

    command = add("provision", "deploy:provision", "make each machine's kit, or change the roster")
    command.add_argument("--out", type=Path, default=Path("kits"), help="default: kits")
    command.add_argument("--address", metavar="HOST:PORT", help="where parties reach the platform")
    for role in ("seller", "buyer"):
        text = f"add a {role}, with its own public key or with a key made here"
        command.add_argument(
            f"--{role}", action="append", default=[], metavar="NAME[=KEY]", help=text
        )
    command.add_argument("--revoke", action="append", default=[], metavar="NAME", help="remove one")
    command = add("keygen", "deploy:keygen", "make a party's own key, to send only its public half")
    command.add_argument("folder", type=Path)
    command = add("platform", "deploy:platform", "start the platform from its kit")
    command.add_argument("kit", type=Path)
    command.add_argument("--part", choices=("all", "link", "gateway"), default="all")
    command.add_argument("--link", metavar="HOST:PORT", help="the SuperLink's private address")
    command.add_argument("--bind", metavar="HOST", help="the interface of the public port")
    for role in ("seller", "buyer"):
        command = add(role, "deploy:party", f"start a {role} from its kit")
        command.add_argument("kit", type=Path)
        command.add_argument("--data", type=Path, help="your file, or folder of images")
        command.add_argument("--state", type=Path, help="for your ledger; default: KIT/state")
        command.add_argument("--part", choices=("all", "worker", "node"), default="all")
        command.add_argument("--socket", type=Path, help="where the worker and the node meet")
        command.add_argument("--port", type=int, help="the SuperNode's loopback port")
    return parser


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    if rest and (not hasattr(options, "overrides") or any(a.startswith("-") for a in rest)):
        hint = "; settings are written as budget=300" if hasattr(options, "overrides") else ""
        parser.error(f"unrecognized arguments: {' '.join(rest)}{hint}")
    if rest:  # settings that follow a flag
        options.overrides += rest
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger("fedmarket").addHandler(logging.lastResort or logging.StreamHandler())
    try:
        if getattr(options, "help", False):
            from marketplace.cli.help import show_help

            show_help(options)
        else:
            pkgutil.resolve_name(f"marketplace.cli.{options.handler}")(options)
        sys.stdout.flush()
    except MarketError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        hint = " The same command resumes the study." if options.command in _STUDIES else ""
        print(f"Stopped.{hint}", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if error.filename else 1
    return 0
