"""Serves a console, and lets in only those who know the secret in its printed address."""

import hmac
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qs, urlencode

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from marketplace.console.buyer import BuyerSite
from marketplace.console.folder import FolderSite
from marketplace.console.operator import OperatorSite
from marketplace.console.seller import SellerSite
from marketplace.console.site import Form, Handler, Page, Redirect, Site
from marketplace.errors import InputError, MarketError
from marketplace.pages import templates
from marketplace.report import tables
from marketplace.runtime.kits import Kit

_HOST = "127.0.0.1"
_REFRESH = 3  # seconds until a live page loads itself again
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; form-action 'self'; "
        "frame-ancestors 'none'; base-uri 'none'"
    ),
    "referrer-policy": "same-origin",  # With none at all, a browser hides a form's origin too.
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
}


def site_for(folder: Path, link: str | None) -> Site:
    if not (kit := Kit(folder)).exists():
        if not folder.is_dir():
            raise InputError(f"{folder} is no folder; give a kit, or a folder of studies")
        return FolderSite(folder)
    if kit.role() == "platform":
        return OperatorSite(kit, link)
    return BuyerSite(kit) if kit.role() == "buyer" else SellerSite(kit)


def console(site: Site, secret: str) -> Starlette:
    """The secret is in every address. A cookie would also go to other ports of this host."""
    pages = templates("marketplace.console", "marketplace.report")
    lock = threading.Lock()  # Neither Hydra nor Matplotlib may be used by two threads.

    def url(path: str, **query: str) -> str:
        return f"{path}?{urlencode({'secret': secret, **query})}"

    def respond(handler: Handler, form: Form) -> Response:
        with lock:
            try:
                answer, status = handler(form), HTTPStatus.OK
            except MarketError as error:
                answer, status = Page("error.html", {"error": error}), HTTPStatus.BAD_REQUEST
        if isinstance(answer, Redirect):
            return RedirectResponse(url(answer.path, **answer.query), HTTPStatus.SEE_OTHER)
        if isinstance(answer, Page):
            refresh = _REFRESH if answer.live else None
            shared = {"url": url, "site": site, "tables": tables, "refresh": refresh}
            page = pages.get_template(answer.template).render(answer.values | shared)
            return HTMLResponse(page, status)
        return answer

    def endpoint(handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def handle(request: Request) -> Response:
            posted = (await request.body()).decode(errors="replace")
            form = Form(parse_qs(f"{request.url.query}&{posted}"))
            return await run_in_threadpool(respond, handler, form)

        return handle

    async def guard(request: Request, proceed: RequestResponseEndpoint) -> Response:
        given, origin = request.query_params.get("secret", ""), f"http://{request.url.netloc}"
        if not hmac.compare_digest(given.encode(), secret.encode()):
            return _forbidden("Open the whole address that `fedmarket console` printed.")
        if request.headers.get("origin", origin if request.method == "GET" else "") != origin:
            return _forbidden("Only the console's own pages may act on it.")
        response = await proceed(request)
        response.headers.update(_HEADERS)
        return response

    routes = [Route(path, endpoint(handler)) for path, handler in site.pages().items()]
    routes += [Route(p, endpoint(own), methods=["POST"]) for p, own in site.actions().items()]
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"])
    return Starlette(routes=routes, middleware=[hosts, Middleware(BaseHTTPMiddleware, guard)])


def _forbidden(text: str) -> Response:
    return PlainTextResponse(text, HTTPStatus.FORBIDDEN)


def serve(folder: Path, port: int, link: str | None) -> None:
    site, secret = site_for(folder, link), secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on --port {port}: {error}") from None
    print(f"http://{_HOST}:{listener.getsockname()[1]}/?secret={secret}", flush=True)
    # A log of the requests would hold the secret.
    config = uvicorn.Config(console(site, secret), ws="none", log_level="warning", access_log=False)
    uvicorn.Server(config).run([listener])
