"""A node's end of a stream: it fetches each request from the gateway, and posts the reply."""

import logging
import ssl
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from http import HTTPStatus

import httpx

from marketplace.federation.stream import wire

log = logging.getLogger("fedmarket")

_OPENING = 10.0  # seconds of failed calls after which a stream counts as impossible
_PAUSE = 0.5  # seconds before a failed call is repeated
_ANSWERS = (HTTPStatus.OK, HTTPStatus.NO_CONTENT, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


def dial(address: str, authority: str) -> httpx.Client:
    """A client of the gateway that trusts only the kit's authority, and uses any proxy set."""
    trust = ssl.create_default_context(cafile=authority)
    return httpx.Client(base_url=f"https://{address}", verify=trust, timeout=wire.TIMEOUT)


def serve(client: httpx.Client, node: int, secret: str, answer: Callable[[bytes], bytes]) -> str:
    """Answer requests until the stream ends. If it never opened, return what was in the way."""
    path, number, opened = wire.REPLY.format(node=node), "0", False
    work: Future[bytes] | None = None
    failing_since: float | None = None
    thread = ThreadPoolExecutor(1)  # so that the gateway hears from the node during a long round
    while True:
        reply = work.result() if work and wait([work], wire.HOLD).done else b""
        try:
            found = wire.post(client, path, {wire.SECRET: secret, wire.NUMBER: number}, reply)
            if found.status_code == HTTPStatus.UNAUTHORIZED:
                return ""
            fault = "" if found.status_code in _ANSWERS else f"status {found.status_code}"
        except httpx.HTTPError as error:
            fault = type(error).__name__  # Its text could name this party's proxy.
        if fault:
            failing_since = failing_since or time.monotonic()
            if time.monotonic() - failing_since >= (wire.SILENCE if opened else _OPENING):
                log.warning("The stream to %s failed: %s", client.base_url, fault)
                return "" if opened else fault
            time.sleep(_PAUSE)
            continue
        opened, failing_since = True, None
        if found.status_code == HTTPStatus.OK:
            number, work = found.headers[wire.NUMBER], thread.submit(answer, found.content)
        elif reply:
            work = None
