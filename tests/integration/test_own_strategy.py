"""A user's own subclass of MarketStrategy, in a file of theirs."""

import sys
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from marketplace import api
from marketplace.errors import MarketError
from tests.helpers import BARE, QUICK, answer, on, result_in, tamper

MINE = """
from strategies import MarketStrategy


class Momentum(MarketStrategy):
    def __init__(self, *args, beta):
        super().__init__(*args)
        self.beta = beta

    def combine(self, update):
        step = update.shares @ update.local - update.start
        key = f"velocity/{update.model}"
        self.state[key] = self.beta * self.state.get(key, 0) + step
        return update.start + self.state[key]


class Misshapen(MarketStrategy):
    def combine(self, update):
        return update.local


class Empty(MarketStrategy):
    pass
"""


@pytest.fixture(autouse=True)
def mine(isolated, monkeypatch):
    Path("mine.py").write_text(MINE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")
    yield
    sys.modules.pop("mine", None)


def own(beta):
    return "strategy=custom", "strategy._target_=mine.Momentum", f"+strategy.args.beta={beta}"


def test_it_runs_a_study_and_its_rule_is_the_one_that_is_used(market, cli):
    for beta in (0, 0.5):
        status, printed, errors = cli(
            "run", *on(market), *BARE, "budget=450", *own(beta), f"out={beta}"
        )
        assert status == 0 and "Your own strategy" in printed, errors
    api.run(*on(market), *BARE, "budget=450", "strategy=fedavg", out="fedavg")
    plain, same, other = (load_file(f"{o}/model.safetensors") for o in ("fedavg", 0, 0.5))
    assert same["1.weight"] == pytest.approx(plain["1.weight"], abs=1e-5)
    assert other["1.weight"] != pytest.approx(plain["1.weight"], abs=1e-2)
    assert list(result_in("0")["aggregators"]) == [result_in("0")["strategy"]] == ["custom"]


def test_its_state_survives_a_stop(market, monkeypatch):
    monkeypatch.syspath_prepend(".")
    expected, seen = api.run(*on(market), *QUICK, *own(0.5), out="whole"), []

    def failing(party, kind, reply):
        seen.append((party, kind))
        return reply.declined("failed", "") if seen.count(("a", "train")) == 3 else reply

    with monkeypatch.context() as patch, pytest.raises(MarketError):
        tamper(patch, failing)
        api.run(*on(market), *QUICK, *own(0.5))
    assert answer(api.run(*on(market), *QUICK, *own(0.5)).model_dump()) == answer(
        expected.model_dump()
    )


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        (["strategy=custom"], "strategy._target_=module.Class"),
        (["strategy._target_=mine.Momentum"], "another choice of strategy="),
        (["strategy=custom", "strategy._target_=mine.Nothing"], "cannot be imported"),
        (["strategy=custom", "strategy._target_=os.system"], "not a subclass of MarketStrategy"),
        (["strategy=custom", "strategy._target_=mine.Empty"], "must define combine"),
        (["strategy=custom", "strategy._target_=mine.Momentum"], "+strategy.args"),
        ([*own(0), "+strategy.args.gamma=1"], "+strategy.args"),
        (["strategy=custom", "strategy._target_=mine.Misshapen"], "Misshapen.combine must return"),
    ],
)
def test_a_mistake_in_it_is_named(market, cli, settings, says):
    status, _, errors = cli("run", *on(market), *BARE, *settings)
    assert status == 2 and says in errors
