"""Lost, late, forged and malformed replies; and studies that are killed."""

import itertools
import json
import math
import random
import subprocess
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from marketplace import api
from marketplace.errors import MarketError
from marketplace.federation import dispatcher
from marketplace.federation.messages import Payload
from marketplace.runtime.embedded import EmbeddedGrid
from marketplace.study.store import Store
from marketplace.study.training import loop
from tests.helpers import FEDMARKET, QUICK, answer, on, result_in, rounds_done, tamper, wait_for


@pytest.fixture
def ending():
    return "csv"


@pytest.fixture
def study(market, monkeypatch, virtual_time, rough_verdicts):
    monkeypatch.setattr(dispatcher, "_SILENCE", 0.01)

    def run(*overrides, out="out"):
        return answer(api.run(*on(market), *QUICK, "budget=450", *overrides, out=out).model_dump())

    return run


def test_the_order_of_replies_does_not_matter(study, monkeypatch):
    expected, rng = study("strategy=auto", out="plain"), random.Random(0)
    pull = EmbeddedGrid.pull_messages
    monkeypatch.setattr(
        EmbeddedGrid, "pull_messages", lambda grid, ids: pull(grid, [rng.choice(ids)])
    )
    assert study("strategy=auto") == expected


def test_lost_and_forged_replies_are_asked_for_again(study, monkeypatch):
    expected, rng, faults = study("strategy=scaffold", out="plain"), random.Random(0), []

    def unreliable(party, kind, reply):
        junk = [Payload(p.body, {k: 0 * v for k, v in p.arrays.items()}) for p in reply.payloads]
        forged = replace(reply, payloads=junk, nonce="0" * 32)
        faults.append(fault := rng.randrange(8))
        return [None, forged, reply.declined("unavailable", "down"), reply][min(fault, 3)]

    tamper(monkeypatch, unreliable)
    assert study("strategy=scaffold") == expected
    assert {0, 1, 2} <= set(faults)


def test_a_buyer_that_drops_out_stops_the_study_by_name_and_it_resumes(study, monkeypatch):
    expected, sent = study(out="plain"), []

    def dropping(party, kind, reply):
        sent.append((party, kind))
        return None if party == "buyer" and sent.count(("buyer", "evaluate")) > 1 else reply

    with monkeypatch.context() as patch, pytest.raises(MarketError, match="from 'buyer'"):
        tamper(patch, dropping)
        study("runtime.patience=1")
    assert study() == expected


def body(**changes):
    return lambda p: Payload(json.dumps(json.loads(p.body) | changes), p.arrays)


def array(name, change):
    return lambda p: Payload(p.body, p.arrays | {name: change(p.arrays[name])})


@pytest.mark.parametrize(
    ("sender", "kind", "change", "says"),
    [
        ("b", "train", array("weights", lambda w: w * np.nan), "NaN"),
        ("b", "train", array("weights", lambda w: w[:, 1:]), "shape"),
        ("b", "train", array("weights", lambda w: w.astype(int)), "floating-point"),
        ("b", "train", array("weights", lambda w: np.ones(10**6)), "larger than"),
        ("b", "train", body(rows=[10**6]), "numbers of rows"),
        ("b", "train", body(losses=[]), "one loss"),
        ("b", "release", array("points", lambda x: x + np.inf), "infinite"),
        ("b", "release", array("points", lambda x: x[:, 1:]), "shape"),
        ("b", "release", array("mass", lambda m: -m), "without mass"),
        ("b", "describe", body(moments=[]), "describes 0 features"),
        ("b", "hello", body(name="a"), "claims to be the seller 'a'"),
        ("b", "hello", body(role="buyer"), "claims to be the buyer"),
        ("b", "hello", lambda p: Payload("{"), "JSON"),
        ("buyer", "evaluate", body(scores=[]), "0 scores"),
        ("buyer", "finish", body(achieved={"value": 1.5, "error": 0, "rows": 9}), "outside 0 to 1"),
    ],
)
def test_a_bad_reply_is_refused_with_its_senders_name(
    study, monkeypatch, sender, kind, change, says
):
    def spoil(party, asked, reply):
        spoiled = (party, asked) == (sender, kind)
        return replace(reply, payloads=list(map(change, reply.payloads))) if spoiled else reply

    tamper(monkeypatch, spoil)
    with pytest.raises(MarketError, match=f"'{sender}' was refused: .*{says}"):
        study("strategy.half=false")


class Killed(BaseException):
    pass


def test_slow_checkpoints_are_spaced_out_and_a_study_resumes_from_them(study, monkeypatch):
    expected, put, stored = study("training.rounds=9", out="plain"), Store.put, []

    def fragile(store, key, body, *arguments, **options):
        put(store, key, body, *arguments, **options)
        if key.startswith("formal/mlp/rounds"):
            stored.append(body)
            if len(stored) == 1:
                raise Killed

    # A checkpoint then takes as long as a round.
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", 1 / 4)
    monkeypatch.setattr(Store, "put", fragile)
    with pytest.raises(Killed):
        study("training.rounds=9")
    assert study("training.rounds=9") == expected and stored == [1, 1, 4, 7, 9]


@pytest.mark.parametrize("choice", ["strategy=scaffold", "strategy=auto", "selector=paper"])
def test_a_study_killed_at_random_writes_repeats_one_round_at_most(study, monkeypatch, choice):
    sent, rng, put = [], random.Random(choice), Store.put
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", math.inf)  # after every round
    monkeypatch.setattr("marketplace.study.federation._UNSAVED_SECONDS", 0)
    tamper(monkeypatch, lambda party, kind, reply: sent.append((party, kind)) or reply)
    expected, needed = study(choice, "trials=12", out="plain"), sent.count(("a", "train"))
    sent.clear()

    def fragile(store, *arguments, **options):
        put(store, *arguments, **options)
        if next(writes) == fatal:
            raise Killed

    monkeypatch.setattr(Store, "put", fragile)
    for deaths in range(20):  # noqa: B007
        writes, fatal = itertools.count(), rng.randrange(10, 30)
        try:
            found = study(choice, "trials=12")
            break
        except Killed:
            continue
    assert deaths >= 2 and found == expected
    assert needed <= sent.count(("a", "train")) <= needed + deaths


@pytest.mark.processes
def test_a_process_killed_outright_resumes(market):
    settings = [*on(market), *QUICK, "training.rounds=20", "strategy=scaffold", "budget=450"]
    for stage in ("wave/1", "formal"):
        with subprocess.Popen([*FEDMARKET, "run", *settings, "out=out"]) as process:
            wait_for(lambda s=stage: rounds_done("out", s) or process.poll() is not None, stage)
            time.sleep(random.Random(stage).random() / 20)
            process.kill()
        assert process.returncode == -9
    api.run(*settings, out="out")
    assert answer(result_in("out")) == answer(api.run(*settings).model_dump())
