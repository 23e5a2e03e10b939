"""The ClientApp. Flower starts it afresh for each message, so it only passes requests on.

A message holds either one request, or an invitation to fetch many over a stream.
"""

import contextlib
import functools
import gc
import os
from collections.abc import Callable

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from marketplace.federation.envelope import Envelope
from marketplace.federation.stream.wire import INVITATION
from marketplace.party import ADDRESS_VARIABLE, AUTHORITY_VARIABLE, SOCKET_VARIABLE
from marketplace.party.channel import call
from marketplace.party.stream import dial, serve

# This process ends with its message. Collecting Flower's modules on the way out would take a sixth
# of the processor time of a short one.
_freeze_once = functools.cache(gc.freeze)


def client_app(forward: Callable[[Envelope], Envelope]) -> ClientApp:
    def relay(message: Message, context: Context) -> Message:
        request = Envelope.from_record(message.content)
        return Message(forward(request).to_record(), reply_to=message)

    app = ClientApp()
    for register in (app.query, app.train, app.evaluate):
        register()(relay)
    return app


def streaming_app(forward: Callable[[bytes], bytes]) -> ClientApp:
    """It also accepts invitations. These name no address: a node dials only the one in its kit."""
    app = client_app(lambda request: Envelope.from_bytes(forward(request.to_bytes())))

    @app.query(INVITATION)
    def stream(message: Message, context: Context) -> Message:
        secret = str(message.content.config_records[INVITATION]["secret"])
        with dial(os.environ[ADDRESS_VARIABLE], os.environ[AUTHORITY_VARIABLE]) as client:
            obstacle = serve(client, context.node_id, secret, forward)
        ending = RecordDict({INVITATION: ConfigRecord({"obstacle": obstacle})})
        return Message(ending, reply_to=message)

    return app


def to_worker(request: bytes) -> bytes:
    _freeze_once()
    with contextlib.suppress(OSError):
        return call(os.environ[SOCKET_VARIABLE], request)
    asked = Envelope.from_bytes(request)
    return asked.declined("unavailable", "its worker is not running").to_bytes()


app = streaming_app(to_worker)
