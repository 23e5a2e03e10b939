"""Parses the command line, and turns errors into a message and an exit status."""

import argparse
import itertools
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
    "quote": "as run, but it stops at the verdict and the offers, and buys nothing",
    "value": "releases and distances only; with budget=, the mixture of least distance",
    "train": "formal training at a given mixture, such as 'mixture={a:0.5,b:0.5}'",
}
_FLAGS = "of Hydra's flags only --cfg, --multirun and --help exist, and they follow the command"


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
            "-c", "--cfg", nargs="?", const="job", metavar="job", help="show the settings and stop"
        )
        # Hydra's flag for what --cfg does anyway.
        command.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)
    command = add("accept", "study:accept", "buy a quote, and finish its study", True)
    command.set_defaults(usage="fedmarket accept STUDY_DIR [offer=K]")
    command = add("catalog", "market:catalog", "each seller's rows, columns, price and terms", True)
    command.add_argument("--json", action="store_true", help="print JSON")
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
    command = add(
        "audit", "tools:audit", "attack a release, or test privacy.epsilon with canary rows", True
    )
    command.set_defaults(usage="fedmarket audit [FILE] [KEY=VALUE ...]")
    command = add("log", "tools:log", "show what left a party, and the privacy that it has spent")
    command.add_argument("folder", type=Path, help="a party's kit or state folder")
    command.add_argument("--json", action="store_true", help="print JSON")
    command = add("privacy", "tools:privacy", "write a seller's page for a privacy officer")
    command.add_argument("folder", type=Path, help="a seller's kit or state folder")
    command.add_argument("--output", type=Path, default=Path("privacy.html"), metavar="OUT.html")
    command = add("reproduce", "experiments:reproduce", "run one of the paper's experiments", True)
    command.set_defaults(usage="fedmarket reproduce NAME [preset=quick|paper] [KEY=VALUE ...]")
    command = add("bench", "experiments:bench", "run the benchmarks", True)
    command.set_defaults(usage="fedmarket bench [NAME] [KEY=VALUE ...]")

    command = add("status", "market:status", "who is online, what runs and what waits")
    command.add_argument("kit", type=Path, metavar="KIT")
    command.add_argument("--json", action="store_true", help="print JSON")
    command.add_argument("--link", metavar="HOST:PORT", help="the SuperLink's private address")
    command = add("studies", "market:studies", "past studies and sales")
    command.add_argument("folder", type=Path, metavar="DIR", help="a kit, or a folder of studies")
    command.add_argument("--json", action="store_true", help="print JSON")
    command.add_argument("--csv", type=Path, metavar="OUT.csv", help="write the sales as a table")
    for name in ("approve", "decline"):
        command = add(name, "market:answer", f"{name} a request that waits at a seller")
        command.add_argument("folder", type=Path, metavar="KIT", help="or the state folder")
        command.add_argument("id", metavar="ID", help="as `fedmarket status` shows it")
    command = add("cancel", "market:cancel", "take a study out of the queue, or stop it")
    command.add_argument("folder", type=Path, metavar="KIT", help="or the study's own folder")
    command.add_argument("id", nargs="?", metavar="ID", help="as `fedmarket status` shows it")
    command = add("console", "market:console", "serve a web page on loopback")
    command.add_argument("folder", type=Path, metavar="DIR", help="a kit, or a folder of studies")
    command.add_argument("--port", type=int, default=0, help="by default any that is free")
    command.add_argument("--link", metavar="HOST:PORT", help="the SuperLink's private address")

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
    command.add_argument("--part", choices=("all", "link", "gateway", "queue"), default="all")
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
    parser, words = _parser(), list(sys.argv[1:] if arguments is None else arguments)
    for place, (flag, after) in enumerate(itertools.pairwise(words)):
        if flag in ("-c", "--cfg") and ("=" in after or after.startswith("~")):
            words[place] = "--cfg=job"  # The setting that follows is not the flag's value.
    options, rest = parser.parse_known_args(words)
    if getattr(options, "cfg", None) not in (None, "job", "all", "hydra"):
        parser.error(f"--cfg (-c) takes 'job' or nothing, not {options.cfg!r}; {_FLAGS}")
    if getattr(options, "resolve", False) and not options.cfg:
        parser.error("--resolve goes with --cfg")
    if rest and (not hasattr(options, "overrides") or any(a.startswith("-") for a in rest)):
        hint = "; settings are written as budget=300" if hasattr(options, "overrides") else ""
        if options.command in _STUDIES:
            hint += f", and {_FLAGS}"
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
        resumes = options.command in (*_STUDIES, "accept")
        hint = " The same command resumes the study." if resumes else ""
        print(f"Stopped.{hint}", file=sys.stderr)
        return 130
    except MemoryError:
        print("error: out of memory; try fewer rows or trials, or a smaller model", file=sys.stderr)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if error.filename else 1
    return 0
