"""A whole federation on this machine: the platform, and a SuperNode and a worker for each party."""

import contextlib
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from marketplace.errors import MarketError
from marketplace.files import file_name
from marketplace.records import Member
from marketplace.runtime.control import Control, LinkDownError
from marketplace.runtime.kits import PLATFORM, Kit, provision
from marketplace.runtime.services import Services
from marketplace.runtime.supervisor import Supervisor, free_ports
from marketplace.runtime.workers import WorkerSpec

_START = 600  # seconds


@dataclass(frozen=True)
class Federation:
    kit: Kit
    link: str
    members: list[Member]
    supervisor: Supervisor
    sockets: list[Path]


@contextlib.contextmanager
def local_federation(specs: Sequence[WorkerSpec], logs: Path) -> Iterator[Federation]:
    """With TLS and node keys, as in a deployment, on free loopback ports."""
    with (
        tempfile.TemporaryDirectory(prefix="fedmarket-", ignore_cleanup_errors=True) as name,
        Supervisor(restart=False) as supervisor,
    ):
        scratch, (public, private, *ports) = Path(name), free_ports(len(specs) + 2)
        link, services = f"127.0.0.1:{private}", Services(scratch, logs)
        # Kits are numbered, because a market folder allows names that a federation reserves.
        labels = [f"{number}-{file_name(spec.name)[:16]}" for number, spec in enumerate(specs)]
        parties = {label: (spec.role, None) for label, spec in zip(labels, specs, strict=True)}
        roster = provision(scratch / "kits", f"127.0.0.1:{public}", parties).members
        members = [
            m.model_copy(update={"name": s.name}) for m, s in zip(roster, specs, strict=True)
        ]
        kit = Kit(scratch / "kits" / PLATFORM)
        sockets = [scratch / f"{number}.sock" for number in range(len(specs))]
        supervisor.add([services.link(kit, link), services.gateway(kit, link, "127.0.0.1")])
        supervisor.add(list(map(services.worker, specs, sockets)))
        deadline = time.monotonic() + _START
        while not (all(map(Path.exists, sockets)) and _admitted(Control(kit, link), members)):
            if time.monotonic() > deadline:
                raise MarketError(f"the SuperLink or a worker did not start; see {logs}")
            supervisor.tend()
            time.sleep(0.2)
        for label, spec, own, socket in zip(labels, specs, ports, sockets, strict=True):
            supervisor.add([services.node(Kit(scratch / "kits" / label), spec.role, own, socket)])
        supervisor.tend()
        yield Federation(kit, link, members, supervisor, sockets)


def _admitted(control: Control, members: list[Member]) -> bool:
    try:
        control.admit(members)
    except LinkDownError:
        return False
    return True
