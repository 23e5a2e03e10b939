"""A Flower grid inside one process. Messages pass through the same ClientApp as on a SuperNode."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from flwr.app import Context, Message, RecordDict
from flwr.proto.node_pb2 import NodeInfo
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from marketplace.party.relay import client_app
from marketplace.party.worker import Worker
from marketplace.records import Member
from marketplace.runtime.workers import WorkerSpec

_FIRST_NODE = 2  # the SuperLink is node 1


class EmbeddedGrid(Grid):
    def __init__(self, workers: Sequence[Worker]) -> None:
        # A Flower runtime would set these. No Message can be built without them.
        TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 1
        self.workers = dict(enumerate(workers, _FIRST_NODE))
        self.members = [Member(name=w.name, role=w.role, key=w.name) for w in workers]
        self._apps = {node: client_app(worker.answer) for node, worker in self.workers.items()}
        self._run, self._numbers = Run.create_empty(1), itertools.count()
        self._queue: dict[str, Message] = {}

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return list(self.workers)

    def get_nodes(self) -> Iterable[NodeInfo]:
        return [NodeInfo(node_id=n, public_key=w.name.encode()) for n, w in self.workers.items()]

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        pushed = {str(next(self._numbers)): message for message in messages}
        for number, message in pushed.items():
            message.metadata.__dict__["_message_id"] = number  # as Flower's own grids do
        self._queue |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        replies = []
        for message in [self._queue.pop(n) for n in message_ids if n in self._queue]:
            node = message.metadata.dst_node_id
            replies.append(self._apps[node](message, Context(1, node, {}, RecordDict(), {})))
        return replies

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))


@contextmanager
def embedded_grid(specs: Sequence[WorkerSpec]) -> Iterator[EmbeddedGrid]:
    with ExitStack() as stack:
        yield EmbeddedGrid([stack.enter_context(closing(spec.open())) for spec in specs])
