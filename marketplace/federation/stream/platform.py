"""The platform's calls to the gateway: which streams exist, and the requests on each."""

import contextlib
import itertools
import secrets
import ssl
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path

import httpx
from flwr.app import Error, RecordDict
from safetensors import SafetensorError

from marketplace.errors import MarketError
from marketplace.federation.envelope import Envelope
from marketplace.federation.limits import TOO_LARGE, largest_reply
from marketplace.federation.replies import MALFORMED
from marketplace.federation.stream import wire
from marketplace.records import Frozen

_numbers = itertools.count(1)


class GatewayAccess(Frozen):
    """The gateway is sought at each of `nearby` without a proxy, and then at `address`."""

    nearby: tuple[str, ...]
    address: str
    authority: Path
    key: str


class BrokenStreamError(MarketError):
    """The gateway does not answer, or has ended the stream."""


class Stream:
    """One node's stream. A thread of its own sends the requests, one at a time."""

    def __init__(self, node: int, client: httpx.Client) -> None:
        self.secret, self.used = secrets.token_hex(32), False
        self._path, self._client = wire.REQUEST.format(node=node), client
        self._thread = ThreadPoolExecutor(1)

    def ask(self, request: RecordDict) -> Future[RecordDict | Error]:
        return self._thread.submit(self._ask, request)

    def close(self) -> None:
        """The requests that are still queued fail, once the gateway has dropped the secret."""
        self._thread.submit(self._client.close)
        self._thread.shutdown(wait=False)

    def _ask(self, request: RecordDict) -> RecordDict | Error:
        headers = {
            wire.SECRET: self.secret,
            wire.NUMBER: str(next(_numbers)),
            wire.LIMIT: str(largest_reply(request) + wire.LARGEST_OBJECT),
        }
        try:
            content = Envelope.from_record(request).to_bytes()
            answer = wire.post(self._client, self._path, headers, content)
            while answer.status_code == HTTPStatus.NO_CONTENT:
                answer = wire.post(self._client, self._path, headers, b"")
        except httpx.HTTPError as error:
            raise BrokenStreamError(str(error)) from None
        if answer.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return Error(TOO_LARGE)
        if answer.status_code != HTTPStatus.OK:
            raise BrokenStreamError(f"status {answer.status_code}")
        self.used = True
        try:
            return Envelope.from_bytes(answer.content).to_record()
        except (SafetensorError, *MALFORMED):
            return RecordDict()  # which is refused, like any reply outside the protocol


class Gateway:
    """Keeps the gateway's list of streams equal to this study's, which ends any older ones."""

    def __init__(self, access: GatewayAccess) -> None:
        self._access, self._streams = access, dict[int, Stream]()
        self._trust = ssl.create_default_context(cafile=access.authority)
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._find()
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def open(self, nodes: Sequence[int]) -> dict[int, Stream]:
        fresh = {node: Stream(node, self._connect()) for node in nodes}
        with self._lock:
            self._streams |= fresh
        try:
            self._announce()
        except BrokenStreamError:
            self.end(nodes)
            raise
        return fresh

    def end(self, nodes: Sequence[int]) -> None:
        with self._lock:
            ended = [self._streams.pop(node) for node in nodes]
        with contextlib.suppress(BrokenStreamError):
            self._announce()
        for stream in ended:
            stream.close()

    def close(self) -> None:
        self._closed.set()
        self.end(list(self._streams))

    def _find(self) -> None:
        places, faults = dict.fromkeys([*self._access.nearby, self._access.address]), []
        for self._address in places:
            try:
                return self._announce()
            except BrokenStreamError as error:
                faults.append(f"{self._address}: {error}")
        raise BrokenStreamError("; ".join(faults))

    def _connect(self) -> httpx.Client:
        def as_localhost(request: httpx.Request) -> None:
            request.extensions["sni_hostname"] = "localhost"  # Every kit's certificate names it.

        nearby = self._address in self._access.nearby
        return httpx.Client(
            base_url=f"https://{self._address}",
            headers={wire.KEY: self._access.key},
            verify=self._trust,
            timeout=wire.TIMEOUT,
            trust_env=not nearby,
            event_hooks={"request": [as_localhost] if nearby else []},
        )

    def _announce(self) -> None:
        with self._lock, self._connect() as client:
            listed = {str(node): stream.secret for node, stream in self._streams.items()}
            try:
                answer = client.put(wire.STREAMS, json=listed)
            except httpx.HTTPError as error:
                raise BrokenStreamError(str(error) or type(error).__name__) from None
        if not answer.is_success:
            raise BrokenStreamError(f"status {answer.status_code}")

    def _keep_alive(self) -> None:
        while not self._closed.wait(wire.HOLD):
            with contextlib.suppress(BrokenStreamError):
                self._announce()
