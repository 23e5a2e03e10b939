"""Streams through a real gateway under TLS, with a stand-in for Flower's own messages."""

import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import uvicorn
from flwr.app import ConfigRecord, Context, Error, Message, RecordDict
from flwr.common.constant import ErrorCode

from marketplace.errors import MarketError
from marketplace.federation import dispatcher
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import Payload
from marketplace.federation.roster import Roster
from marketplace.federation.stream import grid as stream_grid
from marketplace.federation.stream import wire
from marketplace.federation.stream.grid import StreamGrid
from marketplace.party import ADDRESS_VARIABLE, AUTHORITY_VARIABLE, relay
from marketplace.party import stream as node_stream
from marketplace.runtime.embedded import EmbeddedGrid
from marketplace.runtime.gateway import gateway
from marketplace.runtime.kits import Kit, provision
from marketplace.runtime.remote import gateway_access
from marketplace.runtime.supervisor import free_ports
from tests.helpers import wait_for

A, BUYER = 2, 3


class Flower(EmbeddedGrid):
    """Each node answers its messages in turn, in a thread, as a SuperNode does."""

    def __init__(self, answer):
        roles = {"a": "seller", "buyer": "buyer"}
        super().__init__([SimpleNamespace(name=n, role=r, answer=None) for n, r in roles.items()])
        self.apps = {node: relay.streaming_app(answer) for node in self.workers}
        self.threads = {node: ThreadPoolExecutor(1) for node in self.workers}
        self.work, self.secrets, self.plain = {}, {A: [], BUYER: []}, []

    def push_messages(self, messages):
        numbers = super().push_messages(messages)
        for number in numbers:
            message = self._queue.pop(number)
            node = message.metadata.dst_node_id
            if invitation := message.content.get(wire.INVITATION):
                self.secrets[node].append(invitation["secret"])
            else:
                self.plain.append(node)
            self.work[number] = self.threads[node].submit(self._run_app, node, message)
        return numbers

    def _run_app(self, node, message):
        try:
            return self.apps[node](message, Context(1, node, {}, RecordDict(), {}))
        except ValueError:
            return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION), reply_to=message)

    def pull_messages(self, message_ids):
        return [self.work.pop(n).result() for n in message_ids if self.work[n].done()]


class Site:
    """A gateway, and two nodes whose workers return `self.answer` of each request."""

    def __init__(self, folder, stack):
        self.stack, (self.port,) = stack, free_ports(1)
        self.address = f"127.0.0.1:{self.port}"
        provision(folder, self.address, {"a": ("seller", None), "buyer": ("buyer", None)})
        self.kit = Kit(folder / "platform")
        self.access = gateway_access(self.kit, "127.0.0.1:1")
        self.answer, self.asked, self.notes = lambda request: request, [], []
        self.flower = Flower(self._work)
        self.start()
        stack.callback(self.stop)
        for thread in self.flower.threads.values():
            stack.callback(thread.shutdown)

    def _work(self, content):
        self.asked.append(request := Envelope.from_bytes(content))
        reply = self.answer(request)
        return reply if isinstance(reply, bytes) else reply.to_bytes()

    def start(self):
        options = {
            "ws": "none",
            "timeout_graceful_shutdown": 0.5,
            "ssl_certfile": self.kit.config / "server.crt",
            "ssl_keyfile": self.kit.config / "server.key",
        }
        app = gateway(None, self.access.key)
        self.server = uvicorn.Server(
            uvicorn.Config(app, port=self.port, log_config=None, **options)
        )
        self.thread = threading.Thread(target=self.server.run)
        self.thread.start()
        wait_for(lambda: self.server.started, "the gateway")

    def stop(self):
        self.server.should_exit = True
        self.thread.join()

    def study(self, access=None):
        def watch(event):
            self.notes.append(event.text)

        roster = Roster(self.flower.members)
        grid = StreamGrid(self.flower, access or self.access, roster, watch)
        self.stack.enter_context(closing(grid))
        return Dispatcher(grid, roster, roster.online(grid), 60, watch)

    def call(self, method, path, headers, **options):
        trust = ssl.create_default_context(cafile=self.access.authority)
        with httpx.Client(verify=trust, trust_env=False, timeout=60) as client:
            url = f"https://{self.address}{path}"
            return client.request(method, url, headers=headers, **options).status_code

    def poll(self, node, secret):
        headers = {wire.SECRET: secret, wire.NUMBER: "0"}
        return self.call("POST", wire.REPLY.format(node=node), headers)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(wire, "HOLD", 0.2)
    monkeypatch.setattr(dispatcher, "_RETRY", 0.05)
    monkeypatch.setattr(stream_grid, "_LOOK", 0)
    monkeypatch.setattr(node_stream, "_PAUSE", 0.05)
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as stack:
        made = Site(tmp_path / "kits", stack)
        monkeypatch.setenv(ADDRESS_VARIABLE, made.address)
        monkeypatch.setenv(AUTHORITY_VARIABLE, str(made.access.authority))
        yield made


def echoes(study, size=3):
    sent = {party: np.random.default_rng(size).normal(size=size) for party in ("a", "buyer")}
    sent["buyer"] += 1
    replies = study.ask({party: Payload(party, {"x": x}) for party, x in sent.items()})
    return all(r.body == p and np.array_equal(r.arrays["x"], sent[p]) for p, r in replies.items())


def spoil_calls(monkeypatch, spoil):
    """Pass each call of the node 'a' through spoil(call, content)."""
    post = wire.post

    def spoiled(client, path, headers, content):
        def call():
            return post(client, path, headers, content)

        return spoil(call, content) if path == wire.REPLY.format(node=A) else call()

    monkeypatch.setattr(wire, "post", spoiled)


def test_all_exchanges_share_one_message_which_ends_with_the_study(site):
    study = site.study()
    assert all(echoes(study, size) for size in (1, 10**6, 5))
    assert (len(site.flower.work), site.flower.plain, site.notes) == (2, [], [])
    study.grid.close()
    assert all(message.result(60).has_content() for message in site.flower.work.values())


def test_a_stream_is_refused_with_a_wrong_secret_a_stale_one_or_another_nodes(site):
    first, secrets = site.study(), site.flower.secrets
    assert echoes(first)
    assert site.poll(A, secrets[A][0]) == 204
    assert [site.poll(A, wrong) for wrong in ("", "0" * 64, secrets[BUYER][0])] == [401] * 3
    first.grid.close()
    assert site.poll(A, secrets[A][0]) == 401
    assert echoes(site.study())
    assert [site.poll(A, secret) for secret in secrets[A]] == [401, 204]


def test_a_node_cannot_act_as_the_platform(site):
    study = site.study()
    assert echoes(study)
    secret = site.flower.secrets[A][0]
    headers = {wire.KEY: f"Bearer {secret}", wire.SECRET: secret, wire.NUMBER: "9", wire.LIMIT: "9"}
    assert site.call("PUT", wire.STREAMS, headers, json={}) == 401
    assert site.call("POST", wire.REQUEST.format(node=A), headers, content=b"x") == 401
    assert echoes(study) and site.notes == []


def test_the_secrets_of_a_study_that_died_go_stale(site, monkeypatch):
    for silence, status in ((wire.SILENCE, 204), (0, 401)):
        with monkeypatch.context() as patch:
            patch.setattr(wire, "SILENCE", silence)
            site.call("PUT", wire.STREAMS, {wire.KEY: site.access.key}, json={"7": "secret"})
        assert site.poll(7, "secret") == status


@pytest.mark.parametrize("megabytes", [2, 20])  # The gateway does not read the larger one.
def test_an_oversize_reply_is_refused_with_its_senders_name(site, monkeypatch, megabytes):
    statuses, large = [], Payload("{}", {"x": np.zeros(megabytes << 20, np.uint8)})

    def noting(call, content):
        statuses.append((answer := call()).status_code)
        return answer

    spoil_calls(monkeypatch, noting)
    site.answer = lambda request: replace(request, payloads=[large])
    with pytest.raises(MarketError, match=r"'a' was refused: it is larger than"):
        site.study().ask({"a": Payload("{}", {"x": np.zeros(1)})})
    if megabytes == 20:
        wait_for(lambda: 413 in statuses, "the gateway's refusal", 60)


def test_a_request_may_allow_a_larger_reply(site):
    large = Payload("{}", {"x": np.zeros(20 << 20, np.uint8)})
    site.answer = lambda request: replace(request, payloads=[large])
    content = Envelope([Payload("{}", {"x": np.zeros(1)})]).to_record()
    content["limits"] = ConfigRecord({"reply_bytes": 20 << 20})
    [reply] = site.study().exchange([Message(content, A, "train")])
    assert Envelope.from_record(reply.content).payloads[0].arrays["x"].size == 20 << 20


def test_a_body_that_does_not_state_its_size_is_refused(site):
    assert echoes(site.study())
    headers = {wire.SECRET: site.flower.secrets[A][0], wire.NUMBER: "1"}
    assert site.call("POST", wire.REPLY.format(node=A), headers, content=iter([b"x"])) == 400


def test_a_malformed_reply_is_refused_and_one_without_the_nonce_is_asked_for_again(site):
    study = site.study()
    site.answer = lambda request: replace(request, nonce="0") if len(site.asked) == 1 else request
    assert study.ask({"a": Payload("hello")})["a"].body == "hello"
    assert "lacked the request's nonce" in site.notes[0]
    site.answer = lambda request: b"nonsense"
    with pytest.raises(MarketError, match=r"'a' was refused: it is not in this version's protocol"):
        study.ask({"a": Payload("hello")})


def test_lost_calls_and_lost_answers_are_repeated_without_repeating_work(site, monkeypatch):
    rng, faults = np.random.default_rng(0), []

    def unreliable(call, content):
        faults.append(fault := (rng.integers(3), bool(content)))
        answer = None if fault[0] == 0 else call()
        if fault[0] < 2:
            raise httpx.ReadError("cut")
        return answer

    spoil_calls(monkeypatch, unreliable)
    study = site.study()
    assert all(echoes(study, size) for size in (1, 10**5) * 5)
    assert len(set(faults)) == 6
    assert (len(site.asked), len(site.flower.secrets[A]), site.notes) == (20, 1, [])


def test_a_node_at_work_keeps_calling(site, monkeypatch):
    calls = []
    spoil_calls(monkeypatch, lambda call, content: calls.append(len(site.asked)) or call())
    site.answer = lambda request: wait_for(lambda: calls.count(1) > 3, "calls", 60) and request
    assert site.study().ask({"a": Payload("slow")})["a"].body == "slow"
    assert (len(site.asked), site.notes) == (1, [])


def test_a_node_that_falls_silent_gets_a_new_stream(site, monkeypatch):
    def cut_off(call, content):
        if content and len(site.flower.secrets[A]) == 1:
            with monkeypatch.context() as patch:
                patch.setattr(wire, "SILENCE", 0)
                site.poll(A, site.flower.secrets[A][0])
            wait_for(lambda: len(site.flower.secrets[A]) > 1, "a new invitation", 60)
        return call()

    spoil_calls(monkeypatch, cut_off)
    assert site.study().ask({"a": Payload("hello")})["a"].body == "hello"
    assert "'a' did not answer: its link to the platform broke" in site.notes[0]
    assert len(set(site.flower.secrets[A])) > 1 and site.flower.plain == []


def test_streams_return_after_the_gateway_restarts(site):
    study = site.study()
    assert echoes(study)
    site.stop()
    with ThreadPoolExecutor(1) as thread:
        meanwhile = thread.submit(echoes, study)
        wait_for(lambda: site.notes, "a failed request", 60)
        site.start()
        assert meanwhile.result()
    assert site.flower.plain == []


def test_only_the_node_whose_stream_is_forbidden_falls_back(site, monkeypatch):
    monkeypatch.setattr(node_stream, "_OPENING", 0)
    spoil_calls(monkeypatch, lambda call, content: httpx.Response(403))
    study = site.study()
    assert echoes(study) and echoes(study)
    assert site.flower.plain == [A, A]
    assert site.notes == ["Note: 'a' has no stream (status 403), so it uses slower messages"]


def test_a_node_whose_streams_keep_breaking_falls_back(site, monkeypatch):
    spoil_calls(monkeypatch, lambda call, content: httpx.Response(401) if content else call())
    assert echoes(site.study())
    assert (len(site.flower.secrets[A]), site.flower.plain) == (3, [A])
    assert "'a' has no stream (it keeps breaking)" in site.notes[-1]


def test_a_node_that_fails_on_the_invitation_falls_back(site):
    site.flower.apps[A] = relay.client_app(lambda request: request)
    assert echoes(site.study())
    assert site.flower.plain == [A] and "failed on the invitation" in site.notes[0]


def test_without_a_gateway_that_opens_streams_everyone_falls_back(site):
    assert echoes(site.study(site.access.model_copy(update={"key": "Bearer wrong"})))
    assert sorted(site.flower.plain) == [A, BUYER]
    assert len(site.notes) == 1 and "all parties use slower messages" in site.notes[0]


def test_it_serves_as_any_flower_grid(site):
    request = Envelope([Payload("hello")])
    [reply] = site.study().grid.send_and_receive([Message(request.to_record(), A, "query")])
    assert reply.metadata.src_node_id == A and Envelope.from_record(reply.content) == request
