"""The SuperLink's Control API. `flwr` on the command line would hide keys and failures."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
from flwr.cli.build import build_fab_from_files
from flwr.proto import control_pb2 as calls
from flwr.proto.fab_pb2 import Fab
from flwr.supercore.control import ControlHttpClient

from marketplace.errors import MarketError
from marketplace.records import Member
from marketplace.runtime.kits import Kit, split_address
from marketplace.runtime.proxies import bypassing

# The bundle names installed modules and carries no code.
_BUNDLE = """
[project]
name = "fedmarket"
version = "1.0.0"
description = "A fedmarket study"
dependencies = []

[tool.flwr.app]
publisher = "fedmarket"

[tool.flwr.app.components]
serverapp = "{server}"
clientapp = "{client}"
"""


@dataclass(frozen=True)
class Apps:
    server: str = "marketplace.study.app:app"
    client: str = "marketplace.party.relay:app"


class LinkDownError(MarketError):
    pass


class Control:
    def __init__(self, kit: Kit, link: str) -> None:
        self._link, self._trust = link, (kit.config / "ca.crt").read_bytes()

    @contextmanager
    def _client(self) -> Iterator[ControlHttpClient]:
        with bypassing(split_address(self._link)[0]):
            client = ControlHttpClient.from_server_address(self._link, False, self._trust, [])
        try:
            yield client
        except httpx.HTTPError as error:
            raise LinkDownError(f"the SuperLink at {self._link} does not answer: {error}") from None
        finally:
            client.close()

    def admit(self, members: Sequence[Member]) -> None:
        """Make these the only keys that the SuperLink accepts."""
        wanted = {member.key.encode() for member in members}
        with self._client() as client:
            nodes = client.ListNodes(calls.ListNodesRequest()).nodes_info
            known = {n.public_key: n.node_id for n in nodes if n.status != "unregistered"}
            for key in known.keys() - wanted:
                client.UnregisterNode(calls.UnregisterNodeRequest(node_id=known[key]))
            for key in wanted - known.keys():
                client.RegisterNode(calls.RegisterNodeRequest(public_key=key))

    def online(self, members: Sequence[Member]) -> dict[str, bool]:
        with self._client() as client:
            nodes = client.ListNodes(calls.ListNodesRequest()).nodes_info
        keys = {node.public_key for node in nodes if node.status == "online"}
        return {member.name: member.key.encode() in keys for member in members}

    def start(self, apps: Apps) -> int:
        project = _BUNDLE.format(**vars(apps)).encode()
        content, _ = build_fab_from_files({"pyproject.toml": project})
        fab = Fab(hash_str=hashlib.sha256(content).hexdigest(), content=content)
        with self._client() as control:
            return control.StartRun(calls.StartRunRequest(fab=fab)).run_id

    def unfinished(self) -> list[int]:
        with self._client() as client:
            runs = client.ListRuns(calls.ListRunsRequest()).run_dict
        return [number for number, run in runs.items() if run.status.status != "finished"]

    def stop_all(self) -> None:
        for run in self.unfinished():
            with self._client() as client:
                client.StopRun(calls.StopRunRequest(run_id=run))
