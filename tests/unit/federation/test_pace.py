from marketplace.events import Event
from marketplace.federation.pace import Pace

STAGE = Event(text="Wave 1", done=1, total=9)


def verdict(*exchanges, then=STAGE):
    events = []
    pace = Pace(events.append)
    pace.report(STAGE)
    for seconds in exchanges:
        pace.answered(dict(zip("abc", seconds, strict=True)))
    pace.report(then)
    return events[-1].slow


def test_a_party_is_slow_if_it_usually_takes_much_longer_than_the_others():
    assert verdict(*[(0.3, 2, 0.5)] * 3) == "'b' is slow: 2.0 s a reply, against 0.4 s"
    assert verdict(*[(1, 1.5, 1)] * 3) == verdict(*[(0.01, 0.05, 0.01)] * 3) == ""
    assert verdict((1, 60, 1), (1, 1, 1), (1, 1, 1)) == ""
    assert verdict(*[(0.3, 2, 0.5)] * 3, then=Event(text="Wave 2", total=9)) == ""


def test_a_long_wait_names_the_missing_parties_until_they_answer():
    events = []
    pace = Pace(events.append)
    pace.report(STAGE)
    for seconds in (2, 12, 12.1):
        pace.waiting(list("abcde"), seconds)
    pace.answered({"a": 13})
    assert [event.slow for event in events] == ["", "waited 12 s for 'a', 'b', 'c' and 2 more", ""]
