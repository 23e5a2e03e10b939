"""The errors that reach users. Each carries the exit status of the command line."""

from collections.abc import Iterable

from pydantic import ValidationError

_CURES = {"string_type": "; put it in quotes", "list_type": ", such as [a] or [a,b]"}


class MarketError(Exception):
    """A study or command could not finish."""

    status = 1


class InputError(MarketError):
    """A setting or a file is wrong. The message names it, and the cure."""

    status = 2


class RefusalError(InputError):
    """A party declines a request. The text goes to the platform, so it must quote no data."""


def broken(rule: str, detail: str) -> RefusalError:
    return RefusalError(f"its policy's rule '{rule}' forbids this: {detail}")


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def explain(error: ValidationError, noun: str = "setting") -> str:
    """Say which fields were wrong, without quoting their values."""
    lines = []
    for problem in error.errors():
        where = ".".join(map(str, problem["loc"]))
        text = problem["msg"].removeprefix("Value error, ") + _CURES.get(problem["type"], "")
        if problem["type"] == "extra_forbidden":
            lines.append(f"unknown {noun} '{where}'")
        else:
            lines.append(f"{noun} '{where}': {text}" if where else text)
    return "; ".join(lines)
