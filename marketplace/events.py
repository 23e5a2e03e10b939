"""How a running study reports its progress."""

import json
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import Field

from marketplace.files import write_whole
from marketplace.records import Frozen


class Tried(Frozen):
    """A finished trial, as it is shown while the study runs."""

    wave: int
    mixture: dict[str, float]
    score: str  # in the words of the metric


class Event(Frozen):
    """Progress through a stage, or a notice if `total` is 0. One with `trials` has no text."""

    text: str
    done: int = 0
    total: int = 0
    slow: str = ""  # who holds the stage up, in words
    trials: list[Tried] = Field(default_factory=list)


Watcher = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The watcher of a study that nobody watches."""


class Mailbox:
    """A folder through which a command and the ServerApp that it started talk."""

    VARIABLE = "FEDMARKET_MAILBOX"

    def __init__(self, folder: Path) -> None:
        self.request = folder / "request.json"
        self.gateway = folder / "gateway.json"  # how the ServerApp reaches the gateway
        self.alive = folder / "alive.lock"  # held by the ServerApp for as long as it runs
        self._events, self._outcome = folder / "events.jsonl", folder / "outcome.json"
        self.read = 0  # bytes of the events

    def post(self, event: Event) -> None:
        with self._events.open("a", encoding="utf-8") as file:
            file.write(event.model_dump_json() + "\n")

    def news(self) -> list[Event]:
        """The events that were posted since the last call."""
        if not self._events.exists():
            return []
        with self._events.open("rb") as file:
            file.seek(self.read)
            fresh = [line for line in file.read().splitlines(keepends=True) if line[-1:] == b"\n"]
        self.read += sum(map(len, fresh))
        return [Event.model_validate_json(line) for line in fresh]

    def abandoned(self) -> bool:
        """Whether the ServerApp has been heard from, and is gone."""
        if not self.read:
            return False
        try:
            with FileLock(self.alive, blocking=False):
                return True
        except Timeout:
            return False

    def finish(self, status: int, message: str) -> None:
        write_whole(self._outcome, json.dumps([status, message]))

    def outcome(self) -> tuple[int, str] | None:
        return tuple(json.loads(self._outcome.read_bytes())) if self._outcome.exists() else None
