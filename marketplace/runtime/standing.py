"""`fedmarket platform`, `seller` and `buyer`: one machine's part of a standing federation."""

import contextlib
import logging
import socket as sockets
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from marketplace.dictionary import DICTIONARY_FILE
from marketplace.errors import InputError
from marketplace.records import Role
from marketplace.runtime.keys import NODE_KEY
from marketplace.runtime.kits import Kit, is_ipv6, loopback_hosts, split_address
from marketplace.runtime.services import Services, default_link
from marketplace.runtime.supervisor import Supervisor, free_ports
from marketplace.runtime.workers import WorkerSpec

log = logging.getLogger("fedmarket")


def _check_free(host: str, port: int) -> None:
    try:
        family = sockets.AF_INET6 if ":" in host else sockets.AF_INET
        sockets.create_server((host, port), family=family).close()
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None


def _default_bind(address: str) -> str:
    """Loopback for an address on loopback, and otherwise every interface of its family."""
    host, _ = split_address(address)
    if loopback_hosts(address):
        return "127.0.0.1" if host == "localhost" else host
    return "::" if is_ipv6(host) else "0.0.0.0"


def run_platform(kit: Kit, part: str, link: str | None, bind: str | None) -> None:
    """Changes to the roster take effect within seconds, without a restart."""
    from marketplace.runtime.control import Control, LinkDownError

    address = kit.identity("platform").address
    port = split_address(address)[1]
    link = link or default_link(kit)
    bind = bind.strip("[]") if bind else _default_bind(address)
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as scratch, Supervisor() as supervisor:
        services, control = Services(Path(scratch)), Control(kit, link)
        if part in ("all", "link"):
            _check_free(*split_address(link))
            supervisor.add([services.link(kit, link)])
        if part in ("all", "gateway"):
            _check_free(bind, port)
            supervisor.add([services.gateway(kit, link, bind)])
        if part in ("all", "queue"):
            supervisor.add([services.runner(kit, link)])
        while True:
            supervisor.tend()
            try:
                with contextlib.suppress(LinkDownError):
                    if part in ("all", "link"):
                        control.admit(kit.roster().members)
            except InputError as error:  # someone is editing the roster
                log.error("%s", error)
            time.sleep(2)


def run_party(
    kit: Kit,
    role: Role,
    data: Path | None,
    state: Path,
    part: str,
    socket: Path | None,
    port: int | None,
) -> None:
    name = kit.identity(role).name
    if part != "all" and socket is None:
        raise InputError("--part needs --socket, the path at which the worker and the node meet")
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as scratch, Supervisor() as supervisor:
        services, socket = Services(Path(scratch)), socket or Path(scratch, "worker")
        if part != "node":
            if data is None:
                raise InputError("give your data with --data FILE")
            policy, key = kit.policy(), kit.config / NODE_KEY
            spec = WorkerSpec(
                name=name,
                role=role,
                data=data,
                policy=policy,
                state=state,
                key=key,
                dictionary=kit.config / DICTIONARY_FILE,
            )
            supervisor.add([services.worker(spec, socket)])
        if part != "worker":
            from marketplace.runtime.clock import ClockCheck

            node = services.node(kit, role, port or free_ports(1)[0], socket)
            supervisor.add([replace(node, ready=ClockCheck(kit, role))])
        while True:
            supervisor.tend()
            time.sleep(0.5)
