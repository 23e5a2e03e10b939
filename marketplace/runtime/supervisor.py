"""Child processes that are restarted when they fail, and never outlive their parent."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from marketplace.errors import InputError, MarketError

_PAUSE = 3.0  # seconds before a restart
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Service:
    """Without a `log` it writes to this process's streams. Exit status 2 is never restarted.

    While `ready` says no, it is not started.
    """

    name: str
    command: Sequence[str | Path]
    environment: Mapping[str, str | Path] = field(default_factory=dict)
    log: Path | None = None
    ready: Callable[[], bool] = lambda: True


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in held]


class Supervisor:
    def __init__(self, services: Sequence[Service] = (), restart: bool = True) -> None:
        self._services, self._restart = list(services), restart
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._due: dict[str, float] = {}

    def __enter__(self) -> Self:
        return self

    def add(self, services: Sequence[Service]) -> None:
        self._services += services

    def tend(self) -> None:
        """Start whatever is not running. Call it often."""
        for service in self._services:
            process = self._running.get(service.name)
            if process is None and time.monotonic() >= self._due.get(service.name, 0):
                if service.ready():
                    self._running[service.name] = _start(service)
                else:
                    self._due[service.name] = time.monotonic() + _PAUSE
            elif process is not None and (status := process.poll()) is not None:
                _signal(self._running.pop(service.name), signal.SIGKILL)  # its children
                if status == InputError.status and service.log is None:
                    raise InputError(f"{service.name} could not start, for the reason above")
                if not self._restart:
                    where = f"; see {service.log}" if service.log else ""
                    raise MarketError(f"{service.name} stopped with status {status}{where}")
                self._due[service.name] = time.monotonic() + _PAUSE

    def __exit__(self, *_: object) -> None:
        processes, deadline = list(self._running.values()), time.monotonic() + 3
        try:
            for process in processes:
                _signal(process, signal.SIGTERM)  # a SuperNode signs off, so it can return at once
            while time.monotonic() < deadline and any(p.poll() is None for p in processes):
                time.sleep(0.05)
        finally:
            for process in processes:
                _signal(process, signal.SIGKILL)
            for process in processes:
                process.wait()


def _signal(process: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


def _start(service: Service) -> subprocess.Popen[bytes]:
    """In a process group of its own. On Linux it also dies if this process is killed."""
    # Flower finds its own commands on PATH, and this environment may not be activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    environment = {
        **os.environ,
        "PATH": path,
        **{k: str(v) for k, v in service.environment.items()},
    }
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    with service.log.open("ab") if service.log else contextlib.nullcontext() as log:
        return subprocess.Popen(
            service.command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log or 2,
            stderr=log,
            start_new_session=True,
            preexec_fn=prctl and (lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)),
        )
