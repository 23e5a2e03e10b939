"""Works off the queue, one study at a time. Run as a module, it does so for ever."""

import logging
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from marketplace.config.settings import RuntimeSettings
from marketplace.errors import MarketError, NotYetError
from marketplace.events import Event, Watcher
from marketplace.runtime.folder import as_typed, claimed
from marketplace.runtime.kits import Kit
from marketplace.runtime.launch import check_choices, launch_in
from marketplace.runtime.queue.jobs import CANCELLED, Job, Queue
from marketplace.study.request import StudyRequest
from marketplace.study.result import load_result

log = logging.getLogger("fedmarket")

_TURN = 30.0  # seconds for which a study waits for its parties, before the next one may go first
_PAUSE = 0.5  # seconds between looks at the queue, and between reports of progress
_NOTICES = 100  # that a job keeps
# Runs a study on the federation, and calls its last argument often.
Driver = Callable[[StudyRequest, Watcher, Callable[[], None]], None]


class _CancelledError(Exception):
    pass


class _Turn:
    """One turn of a job, which reports to the queue and hears from it of a cancellation."""

    def __init__(self, queue: Queue, job: Job) -> None:
        self._queue, self._job, self._reported = queue, job, 0.0
        self.news: dict[str, Any] = {"notices": job.notices, "trials": job.trials, "progress": None}

    def watch(self, event: Event) -> None:
        if event.trials:  # The waves come in order, and come again if the study starts anew.
            earlier = [own for own in self.news["trials"] if own.wave < event.trials[0].wave]
            self.news["trials"] = earlier + event.trials
        elif event.total:
            self.news["progress"] = event
        elif event.text not in self.news["notices"]:
            self.news["notices"] = [*self.news["notices"], event.text][-_NOTICES:]
        self.tend()

    def tend(self) -> None:
        if time.monotonic() - self._reported >= _PAUSE:
            self._reported = time.monotonic()
            job = self._queue.update(self._job.id, **self.news)
            if job.cancelling and not self._queue.is_sold(job.id):
                raise _CancelledError


def work(kit: Kit, drive: Driver) -> bool:
    """Give the next job its turn. False if there is none."""
    queue = Queue(kit.state)
    if (job := queue.take()) is None:
        return False
    turn, out = _Turn(queue, job), queue.folder(job.id)
    ending: dict[str, Any] = {"state": "done", "message": ""}
    try:
        turn.tend()
        _run(kit, queue, job, turn, drive)
    except _CancelledError:  # The sale may have become final just then.
        ending = {"state": "queued"} if queue.is_sold(job.id) else CANCELLED
    except NotYetError as error:
        ending = {"state": "waiting", "message": f"it waits for {error}"}
    except MarketError as error:
        text = str(error).replace(str(out), "the study's folder")
        text = text.replace(str(kit.folder.absolute()), "the platform's kit")
        ending = {"state": "failed", "status": error.status, "message": text}
    except Exception:
        log.exception("Study %s failed", job.id)
        ending = {
            "state": "failed",
            "status": 1,
            "message": "an error that the platform has logged",
        }
    outcome = load_result(out).status if (out / "result.json").exists() else None
    queue.update(job.id, **turn.news | ending | {"progress": None, "outcome": outcome})
    return True


def _run(kit: Kit, queue: Queue, job: Job, turn: _Turn, drive: Driver) -> None:
    """The buyer's patience is for the start. After that it would hold up the whole queue."""
    out, asked = queue.folder(job.id), job.settings.runtime
    deadline = job.deadline or time.time() + asked.patience
    queue.update(job.id, deadline=deadline)
    wait, usual = min(_TURN, asked.patience), RuntimeSettings(name="remote").patience
    runtime = {"kit": kit.folder.absolute(), "patience": min(asked.patience, usual)}
    typed = job.settings.model_copy(
        update={"runtime": asked.model_copy(update=runtime), "out": out}
    )
    own: dict[str, Any] = {"ticket": job.id, "book": kit.state, "wait": wait}
    own["steps_aside"] = time.time() + wait < deadline

    def on_federation(request: StudyRequest, facts: Path, watch: Watcher) -> None:
        request = request.among(kit.roster().members).model_copy(update=own)
        with claimed(request):
            drive(request, watch, turn.tend)

    if job.buyer not in [member.name for member in kit.roster().members]:
        raise MarketError("its buyer is no longer a member")
    check_choices(typed)
    typed = as_typed(out, typed) if job.task.step == "accept" else typed
    launch_in(out, job.task, typed, turn.watch, on_federation)


def _serve(folder: str, link: str) -> None:
    from marketplace.runtime.remote import drive

    logging.basicConfig(format="%(message)s")
    kit = Kit(Path(folder))
    kit.state.mkdir(exist_ok=True)
    with FileLock(kit.state / "runner.lock"):
        queue = Queue(kit.state)
        for job in queue.jobs(only_open=True):  # The platform's own absence is held against nobody.
            queue.update(job.id, deadline=None)
        while True:
            work(kit, lambda request, watch, tend: drive(request, kit, link, watch, tend))
            time.sleep(_PAUSE)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
