"""The gateway's calls for members. Each is signed, and a buyer reaches only its own studies."""

import re
import sqlite3
import time
from collections import defaultdict, deque
from collections.abc import Callable
from http import HTTPStatus

from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from marketplace.errors import InputError, MarketError, explain
from marketplace.records import Frozen, Member
from marketplace.runtime.kits import Kit
from marketplace.runtime.queue import signing
from marketplace.runtime.queue.allowed import allowed
from marketplace.runtime.queue.jobs import (
    MARKET,
    STUDY,
    TICKET,
    Ask,
    FloodError,
    Market,
    Queue,
    UnknownJobError,
)

MOST_CALLS = 600  # of one member in a minute
_LARGEST = 64 << 10  # bytes of a call


class NoBuyerError(InputError):
    pass


_STATUS: dict[type[Exception], HTTPStatus] = {
    signing.StrangerError: HTTPStatus.UNAUTHORIZED,
    NoBuyerError: HTTPStatus.FORBIDDEN,
    UnknownJobError: HTTPStatus.NOT_FOUND,
    FloodError: HTTPStatus.TOO_MANY_REQUESTS,
}


class QueueRoutes:
    """`online` asks the SuperLink about these members."""

    def __init__(self, kit: Kit, online: Callable[[list[Member]], dict[str, bool]]) -> None:
        self._kit, self._queue, self._online = kit, Queue(kit.state), online
        self._calls = defaultdict[str, deque[float]](lambda: deque(maxlen=MOST_CALLS))
        self.routes = [
            Route(MARKET, self._call),
            Route(STUDY, self._call, methods=["GET", "PUT", "DELETE"]),
        ]

    async def _call(self, call: Request) -> Response:
        body = b""
        async for chunk in call.stream():
            if len(body := body + chunk) > _LARGEST:
                text = f"a request may have {_LARGEST >> 10} KiB"
                return PlainTextResponse(text, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        try:
            answer = await run_in_threadpool(self._answer, call, body)
        except InputError as error:
            text = str(error).replace(str(self._kit.folder.absolute()), "the platform's kit")
            return PlainTextResponse(text, _STATUS.get(type(error), HTTPStatus.BAD_REQUEST))
        except (OSError, sqlite3.Error):
            text = "the platform cannot write its queue; its gateway needs the kit's state folder"
            return PlainTextResponse(text, HTTPStatus.NOT_IMPLEMENTED)
        return Response(answer.model_dump_json(), media_type="application/json")

    def _answer(self, call: Request, body: bytes) -> Frozen:
        members, header = self._kit.roster().members, call.headers.get(signing.HEADER, "")
        member = signing.signer(members, header, call.method, call.url.path, body)
        self._pace(member)
        if (id := call.path_params.get("id")) is None:
            return self._market(member, members)
        if member.role != "buyer":
            raise NoBuyerError("only a buyer can ask for a study")
        if not re.fullmatch(TICKET, id):
            raise UnknownJobError("a study's name has 16 hexadecimal digits")
        if call.method == "PUT":
            self._queue.submit(member.name, id, _checked(body, member))
        elif call.method == "DELETE":
            self._queue.cancel(id, member.name)
        return self._queue.view(id, member.name)

    def _market(self, member: Member, members: list[Member]) -> Market:
        """A buyer learns of the sellers, but not of other buyers. A seller learns of itself."""
        seen = [m for m in members if m == member or (member.role, m.role) == ("buyer", "seller")]
        try:
            online = self._online(seen)
        except MarketError:
            online = {m.name: False for m in seen}
        return Market(online=online, studies=self._queue.jobs(member.name))

    def _pace(self, member: Member) -> None:
        calls = self._calls[member.name]
        if len(calls) == MOST_CALLS and time.monotonic() - calls[0] < 60:
            raise FloodError(f"a member may make {MOST_CALLS} calls in a minute")
        calls.append(time.monotonic())


def _checked(body: bytes, buyer: Member) -> Ask:
    try:
        ask = Ask.model_validate_json(body)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    task = ask.task
    fitting = {"quote": ["run"], "accept": ["run", "train"]}.get(task.step, [task.command])
    if (ask.settings is None) != (task.step == "accept") or task.command not in fitting:
        raise InputError("a request has settings unless it accepts a quote, and only `run` quotes")
    return ask.model_copy(update={"settings": ask.settings and allowed(ask.settings, buyer.name)})
