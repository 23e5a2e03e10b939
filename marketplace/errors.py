"""The errors that reach users. Each carries the exit status of the command line."""

import errno
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from marketplace.wording import escaped

if TYPE_CHECKING:  # Every command loads this file, and pydantic is slow to load.
    from pydantic import ValidationError

_NAMED = 10
_CURES = {"string_type": "; put it in quotes", "list_type": ", such as [a] or [a,b]"}
_STORAGE_CURES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "free some space on that disk"),
    errno.EFBIG: "raise the limit on the size of files",
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "get the right to write there"),
}
# How pydantic names the alternatives of a field that has several types.
_UNION_MEMBER = re.compile(r"constrained-(int|float)|(literal|dict)\[.*\]")


class MarketError(Exception):
    """A study or command could not finish. Its message is one line, whatever text it quotes."""

    status = 1

    def __str__(self) -> str:
        return escaped(super().__str__())


class InputError(MarketError):
    """A setting or a file is wrong. The message names it, and the cure."""

    status = 2


class StorageError(MarketError):
    """A file cannot be written for now. The same command works once the cause is gone."""

    status = 2


class OtherStudyError(InputError):
    """The folder holds a study of other settings or data. `launch` adds the cure."""

    status = 3  # A ServerApp tells it to `launch` by this number. A command never exits with it.


class RefusalError(InputError):
    """A party declines a request. The text goes to the platform, so it must quote no data."""


class RuleError(RefusalError):
    """A refusal that is the owner's choice, and no fault."""


class RefusedError(InputError):
    """On the platform: a party has answered with a refusal."""

    def __init__(self, party: str, reason: str) -> None:
        super().__init__(f"'{party}' refused: {reason}")
        self.party = party


class PendingError(MarketError):
    """A party's owner has yet to say whether it takes part. The text goes to the platform."""


class LostError(MarketError):
    """Some parties stay away or decline. A study may go on without them, if they are sellers."""

    def __init__(self, message: str, reasons: dict[str, str], early: bool = False) -> None:
        super().__init__(message)
        self.reasons = reasons  # by party
        self.early = early  # whether they were only waited for briefly, at the start


class DeclinedError(LostError, InputError):
    """A party's policy forbids what was asked."""

    status = InputError.status


class NotYetError(MarketError):
    """A study in the queue cannot begin, and lets the next one go first."""

    status = 4  # As with `OtherStudyError`, a command never exits with it.


def error_of(status: int, message: str) -> MarketError:
    """The error that another process ended with."""
    kinds = {kind.status: kind for kind in (InputError, OtherStudyError, NotYetError)}
    return kinds.get(status, MarketError)(message)


def storage_error(error: OSError) -> StorageError:
    """Without a file's name, it comes from a file that was open already."""
    cure = _STORAGE_CURES.get(error.errno or 0, "check the path")
    where = f"{error.filename}: " if error.filename else ""
    return StorageError(f"{where}{error.strerror or error}; {cure}, and give the command again")


def not_installed(error: ModuleNotFoundError) -> InputError:
    """`make demo` leaves PyTorch out. Any other missing module is a fault of the program."""
    if error.name not in ("torch", "torchvision"):
        raise error
    return InputError(
        "this needs PyTorch, which is not installed; run `make install` in the checkout, or "
        "`pip install torch torchvision`"
    )


def broken(rule: str, detail: str) -> RuleError:
    return RuleError(f"its policy's rule '{rule}' forbids this: {detail}")


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def some(names: Sequence[str]) -> str:
    """As `quoted`, for a list that may be too long to read."""
    return quoted(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)


def described(error: Exception) -> str:
    """What a user's own code raised, in one line."""
    return ": ".join(filter(None, [type(error).__name__, *str(error).strip().splitlines()[:1]]))


@contextmanager
def blamed(fault: str, cure: str = "") -> Iterator[None]:
    """Run a user's own code, and turn whatever it raises into an `InputError`."""
    try:
        yield
    except MarketError:
        raise
    except Exception as error:
        raise InputError(f"{fault}: {described(error)}{cure}") from error


def explain(error: "ValidationError", noun: str = "setting") -> str:
    """Say which fields were wrong, without quoting their values."""
    lines = []
    for problem in error.errors():
        where = ".".join(p for p in map(str, problem["loc"]) if not _UNION_MEMBER.fullmatch(p))
        text = problem["msg"].removeprefix("Value error, ") + _CURES.get(problem["type"], "")
        if problem["type"] == "extra_forbidden":
            lines.append(f"unknown {noun} '{where}'")
        else:
            lines.append(f"{noun} '{where}': {text}" if where else text)
    return "; ".join(lines)
