"""The arguments that several commands take."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def word(usage: str) -> Any:
    """Only the usage line names it, so the command's docstring says what it is."""
    return Argument(metavar=usage, hidden=True)


def words(usage: str) -> Any:
    """Any number of words, which may stand between the flags."""
    return Argument(default_factory=list, metavar=usage, hidden=True)


Overrides = Annotated[list[str], words("[KEY=VALUE]...")]
StudyFolder = Annotated[Path, word("STUDY_DIR")]
Folder = Annotated[Path, word("DIR")]
KitFolder = Annotated[Path, word("KIT")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Link = Annotated[str | None, Option(metavar="HOST:PORT", help="The SuperLink's private address.")]


def leading_word(typed: list[str]) -> tuple[str | None, list[str]]:
    """The first word, if it is a name or a file and not a setting, and the settings."""
    if typed and ("=" not in typed[0] or Path(typed[0]).exists()):
        return typed[0], typed[1:]
    return None, typed


def import_from_here() -> None:
    """Let a _target_ name a module in the working folder, here and in child processes."""
    sys.path.append(os.getcwd())
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [os.environ.get("PYTHONPATH"), os.getcwd()])
    )
