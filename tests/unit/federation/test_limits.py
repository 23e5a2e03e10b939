import numpy as np
from flwr.app import ConfigRecord

from marketplace.federation.envelope import Envelope
from marketplace.federation.limits import largest_reply, share_limits
from marketplace.federation.messages import Payload

MB = 1 << 20


def request(megabytes, stated=None):
    content = Envelope([Payload("{}", {"x": np.zeros(megabytes * MB, np.uint8)})]).to_record()
    if stated is not None:
        content["limits"] = ConfigRecord({"reply_bytes": stated * MB})
    return content


def test_a_reply_may_be_as_large_as_its_request_or_as_the_request_states():
    found = [largest_reply(request(2, stated)) // MB for stated in (None, 1, 9)]
    assert found == [3, 3, 10]


def test_a_bundle_allows_what_its_requests_allow_together():
    bundle = request(3)
    share_limits([request(2), request(1, stated=9)], bundle)
    assert largest_reply(bundle) // MB == 12
