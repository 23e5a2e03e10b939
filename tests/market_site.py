"""A marketplace on loopback: the real gateway and queue, with the parties in this process."""

import threading
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import uvicorn
from flwr.proto.node_pb2 import NodeInfo

from marketplace.runtime.embedded import EmbeddedGrid
from marketplace.runtime.gateway import gateway
from marketplace.runtime.kits import Kit, provision
from marketplace.runtime.queue.routes import QueueRoutes
from marketplace.runtime.queue.runner import work
from marketplace.runtime.supervisor import free_ports
from marketplace.runtime.workers import WorkerSpec
from marketplace.study.pipeline import conduct
from tests.helpers import blobs, wait_for, write_party

ROLES = {"north": "seller", "south": "seller", "west": "seller", "lab": "buyer", "shop": "buyer"}


def write_rows(folder, roles):
    """Each party's file, as folder/NAME/rows.csv."""
    rng, files = np.random.default_rng(0), {}
    for number, (name, role) in enumerate(roles.items()):
        files[name] = Path(folder, f"data{number}", "rows.csv").absolute()
        files[name].parent.mkdir(parents=True)
        write_party(files[name], blobs(rng, 300 if role == "seller" else 60))
    return files


def add_rules(kit, text):
    """Replace or add these lines of a kit's policy."""
    path, keys = Path(kit, "config/policy.yaml"), [line.split(":")[0] for line in text.split("\n")]
    kept = [line for line in path.read_text().splitlines() if line.split(":")[0] not in keys]
    path.write_text("\n".join([*kept, text, ""]))


def serving(stack, app, port, **options):
    options |= {"ws": "none", "lifespan": "off", "log_level": "warning"}
    options["log_config"] = None  # uvicorn would close all handlers, and absl's a captured stream.
    config = uvicorn.Config(app, "127.0.0.1", port, **options)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run)
    thread.start()
    stack.callback(thread.join)
    stack.callback(vars(server).update, should_exit=True, force_exit=True)
    wait_for(lambda: server.started, "a server", 30)


class Site(ExitStack):
    def __init__(self, roles=ROLES, closed=False):
        super().__init__()
        [port], self.roles, self.offline = free_ports(1), roles, set()
        provision(Path("kits"), f"127.0.0.1:{port}", {n: (r, None) for n, r in roles.items()})
        self.platform, self.files = self.kit("platform"), write_rows(".", roles)
        for name in roles:
            add_rules(self.kit(name).folder, "unpriced: free")
        queue = QueueRoutes(
            self.platform, lambda ms: {m.name: m.name not in self.offline for m in ms}
        )
        files = {"ssl_certfile": "server.crt", "ssl_keyfile": "server.key"}
        tls = {option: self.platform.config / name for option, name in files.items()}
        self.open = partial(serving, self, gateway(None, "key", queue.routes), port, **tls)
        if not closed:
            self.open()

    def kit(self, name):
        return Kit(Path("kits", name.replace("/", "%2F")).absolute())

    def drive(self, request, watch):
        with ExitStack() as stack:
            here = [m.name for m in request.members if m.name not in self.offline]
            grid = EmbeddedGrid([stack.enter_context(closing(self._open(n))) for n in here])
            keys = {member.name: member.key.encode() for member in request.members}
            nodes = [NodeInfo(node_id=n, public_key=keys[w.name]) for n, w in grid.workers.items()]
            grid.get_nodes = lambda: nodes
            conduct(request, grid, watch)

    def turn(self, during=lambda event: None):
        """Give the next job its turn."""

        def drive(request, watch, tend):
            self.drive(request, lambda event: (during(event), watch(event)))

        return work(self.platform, drive)

    def run_queue(self):
        """Work in the background, until the site is closed."""
        closed = threading.Event()

        def loop():
            while not closed.wait(0.05):
                self.turn()

        (thread := threading.Thread(target=loop)).start()
        self.callback(thread.join)
        self.callback(closed.set)

    def _open(self, name):
        kit, own = (
            self.kit(name),
            {"name": name, "role": self.roles[name], "data": self.files[name]},
        )
        files = {"key": kit.config / "node.key", "dictionary": kit.config / "dictionary.yaml"}
        return WorkerSpec(**own, **files, policy=kit.policy(), state=kit.state).open()
