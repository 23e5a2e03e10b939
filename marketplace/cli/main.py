"""Lists the commands, and turns errors into a message and an exit status."""

import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

import click
import typer

from marketplace.cli import deploy, experiments, market, study, tools
from marketplace.cli.help import Command, Commands
from marketplace.errors import MarketError, not_installed, storage_error
from marketplace.machine import spare_memory_work
from marketplace.wording import escaped

_COMMANDS: dict[str, list[Any]] = {
    "For a buyer": [
        study.run,
        study.quote,
        study.accept,
        study.refit,
        study.value,
        study.train,
        tools.predict,
        tools.export,
        tools.report,
        market.catalog,
        market.cancel,
        deploy.buyer,
    ],
    "For a seller": [
        deploy.seller,
        tools.match,
        market.approve,
        market.decline,
        market.confirm,
        market.withdraw,
        tools.privacy,
        tools.audit,
    ],
    "For a buyer or a seller": [tools.inspect, tools.log, deploy.keygen],
    "For the operator": [deploy.provision, deploy.platform],
    "For all three": [market.status, market.studies, market.verify, market.console],
    "For research": [tools.simulate, experiments.reproduce, experiments.bench],
}
_STUDIES = ("run", "quote", "value", "train")
_CFG_VALUES = ("job", "all", "hydra")
_FLAGS = "of Hydra's flags only --cfg, --multirun and --help exist, and they follow the command"


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fedmarket {version('fedmarket')}")
        raise typer.Exit


def _fedmarket(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find how much data to buy from whom, and train on it by federated learning."""


def _commands() -> click.Command:
    app = typer.Typer(
        cls=Commands,
        callback=_fedmarket,
        epilog="Start with `fedmarket run`. `fedmarket run --help` lists the main settings.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        add_completion=False,
        suggest_commands=False,  # click does that itself.
        rich_markup_mode=None,  # rich is slow to load, and would take [a,b] for markup.
    )
    for heading, functions in _COMMANDS.items():
        for function in functions:
            app.command(cls=Command, rich_help_panel=heading)(function)
    return typer.main.get_command(app)


def _without_cfg_values(words: list[str]) -> list[str]:
    """Hydra's --cfg takes a value, which changes nothing here. typer has no optional values."""
    kept: list[str] = []
    for word in words:
        if word.startswith("--cfg=") and word.removeprefix("--cfg=") in _CFG_VALUES:
            kept.append("--cfg")
        elif word not in _CFG_VALUES or kept[-1:] not in (["--cfg"], ["-c"]):
            kept.append(word)
    return kept


def _invoke(words: list[str]) -> None:
    """typer's own entry point would swallow Ctrl-C, and end the process on a closed pipe."""
    commands = _commands()
    try:
        with (
            suppress(typer.Exit),  # after --help and --version
            commands.make_context("fedmarket", _without_cfg_values(words)) as context,
        ):
            commands.invoke(context)
    except ModuleNotFoundError as error:
        raise not_installed(error) from None


def _misuse(error: click.UsageError) -> str:
    message, context = escaped(error.format_message()), error.ctx
    if context is None:
        return message
    if isinstance(error, click.NoSuchOption) and not error.possibilities:
        if any(parameter.name == "overrides" for parameter in context.command.params):
            message = f"{message.rstrip('.')}; settings are written as budget=300"
        if context.info_name in _STUDIES:
            message += f", and {_FLAGS}"
    return f"{message}\n{context.get_usage()}\nSee `{context.command_path} --help`."


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may not spell a user's labels.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger("fedmarket").addHandler(logging.lastResort or logging.StreamHandler())
    try:
        _invoke(words)
        sys.stdout.flush()
    except click.UsageError as error:
        print(f"error: {_misuse(error)}", file=sys.stderr)
        return 2
    except MarketError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        resumes = words and words[0] in (*_STUDIES, "accept")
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
        print(f"error: {storage_error(error)}", file=sys.stderr)
        return 2 if error.filename else 1
    return 0


def program() -> int:
    """`main` as a whole process."""
    spare_memory_work()
    return main()
