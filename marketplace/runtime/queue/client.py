"""A member's calls to the platform's gateway."""

import re
import secrets
from typing import TypeVar

import httpx

from marketplace.config.reading import ReadOptions
from marketplace.config.settings import Settings
from marketplace.errors import InputError, MarketError
from marketplace.federation.replies import printable
from marketplace.party.stream import dial
from marketplace.records import Frozen
from marketplace.runtime.keys import NODE_KEY
from marketplace.runtime.kits import Kit, loopback_hosts
from marketplace.runtime.proxies import bypassing
from marketplace.runtime.queue import signing
from marketplace.runtime.queue.allowed import allowed
from marketplace.runtime.queue.jobs import MARKET, STUDY, TICKET, Ask, Market, View
from marketplace.study.request import Instruction

R = TypeVar("R", bound=Frozen)


class UnreachableError(MarketError):
    pass


def new_ticket() -> str:
    """The buyer names its study, so that asking twice is asking once."""
    return secrets.token_hex(8)


class Client:
    def __init__(self, kit: Kit) -> None:
        self._kit, self._identity = kit, kit.identity()

    def ask(self, id: str, task: Instruction, settings: Settings | None) -> View:
        ask = Ask(task=task, settings=None if settings is None else self.sendable(settings))
        return self._study("PUT", id, ask.model_dump_json().encode())

    def sendable(self, settings: Settings) -> Settings:
        """Without this machine's paths. What the platform would refuse is refused here."""
        runtime = settings.runtime.model_copy(update={"kit": None, "state": None})
        sent = settings.model_copy(update={"out": None, "runtime": runtime})
        allowed(sent, self._identity.name)
        return sent

    def view(self, id: str) -> View:
        return self._study("GET", id)

    def cancel(self, id: str) -> View:
        return self._study("DELETE", id)

    def market(self) -> Market:
        return self._call("GET", MARKET, Market)

    def _study(self, method: str, id: str, body: bytes = b"") -> View:
        if not re.fullmatch(TICKET, id):
            raise InputError(f"{id!r} is no study's id, which has 16 hexadecimal digits")
        view = self._call(method, STUDY.format(id=id), View, body)
        if not (view.result and (subject := view.result.subject)):
            return view
        reading = self._kit.policy().reading or ReadOptions()  # It has the label's name.
        named = {"subject": subject.read_by(reading)}
        return view.model_copy(update={"result": view.result.model_copy(update=named)})

    def _call(self, method: str, path: str, reply: type[R], body: bytes = b"") -> R:
        config, address = self._kit.config, self._identity.address
        headers = {signing.HEADER: signing.sign(config / NODE_KEY, method, path, body)}
        with bypassing(*loopback_hosts(address)):
            client = dial(address, str(config / "ca.crt"))
        try:
            with client:
                answer = client.request(method, path, content=body, headers=headers)
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):  # Waiting would not cure it.
                raise MarketError(f"this kit does not trust {address}: {error}") from None
            raise UnreachableError(f"the platform at {address} does not answer: {error}") from None
        if not answer.is_success:
            kind = InputError if answer.is_client_error else MarketError
            raise kind(f"the platform refused: {printable(answer.text)}")
        return reply.model_validate_json(answer.content)
