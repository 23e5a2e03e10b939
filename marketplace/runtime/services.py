"""The command lines of Flower's processes and of ours."""

import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from marketplace.errors import InputError
from marketplace.events import Mailbox
from marketplace.party import ADDRESS_VARIABLE, AUTHORITY_VARIABLE, SOCKET_VARIABLE
from marketplace.runtime.keys import NODE_KEY
from marketplace.runtime.kits import Kit, loopback_hosts, split_address
from marketplace.runtime.proxies import bypass
from marketplace.runtime.supervisor import Service
from marketplace.runtime.workers import WorkerSpec


def default_link(kit: Kit) -> str:
    """The SuperLink listens on loopback, one port above the public one."""
    return f"127.0.0.1:{split_address(kit.identity('platform').address)[1] + 1}"


@dataclass(frozen=True)
class Services:
    """`scratch` holds each process's FLWR_HOME. Without `logs`, they write to this one's stderr."""

    scratch: Path
    logs: Path | None = None

    def _flower(
        self, name: str, label: str, command: list[str | Path], **extra: str | Path
    ) -> Service:
        environment: dict[str, str | Path] = {
            "FLWR_HOME": self.scratch / label,
            **extra,
        }
        compiled = getattr(find_spec("flwr"), "cached", None) or ""
        if sys.dont_write_bytecode and not Path(compiled).is_file():
            # Each message starts a process, which would compile all of Flower anew.
            environment["PYTHONDONTWRITEBYTECODE"] = ""
            environment["PYTHONPYCACHEPREFIX"] = self.scratch / "bytecode"
        return Service(name, command, environment, self._log(label))

    def _log(self, label: str) -> Path | None:
        if self.logs is not None:
            self.logs.mkdir(parents=True, exist_ok=True)
        return self.logs and self.logs / f"{label}.log"

    def link(self, kit: Kit, link: str) -> Service:
        """It keeps no database: the roster and the store hold all that must outlive it."""
        host, port = split_address(link)
        command: list[str | Path] = [
            *("flower-superlink", "--host", host, "--port", str(port)),
            *("--ssl-ca-certfile", kit.config / "ca.crt"),
            *("--ssl-certfile", kit.config / "server.crt"),
            *("--ssl-keyfile", kit.config / "server.key"),
            *("--enable-supernode-auth", "--disable-runtime-dependency-installation"),
            *("--isolation", "process"),
            *("--superexec-auth-secret-file", kit.config / "superexec.secret"),
        ]
        return self._flower("the SuperLink", "superlink", command, **bypass(host))

    def executor(self, kit: Kit, link: str, mailbox: Path) -> Service:
        command: list[str | Path] = [
            *("flower-superexec", "--runtime-api-address", link),
            *("--root-certificates", kit.config / "ca.crt"),
            *("--superexec-auth-secret-file", kit.config / "superexec.secret"),
        ]
        variables = {Mailbox.VARIABLE: str(mailbox), **bypass(split_address(link)[0])}
        return self._flower("the ServerApp", "serverapp", command, **variables)

    def node(self, kit: Kit, role: str, port: int, socket: Path) -> Service:
        identity = kit.identity(role)
        if not (kit.config / NODE_KEY).exists():
            raise InputError(f"put your own private key at {kit.config / NODE_KEY}")
        command: list[str | Path] = [
            *("flower-supernode", "--superlink", identity.address, "--port", str(port)),
            *("--root-certificates", kit.config / "ca.crt"),
            *("--auth-supernode-private-key", kit.config / NODE_KEY),
        ]
        name, label = f"the SuperNode of '{identity.name}'", f"node-{kit.folder.name}"
        variables = {
            SOCKET_VARIABLE: str(socket),
            ADDRESS_VARIABLE: identity.address,
            AUTHORITY_VARIABLE: str(kit.config / "ca.crt"),
            **bypass(*loopback_hosts(identity.address)),
        }
        return self._flower(name, label, command, **variables)

    def gateway(self, kit: Kit, link: str, bind: str) -> Service:
        module = "marketplace.runtime.gateway"
        port = str(split_address(kit.identity("platform").address)[1])
        command: list[str | Path] = [sys.executable, "-P", "-m", module, kit.config]
        return Service("the gateway", [*command, link, bind, port], log=self._log("gateway"))

    def runner(self, kit: Kit, link: str) -> Service:
        module = "marketplace.runtime.queue.runner"
        return Service(
            "the queue", [sys.executable, "-P", "-m", module, kit.folder.absolute(), link]
        )

    def worker(self, spec: WorkerSpec, socket: Path) -> Service:
        module = "marketplace.runtime.workers"
        command: list[str | Path] = [
            sys.executable,
            "-P",
            "-m",
            module,
            spec.model_dump_json(),
            socket,
        ]
        return Service(f"the worker of '{spec.name}'", command)
