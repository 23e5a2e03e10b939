"""A CONNECT proxy on loopback, which leads to one place only."""

import contextlib
import socket
import socketserver
import threading


class Proxy(socketserver.ThreadingTCPServer):
    """It tunnels to `target` if asked for `name`, and refuses all else. `asked` lists both."""

    daemon_threads = True

    def __init__(self, name, target):
        super().__init__(("127.0.0.1", 0), Tunnel)
        self.name, self.target, self.asked, self.tunnels = name, target, [], []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def cut(self):
        while self.tunnels:
            with contextlib.suppress(OSError):
                self.tunnels.pop().shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.cut()
        self.server_close()


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        method, place, _ = self.rfile.readline().decode().split()
        while self.rfile.readline().strip():
            pass
        self.server.asked.append(place)
        if (method, place) != ("CONNECT", self.server.name):
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            return
        with contextlib.suppress(OSError), socket.create_connection(self.server.target) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.server.tunnels.append(self.request)
            threading.Thread(target=pump, args=(far, self.request), daemon=True).start()
            pump(self.request, far)


def pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
