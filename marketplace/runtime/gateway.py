"""The platform's only public port. It passes on the Fleet API and nothing else.

The SuperLink serves its Control API, which has no authentication, on the same port as the Fleet.
"""

import ssl
import sys
from pathlib import Path

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_CALLS = (
    "activate-node", "deactivate-node", "send-node-heartbeat", "pull-messages", "push-messages",
    "get-run", "get-fab", "push-object", "pull-object", "confirm-message-received",
)  # fmt: skip
_LARGEST = 16 << 20  # Flower cuts arrays into objects of 5 MB
_OWN_HEADERS = ("host", "connection", "content-length", "content-encoding", "transfer-encoding")


def gateway(upstream: httpx.AsyncClient) -> Starlette:
    async def forward(request: Request) -> Response:
        call = request.path_params["call"]
        if call not in _CALLS:
            return Response(status_code=404)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST:
                return Response(status_code=413)
        headers = {k: v for k, v in request.headers.items() if k not in _OWN_HEADERS}
        try:
            reply = await upstream.post(f"/v1/fleet/{call}", content=bytes(body), headers=headers)
        except httpx.TransportError:
            return Response(status_code=503)
        headers = {k: v for k, v in reply.headers.items() if k not in _OWN_HEADERS}
        return Response(reply.content, reply.status_code, headers)

    return Starlette(routes=[Route("/v1/fleet/{call}", forward, methods=["POST"])])


def _serve(config: str, link: str, bind: str, port: str) -> None:
    trust = ssl.create_default_context(cafile=Path(config, "ca.crt"))
    upstream = httpx.AsyncClient(
        base_url=f"https://{link}", verify=trust, timeout=120, trust_env=False
    )
    uvicorn.run(
        gateway(upstream),
        host=bind,
        port=int(port),
        ssl_certfile=Path(config, "server.crt"),
        ssl_keyfile=Path(config, "server.key"),
        log_level="warning",
        server_header=False,
        date_header=False,
        timeout_keep_alive=75,
    )


if __name__ == "__main__":
    _serve(*sys.argv[1:])
