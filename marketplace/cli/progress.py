"""A study's progress: bars on a terminal, and a few lines in a log."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean, median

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
from marketplace.wording import duration, printable

_PAUSES = 15.0, 600.0  # the fewest and the most seconds between a log's lines about one stage
_MEASURED = 3  # steps that must have been timed, before the time left is estimated
_STALL = 10, 5.0  # A step is left out of that if it takes over 10 times the median, and over 5 s.


class _Stage:
    """The stage that is under way. Its steps are timed from here on, since it may be resumed."""

    def __init__(self, event: Event, now: float) -> None:
        self.title, self.began, self.printed = event.text, now, now
        self._done, self._moved, self._steps = event.done, now, deque[float](maxlen=200)

    def outlook(self, event: Event, now: float) -> str:
        """The time left, and who is slow."""
        if event.done != self._done:
            count = event.done - self._done  # negative if it went back to its last stored step
            self._steps.extend([(now - self._moved) / count] * count)
            self._done, self._moved = event.done, now
        if len(self._steps) < _MEASURED or event.done == event.total:
            return event.slow
        stalled = max(_STALL[0] * median(self._steps), _STALL[1])
        seconds = fmean(s for s in self._steps if s <= stalled) * (event.total - event.done)
        return "; ".join(filter(None, [f"about {duration(seconds)} left", event.slow]))


def log_lines(write: Callable[[str], None], clock: Callable[[], float] = time.monotonic) -> Watcher:
    """A line as each stage begins, and more while it lasts, ever further apart."""
    stage: _Stage | None = None

    def watch(event: Event) -> None:
        nonlocal stage
        now = clock()
        if event.trials:
            return
        if not event.total:
            write(printable(event.text))
            return
        if stage is None or stage.title != event.text:
            stage = _Stage(event, now)
            write(event.text)
        outlook = stage.outlook(event, now)
        pause = min(max((stage.printed - stage.began) / 4, _PAUSES[0]), _PAUSES[1])
        if now - stage.printed >= pause and (outlook or event.done < event.total):
            stage.printed = now
            count = f"  {event.done} of {event.total} done"
            write(f"{count}; {outlook}" if outlook else count)

    return watch


@contextmanager
def bars(screen: Console, clock: Callable[[], float] = time.monotonic) -> Iterator[Watcher]:
    stage: _Stage | None = None
    tasks = dict[str, TaskID]()
    title, remark = (
        TextColumn(f, markup=False) for f in ("{task.description}", "{task.fields[note]}")
    )
    columns = title, BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), remark
    shown = Progress(*columns, console=screen, refresh_per_second=4)

    def watch(event: Event) -> None:
        nonlocal stage
        if event.trials:
            return
        if not event.total:
            screen.print(printable(event.text), soft_wrap=True)
            return
        if event.text not in tasks:
            tasks[event.text] = shown.add_task(event.text, total=event.total, note="")
        if stage is None or stage.title != event.text:
            stage = _Stage(event, clock())
        shown.update(tasks[event.text], completed=event.done, note=stage.outlook(event, clock()))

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
