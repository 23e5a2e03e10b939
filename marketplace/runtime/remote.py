"""Runs a study on a SuperLink, and starts it again if the SuperLink or the ServerApp is lost."""

import contextlib
import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from marketplace.errors import MarketError, error_of
from marketplace.events import Event, Mailbox, Watcher
from marketplace.federation.stream.platform import GatewayAccess
from marketplace.runtime.control import Apps, Control, LinkDownError
from marketplace.runtime.kits import Kit, loopback_hosts, split_address
from marketplace.runtime.services import Services
from marketplace.runtime.supervisor import Supervisor
from marketplace.runtime.switchboard import platform_key
from marketplace.study.request import StudyRequest

_FRUITLESS = 3  # attempts in a row that get no further before the study gives up
_CHECK = 3.0  # seconds between questions to the SuperLink


def drive(
    request: StudyRequest,
    kit: Kit,
    link: str,
    watch: Watcher,
    tend: Callable[[], None] = lambda: None,
    apps: Apps | None = None,
) -> None:
    """The ServerApp runs as a descendant of this process, so it shares its files and its fate."""
    kit.state.mkdir(exist_ok=True)
    lock = FileLock(kit.state / "study.lock")
    _await_turn(lock, watch, tend)
    control, fruitless = Control(kit, link), 0
    try:
        while fruitless < _FRUITLESS:
            _await_link(control, request.settings.runtime.patience, watch, tend)
            before = _last_write(request.out)
            if (outcome := _attempt(request, kit, link, watch, tend, apps or Apps())) is not None:
                status, message = outcome
                if status:
                    raise error_of(status, message)
                return
            fruitless = fruitless + 1 if _last_write(request.out) == before else 0
            watch(Event(text="The run was interrupted; resuming from the store"))
        raise MarketError(f"the ServerApp keeps failing; see {request.out / 'logs'}")
    finally:
        with contextlib.suppress(LinkDownError):
            control.stop_all()
        lock.release()


def gateway_access(kit: Kit, link: str) -> GatewayAccess:
    """The gateway runs beside the SuperLink, and the public address may not lead there from inside.

    In the compose files the two are the services `superlink` and `gateway`.
    """
    address = kit.identity("platform").address
    host, port = link.rpartition(":")[0], split_address(address)[1]
    if host == "superlink":
        nearby = [f"gateway:{port}"]
    elif loopback_hosts(address):
        nearby = [address]
    else:
        nearby = [f"{host}:{port}", *(f"[::1]:{port}" for _ in loopback_hosts(link))]
    authority, key = kit.config / "ca.crt", platform_key(kit.config)
    return GatewayAccess(nearby=tuple(nearby), address=address, authority=authority, key=key)


def _last_write(out: Path) -> int:
    return max((path.stat().st_mtime_ns for path in out.glob("*.db")), default=0)


def _await_turn(lock: FileLock, watch: Watcher, tend: Callable[[], None]) -> None:
    for attempt in itertools.count():
        with contextlib.suppress(Timeout):
            lock.acquire(timeout=1)
            return
        tend()
        if not attempt:
            watch(Event(text="Waiting for another study, which is running on this federation"))


def _await_link(
    control: Control, patience: float, watch: Watcher, tend: Callable[[], None]
) -> None:
    """Also ends any run that an earlier command left behind."""
    began, said = time.monotonic(), False
    while True:
        tend()
        try:
            return control.stop_all()
        except LinkDownError as error:
            waited = time.monotonic() - began
            if waited > patience:
                raise MarketError(f"{error}; is `fedmarket platform` running?") from None
            if waited > 2 and not said:
                said = True
                watch(Event(text="Waiting for the SuperLink, which `fedmarket platform` starts"))
            time.sleep(1)


def _attempt(
    request: StudyRequest,
    kit: Kit,
    link: str,
    watch: Watcher,
    tend: Callable[[], None],
    apps: Apps,
) -> tuple[int, str] | None:
    """One Flower run. None if it ended without a verdict."""
    control = Control(kit, link)
    with tempfile.TemporaryDirectory(prefix="fedmarket-", ignore_cleanup_errors=True) as scratch:
        mailbox = Mailbox(Path(scratch))
        mailbox.request.write_text(request.model_dump_json(), encoding="utf-8")
        mailbox.gateway.write_text(gateway_access(kit, link).model_dump_json(), encoding="utf-8")
        executor = Services(Path(scratch), request.out / "logs").executor(kit, link, Path(scratch))
        with Supervisor([executor]) as supervisor, contextlib.suppress(LinkDownError):
            run, checked, alive = control.start(apps), time.monotonic(), True
            while alive and mailbox.outcome() is None:
                tend()
                supervisor.tend()
                time.sleep(0.2)
                if time.monotonic() - checked > _CHECK:
                    checked = time.monotonic()
                    alive = run in control.unfinished() and not mailbox.abandoned()
                for event in mailbox.news():
                    watch(event)
        for event in mailbox.news():
            watch(event)
        return mailbox.outcome()
