"""Keeps the traffic within one machine, or within the platform, away from HTTP proxies.

Flower's clients follow HTTPS_PROXY and its kin even to loopback, and offer no switch but NO_PROXY.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EXCEPTIONS = ("no_proxy", "NO_PROXY")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


def bypass(*hosts: str) -> dict[str, str]:
    """The variables that add loopback and `hosts` to the user's own exceptions."""
    own = [host for name in _EXCEPTIONS for host in os.environ.get(name, "").split(",")]
    listed = (
        "*" if "*" in own else ",".join(dict.fromkeys(filter(None, [*own, *_LOOPBACK, *hosts])))
    )
    # Without socksio, a SOCKS proxy stops httpx from making any client, even one for loopback.
    unusable = [
        name
        for name, value in os.environ.items()
        if name.lower() in _PROXIES and value.startswith("socks") and not find_spec("socksio")
    ]
    return dict.fromkeys(_EXCEPTIONS, listed) | dict.fromkeys(unusable, "")


@contextmanager
def bypassing(*hosts: str) -> Iterator[None]:
    """Set those variables in this process, while it makes a client."""
    changes = bypass(*hosts)
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            del os.environ[name]
        os.environ.update(before)
