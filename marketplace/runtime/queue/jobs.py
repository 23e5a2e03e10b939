"""The queue. The gateway and the runner share it as one SQLite file, which outlives both."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Literal

from pydantic import Field

from marketplace.config.identity import Origin
from marketplace.config.settings import Settings
from marketplace.database import connect, transaction
from marketplace.errors import InputError
from marketplace.events import Event, Tried
from marketplace.files import read_record
from marketplace.formats.queue import UPGRADES
from marketplace.records import Frozen, now
from marketplace.sales import Sale, read_sales
from marketplace.study.request import Instruction
from marketplace.study.result import CATALOG_FILE, Catalog, Result, load_result

MOST_OPEN, MOST_A_DAY = 5, 200  # of one buyer's requests
TICKET = r"[0-9a-f]{16}"
MARKET, STUDY = "/v1/market", "/v1/studies/{id}"  # the gateway's calls
# A job that is "waiting" has had a turn, in which a party was away or had yet to approve.
State = Literal["queued", "running", "waiting", "done", "failed", "cancelled"]
_OPEN = ("queued", "running", "waiting")
CANCELLED: dict[str, Any] = {"state": "cancelled", "status": 1, "message": "it was cancelled"}
_TABLES = (
    "CREATE TABLE jobs (id TEXT PRIMARY KEY, buyer TEXT, state TEXT, turn REAL, body TEXT)",
    "CREATE TABLE asked (buyer TEXT, time REAL)",
)


class UnknownJobError(InputError):
    """There is none of that name, or it is another buyer's, which must look the same."""


class FloodError(InputError):
    pass


class Ask(Frozen):
    task: Instruction
    settings: Settings | None = None  # None to accept a quote, which has its own


class Job(Frozen):
    """A study, and the last thing that its buyer asked to be done with it."""

    id: str
    buyer: str
    time: str
    task: Instruction
    settings: Settings
    state: State = "queued"
    cancelling: bool = False
    deadline: float | None = None  # after which it waits no longer for a party
    notices: list[str] = Field(default_factory=list)
    progress: Event | None = None
    trials: list[Tried] = Field(default_factory=list)
    outcome: str | None = None  # the `status` of its result
    status: int = 0  # with which a command would have ended
    message: str = ""  # why it failed, or what it waits for

    @property
    def open(self) -> bool:
        return self.state in _OPEN

    @property
    def title(self) -> str:
        """The command that asks for it."""
        return {"buy": self.task.command, "browse": "catalog"}.get(self.task.step, self.task.step)


class View(Frozen):
    """A job as its buyer sees it."""

    job: Job
    ahead: int  # jobs that go first
    result: Result | None = None
    catalog: Catalog | None = None
    sales: list[Sale] = Field(default_factory=list)


class Market(Frozen):
    """What one member may know of the federation."""

    online: dict[str, bool]
    studies: list[Job]


class Queue:
    """`state` is the platform's state folder. Where a `buyer` is named, only its jobs exist."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "queue"

    def folder(self, id: str) -> Path:
        """The study's own."""
        return self._folder / id

    def submit(self, buyer: str, id: str, ask: Ask) -> None:
        """Asking again for what is under way changes nothing."""
        with self._writing() as db:
            known = db.execute("SELECT 1 FROM jobs WHERE id = ?", (id,)).fetchone()
            old = _read(db, id, buyer) if known or ask.settings is None else None
            settings = ask.settings or _read(db, id, buyer).settings
            if old is not None and old.open:
                began, again = (Origin.of(ask.task.command, s) for s in (old.settings, settings))
                if old.task != ask.task or began.conflicts(again):
                    raise InputError(f"study {id} is busy with `{old.title}`; wait, or cancel it")
                return
            _count(db, buyer)
            kept: dict[str, Any] = {"trials": old.trials, "outcome": old.outcome} if old else {}
            job = Job(id=id, buyer=buyer, time=now(), task=ask.task, settings=settings, **kept)
            row = id, buyer, job.state, time.time(), job.model_dump_json()
            db.execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?)", row)

    def cancel(self, id: str, buyer: str | None = None) -> None:
        """The runner stops one that is running, unless its sale is already final."""
        with self._writing() as db:
            if not (job := _read(db, id, buyer)).open:
                raise InputError(f"study {id} is {job.state}, so there is nothing to cancel")
            if self.is_sold(id):
                raise InputError(f"study {id} has made its purchase, and can only be finished")
            _update(db, job, **{"cancelling": True} if job.state == "running" else CANCELLED)

    def is_sold(self, id: str) -> bool:
        """Whether it has made a sale that its result does not show yet."""
        folder = self.folder(id)
        result = load_result(folder) if (folder / "result.json").exists() else None
        shown = sum((result.rows or {}).values()) if result and result.status == "bought" else 0
        return sum(sale.rows for sale in read_sales(folder)) > shown

    def get(self, id: str, buyer: str | None = None) -> Job:
        with closing(self._connect()) as db:
            return _read(db, id, buyer)

    def jobs(self, buyer: str | None = None, only_open: bool = False) -> list[Job]:
        """In the order of their turns."""
        query = "SELECT body FROM jobs WHERE buyer = COALESCE(?, buyer)"
        query += f" AND state IN {_OPEN}" * only_open
        with closing(self._connect()) as db:
            rows = db.execute(f"{query} ORDER BY turn", (buyer,)).fetchall()
        return [Job.model_validate_json(body) for (body,) in rows]

    def view(self, id: str, buyer: str | None = None) -> View:
        job, folder = self.get(id, buyer), self.folder(id)
        if job.open:
            line = [other.id for other in self.jobs(only_open=True)]
            return View(job=job, ahead=line.index(id) if id in line else 0)
        catalog = folder / CATALOG_FILE
        return View(
            job=job,
            ahead=0,
            result=load_result(folder) if (folder / "result.json").exists() else None,
            catalog=read_record(catalog, Catalog) if catalog.exists() else None,
            sales=read_sales(folder),
        )

    def take(self) -> Job | None:
        """Start the first job in the line. One that ran when the platform died still is that."""
        with self._writing() as db:
            query = f"SELECT id FROM jobs WHERE state IN {_OPEN} ORDER BY turn LIMIT 1"
            if (row := db.execute(query).fetchone()) is None:
                return None
            return _update(db, _read(db, row[0]), state="running")

    def update(self, id: str, **changes: Any) -> Job:
        """A job that begins to wait goes to the end of the line."""
        with self._writing() as db:
            job = _read(db, id)
            if changes.get("state") == "waiting":
                db.execute("UPDATE jobs SET turn = ? WHERE id = ?", (time.time(), id))
                changes |= CANCELLED if job.cancelling else {}
            return _update(db, job, **changes)

    def _connect(self) -> Connection:
        self._folder.mkdir(parents=True, exist_ok=True)
        return connect(self._folder / "queue.db", _TABLES, version=4, upgrades=UPGRADES)

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with closing(self._connect()) as db, transaction(db):
            yield db


def _read(db: Connection, id: str, buyer: str | None = None) -> Job:
    query = "SELECT body FROM jobs WHERE id = ? AND buyer = COALESCE(?, buyer)"
    if (row := db.execute(query, (id, buyer)).fetchone()) is None:
        raise UnknownJobError(f"there is no study {id!r}" + " of yours" * (buyer is not None))
    return Job.model_validate_json(row[0])


def _update(db: Connection, job: Job, **changes: Any) -> Job:
    job = job.model_copy(update=changes)
    row = job.state, job.model_dump_json(), job.id
    db.execute("UPDATE jobs SET state = ?, body = ? WHERE id = ?", row)
    return job


def _count(db: Connection, buyer: str) -> None:
    """Count one more request, within the limits."""
    db.execute("DELETE FROM asked WHERE time < ?", (time.time() - 86_400,))
    query = f"SELECT COUNT(*) FROM jobs WHERE buyer = ? AND state IN {_OPEN}"
    if db.execute(query, (buyer,)).fetchone()[0] >= MOST_OPEN:
        raise FloodError(f"a buyer may have {MOST_OPEN} studies in the queue; wait, or cancel one")
    if (
        db.execute("SELECT COUNT(*) FROM asked WHERE buyer = ?", (buyer,)).fetchone()[0]
        >= MOST_A_DAY
    ):
        raise FloodError(f"a buyer may ask for {MOST_A_DAY} studies in 24 hours")
    db.execute("INSERT INTO asked VALUES (?, ?)", (buyer, time.time()))
