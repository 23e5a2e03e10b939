"""The embedded grid on several cores: some of its sellers answer from a `Host`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from flwr.app import Message
from flwr.proto.node_pb2 import NodeInfo
from threadpoolctl import ThreadpoolController

from marketplace.federation.envelope import Envelope
from marketplace.party.worker import Worker
from marketplace.records import Member
from marketplace.runtime.embedded import EmbeddedGrid
from marketplace.runtime.host import Host
from marketplace.runtime.workers import WorkerSpec


class SpreadGrid(EmbeddedGrid):
    def __init__(self, workers: Sequence[Worker], hosts: Sequence[Host]) -> None:
        super().__init__(workers)
        away = [(name, host) for host in hosts for name in host.names]
        self._away = dict(enumerate(away, max(self.workers) + 1))
        self.members += [Member(name=name, role="seller", key=name) for name, _ in away]
        self._pools = ThreadpoolController()

    def get_node_ids(self) -> Iterable[int]:
        return [*self.workers, *self._away]

    def get_nodes(self) -> Iterable[NodeInfo]:
        away = [NodeInfo(node_id=n, public_key=own.encode()) for n, (own, _) in self._away.items()]
        return [*super().get_nodes(), *away]

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        ids, asked = list(message_ids), dict[Host, dict[str, Message]]()
        for number in filter(self._queue.__contains__, ids):
            if away := self._away.get(self._queue[number].metadata.dst_node_id):
                name, host = away
                asked.setdefault(host, {})[name] = self._queue.pop(number)
        for host, own in asked.items():
            host.send({n: Envelope.from_record(m.content).to_bytes() for n, m in own.items()})
        with self._pools.limit(limits=min((host.threads for host in asked), default=None)):
            replies = list(super().pull_messages(ids))
        return replies + [
            Message(Envelope.from_bytes(content).to_record(), reply_to=own[name])
            for host, own in asked.items()
            for name, content in host.receive().items()
        ]


@contextmanager
def spread_grid(specs: Sequence[WorkerSpec], hosts: Sequence[Host]) -> Iterator[SpreadGrid]:
    """The parties that no host has are opened here."""
    away = {name for host in hosts for name in host.names}
    with ExitStack() as stack:
        here = [stack.enter_context(closing(own.open())) for own in specs if own.name not in away]
        for host in hosts:
            host.receive()  # that its files could be read
        yield SpreadGrid(here, hosts)
