"""The platform's only public port. It passes on the Fleet API, carries streams, takes
buyers' requests and tells the time.

The SuperLink serves its Control API, which has no authentication, on the same port as the Fleet.
"""

import ssl
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from marketplace.federation.stream.wire import CLOCK, LARGEST_OBJECT
from marketplace.records import Member
from marketplace.runtime.kits import Kit
from marketplace.runtime.queue.routes import QueueRoutes
from marketplace.runtime.switchboard import Switchboard, platform_key

_CALLS = (
    "activate-node", "deactivate-node", "send-node-heartbeat", "pull-messages", "push-messages",
    "get-run", "get-fab", "push-object", "pull-object", "confirm-message-received",
)  # fmt: skip
_OWN_HEADERS = ("host", "connection", "content-length", "content-encoding", "transfer-encoding")


def gateway(upstream: httpx.AsyncClient, key: str, further: Sequence[Route] = ()) -> Starlette:
    """`upstream` leads to the SuperLink. `key` lets the platform open streams."""

    async def forward(request: Request) -> Response:
        call = request.path_params["call"]
        if call not in _CALLS:
            return Response(status_code=404)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_OBJECT:
                return Response(status_code=413)
        headers = {k: v for k, v in request.headers.items() if k not in _OWN_HEADERS}
        try:
            reply = await upstream.post(f"/v1/fleet/{call}", content=bytes(body), headers=headers)
        except httpx.TransportError:
            return Response(status_code=503)
        headers = {k: v for k, v in reply.headers.items() if k not in _OWN_HEADERS}
        return Response(reply.content, reply.status_code, headers)

    async def clock(request: Request) -> Response:
        return JSONResponse(time.time())

    async def hung_up(request: Request, error: Exception) -> Response:
        return Response(status_code=400)

    routes = [Route("/v1/fleet/{call}", forward, methods=["POST"]), Route(CLOCK, clock), *further]
    return Starlette(
        routes=[*routes, *Switchboard(key).routes], exception_handlers={ClientDisconnect: hung_up}
    )


def _serve(config: str, link: str, bind: str, port: str) -> None:
    kit = Kit(Path(config).parent)

    def online(members: list[Member]) -> dict[str, bool]:
        from marketplace.runtime.control import Control  # It loads Flower.

        return Control(kit, link).online(members)

    trust = ssl.create_default_context(cafile=Path(config, "ca.crt"))
    upstream = httpx.AsyncClient(
        base_url=f"https://{link}", verify=trust, timeout=120, trust_env=False
    )
    uvicorn.run(
        gateway(upstream, platform_key(Path(config)), QueueRoutes(kit, online).routes),
        host=bind,
        port=int(port),
        ssl_certfile=Path(config, "server.crt"),
        ssl_keyfile=Path(config, "server.key"),
        ws="none",
        log_level="warning",
        server_header=False,
        date_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=1,  # The calls that streams hold open would delay it.
    )


if __name__ == "__main__":
    _serve(*sys.argv[1:])
