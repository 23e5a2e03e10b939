"""A study's command at a buyer's machine: it asks, follows the progress, and takes the results."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from marketplace.config.identity import Origin
from marketplace.errors import InputError, OtherStudyError, error_of
from marketplace.events import Event, Watcher
from marketplace.files import write_whole
from marketplace.party import study_folder
from marketplace.runtime.folder import is_bought
from marketplace.runtime.kits import Kit
from marketplace.runtime.queue.client import Client, UnreachableError, new_ticket
from marketplace.runtime.queue.jobs import Job, View
from marketplace.runtime.refit import take_models
from marketplace.sales import record_sales
from marketplace.study.request import Instruction, StudyRequest
from marketplace.study.result import CATALOG_FILE
from marketplace.study.store import ORIGIN, PLACE, RESULT, STORE_FILE, Store
from marketplace.wording import duration

_POLL = 1.0  # seconds
_TICKET = "ticket"  # the step of the buyer's store that holds the study's name and the kit


def ask(request: StudyRequest, kit: Kit, watch: Watcher) -> None:
    """The study goes on if this stops, and the same command finds it again."""
    had, state = is_bought(request.out), request.settings.runtime.state or kit.state
    job = _asked(request, kit, watch)
    folder = study_folder(state, job.id)
    whole = not is_bought(request.out) or take_models(folder, request.out)
    if had and not (whole or job.status):  # A new model is whole, and may only be elsewhere.
        job = _asked(request.repairing(), kit, watch)
        whole = take_models(folder, request.out)
    if job.status:
        raise error_of(job.status, job.message)
    if not whole:
        logging.getLogger("fedmarket").warning(
            "The model is not in %s. It is in your worker's state folder, under studies/%s; "
            "runtime.state= names that folder.",
            state,
            job.id,
        )


def _asked(request: StudyRequest, kit: Kit, watch: Watcher) -> Job:
    """The models need no download, since the buyer's own worker has finished and kept them."""
    client, task = (
        Client(kit),
        Instruction(**request.model_dump(include=set(Instruction.model_fields))),
    )
    settings = None if task.step == "accept" else client.sendable(request.settings)
    with closing(Store(request.out / STORE_FILE)) as store:
        if store.get(_TICKET) is None:
            store.put(_TICKET, {"id": new_ticket(), "kit": str(kit.folder.absolute())})
        id = store.get(_TICKET)["id"]
        say = cache(lambda text: watch(Event(text=text)))  # Each is said once.
        patiently = partial(_patiently, patience=request.settings.runtime.patience, say=say)
        view = patiently(partial(client.ask, id, task, settings))
        if task.step != "browse":
            say(f"Study {id} is with the platform, and goes on if you stop this")
        view = _follow(view, partial(patiently, partial(client.view, id)), say, watch)
        _receive(view, request, store)
    return view.job


def ticket_of(out: Path) -> tuple[Kit, str]:
    """The kit that asked for the study in `out`, and the study's name in the queue."""
    if (out / STORE_FILE).exists():
        with closing(Store(out / STORE_FILE)) as store:
            if ticket := store.get(_TICKET):
                return Kit(Path(ticket["kit"])), ticket["id"]
    raise InputError(f"{out} holds no study that a buyer's kit asked for; give a kit and an id")


def _patiently(call: Callable[[], View], patience: float, say: Callable[[str], None]) -> View:
    """Repeat a call while the platform is away, as when it starts or restarts."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return call()
        except UnreachableError as error:
            if time.monotonic() > deadline:
                raise
            say(f"Waiting for up to {duration(patience)}, as {error}")
        time.sleep(_POLL)


def _follow(
    view: View, look: Callable[[], View], say: Callable[[str], None], watch: Watcher
) -> View:
    while True:
        job = view.job
        if job.state == "queued" and view.ahead:
            say(f"In the queue, behind {view.ahead}")
        for notice in job.notices:
            say(notice)
        if not job.open:
            return view
        if job.progress is not None:
            watch(job.progress)
        time.sleep(_POLL)
        view = look()


def _receive(view: View, request: StudyRequest, store: Store) -> None:
    out, result = request.out, view.result
    if view.catalog is not None:
        write_whole(out / CATALOG_FILE, view.catalog.model_dump_json(indent=2) + "\n")
    if result is None or view.job.status in (InputError.status, OtherStudyError.status):
        return
    with store.transaction():
        if not store.has(ORIGIN):
            store.put(ORIGIN, Origin.of(request.command, request.settings))
        store.put(PLACE, request.place)
        store.put(RESULT, result)
    for _, parts in groupby(view.sales, attrgetter("sale")):
        record_sales(out, list(parts))
    write_whole(out / "result.json", result.model_dump_json(indent=2) + "\n")
