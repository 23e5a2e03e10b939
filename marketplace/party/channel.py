"""The Unix socket between a party's relay and its worker. An envelope follows its length."""

import socket
import socketserver
from collections.abc import Callable
from pathlib import Path

from marketplace.federation.envelope import Envelope

_LENGTH = 8  # bytes


def _send(connection: socket.socket, content: bytes) -> None:
    connection.sendall(len(content).to_bytes(_LENGTH))
    connection.sendall(content)


def _receive(connection: socket.socket) -> bytes:
    """Empty if the other side closed the socket before all had come."""
    with connection.makefile("rb") as stream:
        length = int.from_bytes(stream.read(_LENGTH))
        content = stream.read(length)
    return content if len(content) == length else b""


def call(path: str, request: bytes) -> bytes:
    """The worker's reply to an envelope. Both stay bytes, since the relay has no use for them."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        _send(connection, request)
        if reply := _receive(connection):
            return reply
    raise ConnectionError("the worker stopped before it had answered")


def listen(path: Path, answer: Callable[[Envelope], Envelope]) -> None:
    """Answer one request at a time, for ever. Only this user can connect."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            if content := _receive(self.request):  # a health check sends nothing
                _send(self.request, answer(Envelope.from_bytes(content)).to_bytes())

    path.unlink(missing_ok=True)
    with socketserver.UnixStreamServer(str(path), Handler, bind_and_activate=False) as server:
        server.request_queue_size = 1024  # health checks pile up during a long round
        server.server_bind()
        path.chmod(0o600)
        server.server_activate()
        server.serve_forever()
