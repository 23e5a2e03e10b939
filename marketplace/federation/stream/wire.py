"""What the platform, the gateway and the nodes agree on."""

from collections.abc import Iterator, Mapping

import httpx

INVITATION = "stream"  # the action of the Flower message that holds a stream's secret, and its key

STREAMS = "/v1/streams"  # The platform puts here the secret of each node that may have a stream.
REQUEST = "/v1/streams/{node}/request"  # The platform posts a request, and gets its reply.
REPLY = "/v1/streams/{node}/reply"  # A node posts its last reply, and gets the next request.
CLOCK = "/v1/clock"  # Anyone gets the platform's time here.

KEY = "authorization"  # the header that proves a call to be the platform's
SECRET = "stream-secret"
NUMBER = "stream-number"  # of the request that is sent, answered or waited for
LIMIT = "stream-limit"  # the most bytes that the reply may have

HOLD = 5.0  # seconds for which the gateway holds a call, before it answers that nothing has come
SILENCE = 30.0  # seconds without a call from one end, after which the stream is over
TIMEOUT = 20.0  # seconds without a byte, after which a connection counts as lost

LARGEST_OBJECT = 16 << 20  # bytes of one Flower object, and so of the text of any reply
PIECE = 1 << 18  # bytes


def post(
    client: httpx.Client, path: str, headers: Mapping[str, str], content: bytes
) -> httpx.Response:
    """Send in pieces, because the timeout applies to each write, and a link may be slow."""

    def pieces() -> Iterator[bytes]:
        return (content[start : start + PIECE] for start in range(0, len(content), PIECE))

    return client.post(
        path, content=pieces(), headers={**headers, "content-length": str(len(content))}
    )
