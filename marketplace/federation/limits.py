"""How large a reply may be.

A reply to a request with weights is no larger than the request, bar its few numbers. A request
that expects more says so, with `content["limits"] = ConfigRecord({"reply_bytes": n})`.
"""

from collections.abc import Sequence
from typing import cast

from flwr.app import ConfigRecord, RecordDict

TOO_LARGE = 413  # the code of the Flower error that stands for a reply that was not even read
_MARGIN = 1 << 20
_WITHOUT_ARRAYS = 1 << 30  # Such a request asks for a release, whose size it does not show.


def array_bytes(content: RecordDict) -> int:
    return sum(len(a.data) for record in content.array_records.values() for a in record.values())


def largest_reply(request: RecordDict) -> int:
    """The most bytes that the arrays of a reply to this request may hold."""
    expected = _expected(request) + _MARGIN
    return expected if array_bytes(request) else max(expected, _WITHOUT_ARRAYS)


def share_limits(requests: Sequence[RecordDict], bundle: RecordDict) -> None:
    """Let the reply to a bundle be as large as the replies to its requests together."""
    bundle["limits"] = ConfigRecord({"reply_bytes": sum(map(_expected, requests))})


def _expected(request: RecordDict) -> int:
    limits = request.config_records.get("limits")
    stated = cast(int, limits.get("reply_bytes", 0)) if limits else 0
    return max(array_bytes(request), stated)
