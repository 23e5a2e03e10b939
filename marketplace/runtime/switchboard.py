"""The part of the gateway where the platform's requests meet the nodes that fetch them.

A request stays here until its reply has come, so a node that loses its connection only has to
repeat its last call.
"""

import asyncio
import contextlib
import hmac
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from marketplace.federation.stream import wire

_OPENING = 180.0  # seconds that a node has for its first call, since Flower must start a process

Body = list[bytes]  # in the pieces in which it arrived


def platform_key(config: Path) -> str:
    """It follows from a secret that only the platform's kit holds."""
    secret = (config / "superexec.secret").read_bytes()
    return f"Bearer {hmac.new(secret, b'streams', 'sha256').hexdigest()}"


@dataclass
class _Stream:
    secret: str
    expires: float = field(default_factory=lambda: time.monotonic() + _OPENING)
    number: int = 0  # of the latest request
    limit: int = 0
    request: Body | None = None  # until it is answered
    upload: Body = field(default_factory=list)  # as much of the reply as has arrived
    reply: Body | None = None  # until the platform fetches it
    oversize: bool = False
    _changed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def over(self) -> bool:
        return time.monotonic() >= self.expires

    def heard(self) -> None:
        if not self.over:
            self.expires = time.monotonic() + wire.SILENCE

    def wake(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def hold(self, ready: Callable[[], object]) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wire.HOLD):
                while not (ready() or self.over):
                    await self._changed.wait()
        if self.over:
            raise HTTPException(HTTPStatus.UNAUTHORIZED)


class Switchboard:
    """`key` is known to the platform alone. A wrong, stale or foreign secret gets status 401."""

    def __init__(self, key: str) -> None:
        self._key, self._streams = key, dict[str, _Stream]()
        self._expires = 0.0  # when the study counts as dead, unless it announces its streams again
        self.routes = [
            Route(wire.STREAMS, self._announce, methods=["PUT"]),
            Route(wire.REQUEST, self._ask, methods=["POST"]),
            Route(wire.REPLY, self._serve, methods=["POST"]),
        ]

    async def _announce(self, call: Request) -> Response:
        _check(call, wire.KEY, self._key)
        self._keep_only(await call.json())
        self._expires = time.monotonic() + wire.SILENCE
        return Response(status_code=HTTPStatus.NO_CONTENT)

    def _keep_only(self, secrets: dict[str, str]) -> None:
        for node, stream in list(self._streams.items()):
            if secrets.get(node) != stream.secret:
                self._streams.pop(node).expires = 0
                stream.wake()
        for node in secrets.keys() - self._streams.keys():
            self._streams[node] = _Stream(secrets[node])

    def _stream(self, call: Request) -> _Stream:
        if time.monotonic() > self._expires:
            self._keep_only({})
        stream = self._streams.get(call.path_params["node"])
        if stream is None or stream.over:
            raise HTTPException(HTTPStatus.UNAUTHORIZED)
        _check(call, wire.SECRET, stream.secret)
        return stream

    async def _ask(self, call: Request) -> Response:
        """The platform's call. Without a body it goes on waiting for the same reply."""
        _check(call, wire.KEY, self._key)
        stream, number = self._stream(call), _whole_number(call, wire.NUMBER)
        if body := [piece async for piece in call.stream() if piece]:
            stream.number, stream.limit = number, _whole_number(call, wire.LIMIT)
            stream.request, stream.reply, stream.oversize = body, None, False
            stream.wake()
        elif number != stream.number:  # The gateway has restarted since the request came.
            return Response(status_code=HTTPStatus.CONFLICT)
        await stream.hold(lambda: stream.request is None)
        if stream.oversize:
            return Response(status_code=HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        reply, stream.reply = stream.reply, None
        return _send(reply, number)

    async def _serve(self, call: Request) -> Response:
        """A node's call. It names the last request that it fetched, and may bring the reply."""
        stream, number = self._stream(call), _whole_number(call, wire.NUMBER)
        size = _whole_number(call, "content-length")
        stream.heard()
        awaited = stream.request is not None and number == stream.number
        if awaited != bool(size):  # It is still at work, or repeats a reply that has come.
            return _send(None, number)
        if size > stream.limit:
            stream.request, stream.oversize = None, True
            stream.wake()
            return Response(status_code=HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        if size:
            await _receive(call, stream, number)
        await stream.hold(lambda: stream.request)
        return _send(stream.request, stream.number, stream.heard)


async def _receive(call: Request, stream: _Stream, number: int) -> None:
    """A newer upload displaces an older one, so that a node cannot fill the gateway's memory."""
    stream.upload.clear()
    stream.upload = upload = list[bytes]()
    async for piece in call.stream():
        if stream.upload is not upload or stream.number != number:
            raise HTTPException(HTTPStatus.CONFLICT)
        upload.append(piece)
        stream.heard()
    stream.request, stream.reply, stream.upload = None, upload, []
    stream.wake()


def _send(body: Body | None, number: int, sent: Callable[[], None] = lambda: None) -> Response:
    if body is None:
        return Response(status_code=HTTPStatus.NO_CONTENT)

    async def pieces() -> AsyncIterator[bytes]:
        for piece in body:
            yield piece
            sent()

    size = sum(map(len, body))
    headers = {wire.NUMBER: str(number), "content-length": str(size)}
    if size <= wire.PIECE:
        return Response(b"".join(body), headers=headers)
    return StreamingResponse(pieces(), headers=headers)


def _check(call: Request, header: str, expected: str) -> None:
    if not hmac.compare_digest(call.headers.get(header, "").encode(), expected.encode()):
        raise HTTPException(HTTPStatus.UNAUTHORIZED)


def _whole_number(call: Request, header: str) -> int:
    text = call.headers.get(header, "")
    if not text.isdecimal() or len(text) > 18 or "transfer-encoding" in call.headers:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"a stream's calls must state '{header}'")
    return int(text)
