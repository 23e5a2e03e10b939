import time

import httpx
import pytest

from marketplace.runtime import clock
from marketplace.runtime.kits import Kit, provision
from marketplace.runtime.supervisor import Service, Supervisor


@pytest.fixture
def check(tmp_path, monkeypatch):
    """A check of a kit whose platform answers with `check.answer()`."""
    provision(tmp_path, "market.test:1", {"a": ("seller", None), "buyer": ("buyer", None)})
    made = clock.ClockCheck(Kit(tmp_path / "a"), "seller")
    transport = httpx.MockTransport(lambda request: made.answer())
    monkeypatch.setattr(
        clock, "dial", lambda *_: httpx.Client(transport=transport, base_url="https://market.test")
    )
    return made


def behind_by(seconds):
    return lambda: httpx.Response(200, json=time.time() + seconds)


def failing(reason):
    def answer():
        raise httpx.ConnectError(reason)

    return answer


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        (behind_by(-600), "10 min ahead of the platform's, and Flower allows 5 s"),
        (behind_by(7200), "2.0 h behind the platform's, and Flower allows 305 s"),
        (failing("verify failed: certificate is not yet valid"), "outside the dates"),
    ],
)
def test_a_wrong_clock_is_named_once_and_holds_the_node_until_it_is_set(
    check, caplog, answer, says
):
    check.answer = answer
    assert not check() and not check()
    assert caplog.text.count(says) == 1
    check.answer = behind_by(0)
    assert check()


@pytest.mark.parametrize(
    "answer", [behind_by(200), behind_by(-3), lambda: httpx.Response(404), failing("refused")]
)
def test_a_clock_that_flower_accepts_or_that_cannot_be_compared_lets_it_start(check, answer):
    check.answer = answer
    assert check()


def test_a_service_that_is_not_ready_is_not_started():
    with Supervisor([Service("absent", ["no-such-command"], ready=lambda: False)]) as supervisor:
        supervisor.tend()
    with pytest.raises(FileNotFoundError):
        Supervisor([Service("absent", ["no-such-command"])]).tend()
