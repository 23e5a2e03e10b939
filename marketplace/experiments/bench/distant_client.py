"""The ClientApp of a party that is far away: each of its exchanges takes one round trip longer."""

import time

from marketplace.party.relay import streaming_app, to_worker

DELAY = 0.05  # seconds


def _after_a_delay(request: bytes) -> bytes:
    time.sleep(DELAY)
    return to_worker(request)


app = streaming_app(_after_a_delay)
