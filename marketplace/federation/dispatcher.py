"""One exchange with many parties: bundled, retried, and complete or not at all."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from flwr.app import ConfigRecord, Message
from flwr.serverapp import Grid

from marketplace.events import Event, Watcher
from marketplace.federation.envelope import Envelope
from marketplace.federation.limits import TOO_LARGE, array_bytes, largest_reply, share_limits
from marketplace.federation.messages import Payload
from marketplace.federation.pace import Pace
from marketplace.federation.replies import UnavailableError, open_reply, refuse
from marketplace.federation.roster import Roster, dropped_out

_POLL = 0.1  # seconds between questions to a grid that has no reply yet
_RETRY = 2.0  # seconds before a request that failed is sent again
_SILENCE = 60.0  # seconds before one that may have been lost is; doubled each time


@dataclass
class _Pending:
    """All messages for one party, travelling as one."""

    party: str
    messages: list[Message]
    silence: float
    due: float = 0.0
    ids: dict[str, float] = field(default_factory=dict)  # when each copy on its way was sent
    reported: set[str] = field(default_factory=set)
    excuse: str = ""  # why the party last said that it cannot answer yet

    def __post_init__(self) -> None:
        alone = len(self.messages) == 1
        self.parts = [Envelope.from_record(m.content, arrays=not alone) for m in self.messages]
        bundle = Envelope([payload for part in self.parts for payload in part.payloads])
        self.nonce = self.parts[0].nonce if alone else bundle.nonce
        self.content = self.messages[0].content if alone else bundle.to_record()
        if not alone:
            share_limits([message.content for message in self.messages], self.content)

    def replies(self, reply: Message) -> list[Message]:
        """One reply to each message, from the party that was asked and not the one claimed."""
        alone, count = len(self.messages) == 1, sum(len(part.payloads) for part in self.parts)
        oversize = refuse(self.party, "it is larger than any answer to the request can be")
        if reply.has_error() and reply.error.code == TOO_LARGE:
            raise oversize
        payloads = open_reply(self.party, reply, self.nonce, count, arrays=not alone)
        if array_bytes(reply.content) > largest_reply(self.content):
            raise oversize
        if alone:
            return [Message(reply.content, reply_to=self.messages[0])]
        stream = iter(payloads)
        return [
            Message(Envelope([next(stream) for _ in p.payloads], p.nonce).to_record(), reply_to=m)
            for p, m in zip(self.parts, self.messages, strict=True)
        ]


class Questions:
    """One request for each of some parties, as Flower's messages."""

    def __init__(
        self,
        nodes: Mapping[str, int],
        requests: Mapping[str, Payload],
        kind: str = "query",
        reply_bytes: Mapping[str, int] | None = None,
    ) -> None:
        """`reply_bytes` allows replies that are larger than their requests."""
        self.messages: list[Message] = []
        self._nonces: dict[str, str] = {}
        for party, request in requests.items():
            envelope = Envelope([request])
            content, self._nonces[party] = envelope.to_record(), envelope.nonce
            if reply_bytes:
                content["limits"] = ConfigRecord({"reply_bytes": reply_bytes[party]})
            self.messages.append(Message(content, nodes[party], kind))

    def answers(self, replies: Iterable[Message]) -> dict[str, Payload]:
        """`replies` are in the order of the messages."""
        pairs = zip(self._nonces.items(), replies, strict=True)
        return {party: open_reply(party, reply, nonce, 1)[0] for (party, nonce), reply in pairs}


class Dispatcher:
    """`nodes` gives each party's node id, as `Roster.gather` finds them."""

    def __init__(
        self, grid: Grid, roster: Roster, nodes: dict[str, int], patience: float, watch: Watcher
    ) -> None:
        self.grid, self.roster, self.nodes, self._pace = grid, roster, nodes, Pace(watch)
        self._patience, self._slowest = patience, 0.0
        self.exchanges = 0  # that it has completed
        self._names = {node: name for name, node in self.nodes.items()}
        self._online, self._looked = nodes, time.monotonic()

    def watch(self, event: Event) -> None:
        """Pass an event on to the study's watcher, with the name of any party that is slow."""
        self._pace.report(event)

    def ask(self, requests: Mapping[str, Payload], wait: float = math.inf) -> dict[str, Payload]:
        """Parties that say why they cannot answer yet are given no more than `wait` seconds."""
        asked = Questions(self.nodes, requests)
        return asked.answers(self.exchange(asked.messages, wait))

    def exchange(self, messages: Iterable[Message], wait: float = math.inf) -> list[Message]:
        """The replies, in the order of the messages."""
        messages, by_party = list(messages), dict[str, list[Message]]()
        for message in messages:
            by_party.setdefault(self._names[message.metadata.dst_node_id], []).append(message)
        silence = max(_SILENCE, min(3 * self._slowest, self._patience / 3))
        waiting = {party: _Pending(party, own, silence) for party, own in by_party.items()}
        answers, began = dict[str, Iterator[Message]](), time.monotonic()
        took = dict[str, float]()
        while waiting:
            self._send([e for e in waiting.values() if e.due <= time.monotonic()])
            asked, fresh = time.monotonic(), self._collect(waiting)
            answers |= fresh
            took |= dict.fromkeys(fresh, waited := time.monotonic() - began)
            waiting = {party: request for party, request in waiting.items() if party not in fresh}
            excuses = {party: request.excuse for party, request in waiting.items()}
            early = waited > wait and all(excuses.values())
            if waiting and (early or waited > self._patience):
                raise dropped_out(excuses, min(wait, self._patience), early)
            if not fresh:  # A grid that waits for replies has used up the pause already.
                self._pace.waiting(list(waiting), waited)
                time.sleep(max(asked + _POLL - time.monotonic(), 0))
        self._pace.answered(took)
        self.exchanges += 1
        return [next(answers[self._names[m.metadata.dst_node_id]]) for m in messages]

    def _collect(self, waiting: Mapping[str, _Pending]) -> dict[str, Iterator[Message]]:
        """The replies of the parties that have answered since the last call."""
        owners = {sent: request for request in waiting.values() for sent in request.ids}
        answers: dict[str, Iterator[Message]] = {}
        for reply in self.grid.pull_messages(list(owners)) if owners else ():
            request = owners.get(reply.metadata.reply_to_message_id)
            if request is None or request.party in answers:
                continue
            took = time.monotonic() - request.ids.pop(reply.metadata.reply_to_message_id)
            try:
                answers[request.party] = iter(request.replies(reply))
                self._slowest = max(self._slowest, took)
            except UnavailableError as error:
                request.due, request.excuse = time.monotonic() + _RETRY, error.excuse
                self._report(request, f"{error}; asking again")
        return answers

    def _send(self, pending: list[_Pending]) -> None:
        # Asking the SuperLink who is online takes longer than a small exchange.
        if pending and time.monotonic() - self._looked >= _RETRY:
            self._online, self._looked = self.roster.online(self.grid), time.monotonic()
        for request in pending:
            request.due = time.monotonic() + _RETRY
            if request.party not in self._online:
                self._report(request, f"Waiting for '{request.party}'")
                continue
            kind = request.messages[0].metadata.message_type
            ttl = math.ceil(self._patience) + 3600
            message = Message(request.content, self._online[request.party], kind, ttl=ttl)
            if sent := next(iter(self.grid.push_messages([message])), None):
                request.silence *= 2 if request.ids else 1
                request.ids[sent] = time.monotonic()
                request.due = time.monotonic() + request.silence

    def _report(self, request: _Pending, text: str) -> None:
        if text not in request.reported:
            request.reported.add(text)
            self.watch(Event(text=text))
