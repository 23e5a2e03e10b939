"""The ClientApp. Flower starts it afresh for each message, so it only passes the message on."""

import gc
import os
from collections.abc import Callable

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from safetensors import SafetensorError

from marketplace.federation.envelope import Envelope
from marketplace.party import SOCKET_VARIABLE
from marketplace.party.channel import call


def client_app(forward: Callable[[Envelope], Envelope]) -> ClientApp:
    def relay(message: Message, context: Context) -> Message:
        request = Envelope.from_record(message.content)
        return Message(forward(request).to_record(), reply_to=message)

    app = ClientApp()
    for register in (app.query, app.train, app.evaluate):
        register()(relay)
    return app


def _to_worker(request: Envelope) -> Envelope:
    # This process ends with the message. Collecting Flower's modules on the way out would take a
    # sixth of its processor time.
    gc.freeze()
    try:
        return call(os.environ[SOCKET_VARIABLE], request)
    except (OSError, SafetensorError):
        return request.declined("unavailable", "its worker is not running")


app = client_app(_to_worker)
