"""A study's progress: bars on a terminal, and a few lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)

from marketplace.cli.display import console
from marketplace.events import Event, Watcher
from marketplace.wording import duration

_PAUSES = 15.0, 600.0  # the fewest and the most seconds between a log's lines about one stage
_MEASURED = 3  # steps that must have been timed, before the time left is estimated


@dataclass
class _Stage:
    """Only the steps since `first` are timed, since a resumed stage starts in its middle."""

    began: float
    first: int
    printed: float
    done: int = -1
    each: float | None = None  # seconds a step

    def outlook(self, event: Event, now: float) -> str:
        """The time left, and who is slow."""
        if event.done < max(self.first, self.done):  # It has gone back to its last stored step.
            self.began, self.first = now, event.done
        if event.done != self.done and event.done - self.first >= _MEASURED:
            self.each = (now - self.began) / (event.done - self.first)
        self.done, steps = event.done, event.total - event.done
        left = f"about {duration(self.each * steps)} left" if self.each and steps else ""
        return "; ".join(filter(None, [left, event.slow]))


def log_lines(write: Callable[[str], None], clock: Callable[[], float] = time.monotonic) -> Watcher:
    """A line as each stage begins, and more while it lasts, ever further apart."""
    stages = dict[str, _Stage]()

    def watch(event: Event) -> None:
        now = clock()
        if event.text not in stages:
            write(event.text)
        if not event.total:
            return
        stage = stages.setdefault(event.text, _Stage(now, event.done, now))
        outlook = stage.outlook(event, now)
        pause = min(max((stage.printed - stage.began) / 4, _PAUSES[0]), _PAUSES[1])
        if now - stage.printed >= pause and (outlook or event.done < event.total):
            stage.printed = now
            count = f"  {event.done} of {event.total} done"
            write(f"{count}; {outlook}" if outlook else count)

    return watch


@contextmanager
def bars(screen: Console, clock: Callable[[], float] = time.monotonic) -> Iterator[Watcher]:
    stages = dict[str, tuple[_Stage, TaskID]]()
    title, remark = (
        TextColumn(f, markup=False) for f in ("{task.description}", "{task.fields[note]}")
    )
    columns = title, BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), remark
    shown = Progress(*columns, console=screen, refresh_per_second=4)

    def watch(event: Event) -> None:
        if not event.total:
            screen.print(event.text, soft_wrap=True)
            return
        if event.text not in stages:
            task = shown.add_task(event.text, total=event.total, note="")
            stages[event.text] = _Stage(clock(), event.done, clock()), task
        stage, task = stages[event.text]
        shown.update(task, completed=event.done, note=stage.outlook(event, clock()))

    with shown:
        yield watch


@contextmanager
def progress() -> Iterator[Watcher]:
    screen = console(stderr=True)
    if screen.is_terminal:
        with bars(screen) as watch:
            yield watch
    else:
        yield log_lines(lambda line: screen.print(line, soft_wrap=True))
