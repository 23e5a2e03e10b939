"""What a kit or a folder of studies knows, for `status`, `studies` and the console."""

from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import Field

from marketplace.errors import InputError, MarketError
from marketplace.party.consent import Consent, requests
from marketplace.party.ledger import LEDGER_FILE, Ledger
from marketplace.party.matches import Match, matches
from marketplace.party.reading import open_doubts
from marketplace.records import Frozen
from marketplace.runtime.kits import Kit
from marketplace.runtime.queue.client import Client
from marketplace.runtime.queue.jobs import Job, Queue
from marketplace.sales import Sale, read_sales
from marketplace.study.result import load_result
from marketplace.study.store import STORE_FILE


class Entry(Frozen):
    """A study in a list."""

    id: str  # its name in the queue, or its folder
    buyer: str | None = None
    time: str | None = None
    command: str
    state: str
    detail: str = ""

    @classmethod
    def of_job(cls, job: Job) -> "Entry":
        """A quote or a purchase stands, even if the last request about it failed."""
        state, step = job.state, job.progress
        return cls(
            id=job.id,
            buyer=job.buyer,
            time=job.time,
            command=job.title,
            state=job.outcome or state if state in ("done", "failed") else state,
            detail=f"{step.text}, {step.done} of {step.total}" if step else job.message,
        )


class Status(Frozen):
    name: str
    role: str
    online: dict[str, bool] = Field(default_factory=dict)
    fault: str | None = None  # why nobody is known to be online
    studies: list[Entry] = Field(default_factory=list)  # that run or wait
    requests: list[Consent] = Field(default_factory=list)  # that wait for this seller's answer
    reading: list[str] = Field(default_factory=list)  # what waits for its owner to confirm
    matches: list[Match] = Field(default_factory=list)  # what buyers want of this seller's table


class History(Frozen):
    studies: list[Entry]
    sales: list[Sale]
    fault: str | None = None  # why studies may be missing


def status(kit: Kit, link: str | None = None) -> Status:
    identity, state, online, fault = kit.identity(), kit.state, dict[str, bool](), None
    jobs = Queue(state).jobs() if identity.role == "platform" else []
    try:
        if identity.role == "platform":
            from marketplace.runtime.control import Control
            from marketplace.runtime.services import default_link

            online = Control(kit, link or default_link(kit)).online(kit.roster().members)
        else:
            market = Client(kit).market()
            online, jobs = market.online, market.studies
    except MarketError as error:
        fault = str(error)
    return Status(
        name=identity.name,
        role=identity.role,
        online=online,
        fault=fault,
        studies=[Entry.of_job(job) for job in jobs if job.open],
        requests=[asked for asked in requests(state) if asked.answer == "waiting"],
        reading=open_doubts(state),
        matches=matches(state),
    )


def state_folder(folder: Path) -> Path:
    """A party's records are in its kit, or else in the folder that was named."""
    if Kit(folder).exists():
        return Kit(folder).state
    for place in (folder, folder / "state"):
        if (place / LEDGER_FILE).exists():
            return place
    raise InputError(
        f"{folder} holds no {LEDGER_FILE}; give a kit, or OUT/parties/NAME. A private study on "
        "one machine keeps its ledgers in runtime.state, by default ~/.local/state/fedmarket"
    )


def study_folders(folder: Path) -> list[Path]:
    """The folder itself if it holds a study, and else those up to three levels below it."""
    if (folder / STORE_FILE).exists():
        return [folder]
    return sorted(p.parent for depth in (1, 2, 3) for p in folder.glob("*/" * depth + STORE_FILE))


def history(folder: Path) -> History:
    """Of a kit, a party's state folder, or a folder of studies."""
    kit = Kit(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder; give a kit, or a folder of studies")
    if not kit.exists() and not (folder / LEDGER_FILE).exists():
        found = study_folders(folder)
        return History(studies=[_of_folder(own, folder) for own in found], sales=read_sales(*found))
    state, jobs, fault = state_folder(folder), list[Job](), None
    try:
        if kit.exists() and kit.role() != "seller":
            jobs = Queue(state).jobs() if kit.role() == "platform" else Client(kit).market().studies
    except MarketError as error:
        fault = str(error)
    asked = [
        Entry(
            id=own.id,
            buyer=own.purpose.buyer,
            time=own.time,
            command=own.purpose.command,
            state=own.answer,
            detail=f"study {own.study}",
        )
        for own in requests(state)
    ]
    studies = [Entry.of_job(job) for job in jobs if job.task.step != "browse"]
    return History(studies=studies + asked, sales=read_sales(state), fault=fault)


def _of_folder(study: Path, top: Path) -> Entry:
    from marketplace.report.words import Words

    id = study.relative_to(top).as_posix()
    if not (study / "result.json").exists():
        return Entry(id=id, command="", state="unfinished")
    result = load_result(study)
    verdict = f"Verdict: {result.verdict.replace('_', ' ')}. " if result.verdict else ""
    state, detail = result.status or "done", verdict + Words(result).headline()
    return Entry(id=id, command=result.command, state=state, detail=detail)


def sent_from(state: Path) -> list[dict[str, Any]]:
    """The entries of a party's log."""
    if not (state / LEDGER_FILE).exists():
        return []
    with closing(Ledger(state)) as ledger:
        return ledger.sent()
