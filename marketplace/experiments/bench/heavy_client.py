"""The baseline's ClientApp: it loads torch and its data for every message, as most do."""

import os
from contextlib import closing
from pathlib import Path

from marketplace.federation.envelope import Envelope
from marketplace.party import SOCKET_VARIABLE
from marketplace.party.relay import client_app
from marketplace.runtime.workers import WorkerSpec


def spec_file(socket: Path) -> Path:
    return socket.with_suffix(".json")


def _answer_here(request: Envelope) -> Envelope:
    spec = WorkerSpec.model_validate_json(spec_file(Path(os.environ[SOCKET_VARIABLE])).read_bytes())
    with closing(spec.open()) as worker:
        return worker.answer(request)


app = client_app(_answer_here)
