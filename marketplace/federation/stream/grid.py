"""A Flower grid that sends each node's messages over a stream, where one can be opened."""

import itertools
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from flwr.app import ConfigRecord, Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.proto.node_pb2 import NodeInfo
from flwr.serverapp import Grid
from flwr.supercore.run import Run

from marketplace.events import Event, Watcher
from marketplace.federation.envelope import Envelope
from marketplace.federation.replies import printable
from marketplace.federation.roster import Roster
from marketplace.federation.stream import wire
from marketplace.federation.stream.platform import (
    BrokenStreamError,
    Gateway,
    GatewayAccess,
    Stream,
)

_WAIT = 0.1  # seconds for which `pull_messages` waits for a first reply
_LOOK = 1.0  # seconds between questions to the SuperLink about invitations that have come back
_TRIES = 3  # streams in a row that carry no reply, before their node falls back to messages
_INVITATION_TTL = 30 * 86400.0  # The message is answered only when the stream ends.


@dataclass
class _Sent:
    """A message on its way: over `stream`, or through the SuperLink under `flower_id`."""

    message: Message
    stream: Stream | None = None
    reply: Future[RecordDict | Error] | None = None
    flower_id: str | None = None


class StreamGrid(Grid):
    """Flower's own `grid` still names the nodes, and carries the invitations and all fallbacks."""

    def __init__(self, grid: Grid, access: GatewayAccess, roster: Roster, watch: Watcher) -> None:
        self._grid, self._access, self._roster, self._watch = grid, access, roster, watch
        self._gateway: Gateway | None = None
        self._unreachable = False
        self._streams: dict[int, Stream] = {}
        self._invitations: dict[int, str] = {}  # the id of the Flower message of each stream
        self._failures, self._fallen_back = Counter[int](), set[int]()
        self._sent: dict[str, _Sent] = {}
        self._numbers, self._looked = itertools.count(), time.monotonic()

    def close(self) -> None:
        """End the streams, which frees the nodes for another study."""
        if self._gateway is not None:
            self._gateway.close()

    def set_run(self, run: Run) -> None:
        self._grid.set_run(run)

    @property
    def run(self) -> Run:
        return self._grid.run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return self._grid.create_message(content, message_type, dst_node_id, group_id, ttl)

    def get_node_ids(self) -> Iterable[int]:
        return self._grid.get_node_ids()

    def get_nodes(self) -> Iterable[NodeInfo]:
        return self._grid.get_nodes()

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        if self._gateway is None and not self._unreachable:
            self._begin()
        pushed = {f"stream-{next(self._numbers)}": _Sent(message) for message in messages}
        for sent in pushed.values():
            self._route(sent)
        self._sent |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        asked = {number: self._sent[number] for number in message_ids if number in self._sent}
        streamed = [sent.reply for sent in asked.values() if sent.reply is not None]
        if streamed and not wait(streamed, _WAIT, FIRST_COMPLETED).done:
            self._check_invitations()
        found = {number: self._streamed_reply(sent) for number, sent in asked.items()}
        plain = {sent.flower_id: number for number, sent in asked.items() if sent.flower_id}
        for reply in self._grid.pull_messages(list(plain)) if plain else ():
            if number := plain.get(reply.metadata.reply_to_message_id):
                found[number] = reply
        replies = {number: reply for number, reply in found.items() if reply is not None}
        for number, reply in replies.items():
            reply.metadata.__dict__["_reply_to_message_id"] = number
            del self._sent[number]
        return list(replies.values())

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        waiting, replies, began = set(self.push_messages(messages)), [], time.monotonic()
        while waiting and (timeout is None or time.monotonic() - began < timeout):
            asked, fresh = time.monotonic(), list(self.pull_messages(waiting))
            waiting -= {reply.metadata.reply_to_message_id for reply in fresh}
            replies += fresh
            if not fresh:
                time.sleep(max(asked + _WAIT - time.monotonic(), 0))
        return replies

    def _begin(self) -> None:
        """The gateway is sought only now, when the nodes have shown that it is up."""
        try:
            self._gateway = Gateway(self._access)
        except BrokenStreamError as error:
            self._unreachable = True
            text = f"The gateway opens no streams ({error}), so all parties use slower messages"
            self._watch(Event(text=f"Note: {text}"))
        else:
            self._invite(list(self._roster.online(self._grid).values()))

    def _invite(self, nodes: Sequence[int]) -> None:
        assert self._gateway is not None
        try:
            streams = self._gateway.open(nodes)
        except BrokenStreamError:
            return  # The gateway is restarting, and the request will be sent again.
        self._streams |= streams
        for node, stream in streams.items():
            content = RecordDict({wire.INVITATION: ConfigRecord({"secret": stream.secret})})
            message = Message(content, node, f"query.{wire.INVITATION}", ttl=_INVITATION_TTL)
            if number := next(iter(self._grid.push_messages([message])), None):
                self._invitations[node] = number
            else:
                self._end(node)

    def _route(self, sent: _Sent) -> None:
        node = sent.message.metadata.dst_node_id
        sent.stream = sent.reply = None
        if self._unreachable or node in self._fallen_back:
            sent.flower_id = next(iter(self._grid.push_messages([sent.message])), None)
            return
        if node not in self._streams:
            self._invite([node])
        if stream := self._streams.get(node):
            sent.stream, sent.reply = stream, stream.ask(sent.message.content)

    def _streamed_reply(self, sent: _Sent) -> Message | None:
        """None while there is no reply, and for a message that goes through the SuperLink."""
        node = sent.message.metadata.dst_node_id
        if sent.flower_id or (sent.reply is not None and not sent.reply.done()):
            return None
        if sent.reply is not None:
            try:
                return Message(sent.reply.result(), reply_to=sent.message)
            except BrokenStreamError:
                if sent.stream is self._streams.get(node):
                    self._end(node)
            if node in self._fallen_back:
                self._route(sent)
                return None
        request = Envelope.from_record(sent.message.content, arrays=False)
        reply = request.declined("unavailable", "its link to the platform broke")
        return Message(reply.to_record(), reply_to=sent.message)

    def _check_invitations(self) -> None:
        """An invitation comes back when its node has left the stream, or has died."""
        if not self._invitations or time.monotonic() - self._looked < _LOOK:
            return
        self._looked = time.monotonic()
        nodes = {number: node for node, number in self._invitations.items()}
        for reply in self._grid.pull_messages(list(nodes)):
            if (node := nodes.pop(reply.metadata.reply_to_message_id, None)) is not None:
                self._end(node, _obstacle(reply))

    def _end(self, node: int, obstacle: str = "") -> None:
        """The node's next request opens a new stream, unless that is hopeless."""
        assert self._gateway is not None
        self._gateway.end([node])
        self._invitations.pop(node, None)
        self._failures[node] = 0 if self._streams.pop(node).used else self._failures[node] + 1
        if obstacle or self._failures[node] >= _TRIES:
            self._fallen_back.add(node)
            names = {number: name for name, number in self._roster.online(self._grid).items()}
            why = obstacle or "it keeps breaking"
            text = f"'{names.get(node, node)}' has no stream ({why}), so it uses slower messages"
            self._watch(Event(text=f"Note: {text}"))


def _obstacle(reply: Message) -> str:
    """Why the node can have no stream at all, or nothing if another may work."""
    if reply.has_error():
        raised = reply.error.code == ErrorCode.CLIENT_APP_RAISED_EXCEPTION
        return "its node failed on the invitation" if raised else ""
    record = reply.content.config_records.get(wire.INVITATION)
    return printable(str(record.get("obstacle", ""))) if record else ""
