"""The Unix socket between a party's relay and its worker."""

import socket
import socketserver
from collections.abc import Callable
from pathlib import Path

from marketplace.federation.envelope import Envelope


def _read_all(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        return stream.read()


def call(path: str, request: Envelope) -> Envelope:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        connection.sendall(request.to_bytes())
        connection.shutdown(socket.SHUT_WR)
        return Envelope.from_bytes(_read_all(connection))


def listen(path: Path, answer: Callable[[Envelope], Envelope]) -> None:
    """Answer one request at a time, for ever. Only this user can connect."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            if content := _read_all(self.request):  # a health check sends nothing
                self.request.sendall(answer(Envelope.from_bytes(content)).to_bytes())

    path.unlink(missing_ok=True)
    with socketserver.UnixStreamServer(str(path), Handler, bind_and_activate=False) as server:
        server.request_queue_size = 1024  # health checks pile up during a long round
        server.server_bind()
        path.chmod(0o600)
        server.server_activate()
        server.serve_forever()
