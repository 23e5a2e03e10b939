"""What a simulated trial leaves in doubt."""

from buyer_client.simulation import doubted
from marketplace.federation.messages import Assessment, Score


def reach(gain, error):
    own, blend = (Score(value=0.7 + more, error=error, rows=400) for more in (0, gain))
    found = doubted(Assessment(constant=0.5, own=own, blend=blend, gain_reach=(0, 0)))
    assert (found.own, found.blend.value) == (own, blend.value)
    return max(found.gain_reach)


def test_a_simulated_gain_is_never_certain_and_less_so_if_large_or_from_few_rows():
    assert 0 < reach(0, error=0.01) < reach(0, error=0.05) < reach(0.1, error=0.05)
