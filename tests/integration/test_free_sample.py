"""What a buyer gets before it pays, and the gain that the sellers foretell in its place."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from buyer_client import Buyer
from marketplace import api
from marketplace.errors import MarketError
from marketplace.experiments.bench.natural import true_scores
from marketplace.experiments.harness import harness
from marketplace.federation.messages import Payload
from marketplace.learning.modelfile import read_card
from marketplace.privacy import mechanisms
from marketplace.study.regime.base import Regime
from seller_client.sampler import RowSampler
from tests.helpers import SHORT, codes, set_policy, tables, tamper
from tests.real_rows import readings

pytestmark = pytest.mark.usefixtures("rough_verdicts")
STUDY = "free_rows=50", "trials=2", "training.rounds=6", "model=linear", "metric=roc_auc"
WEIGHTS = np.random.default_rng(0).normal(size=40) / 3


def wide(seed, rows, sign=1):
    """Forty weak causes, of which a hundred rows can learn little."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, len(WEIGHTS))).round(2)
    label = 1 * (sign * x @ WEIGHTS + rng.logistic(size=rows) > 0)
    return pd.DataFrame(x).add_prefix("x").assign(label=label)


def market(sellers="abc", sign=1, rows=700):
    frames = {name: wide(n, rows, sign) for n, name in enumerate(sellers)}
    return tables("m", buyer=wide(9, 100), **frames)


def received(monkeypatch):
    """Every request that reaches the buyer, with its arrays."""
    handle, got = Buyer.handle, []

    def handled(buyer, request, arrays):
        got.append((request, arrays))
        return handle(buyer, request, arrays)

    monkeypatch.setattr(Buyer, "handle", handled)
    return got


def test_the_sellers_foretell_a_gain_that_new_rows_then_show():
    result = api.run(*market(), *STUDY, "budget=1500", out="out")
    wide(20, 3000).to_csv("new.csv", index=False)
    truth = true_scores(Path("out"), Path("m/buyer.csv"), Path("new.csv"))
    assert result.verdict == "buy" and "foretold" in codes(result)
    assert 0.01 < result.gain.low < truth["delivered"] - truth["own"] < result.gain.high
    assert result.seen == dict.fromkeys("abc", 50)
    assert all(0.05 < seller.foretold < 0.3 for seller in result.sellers.values())
    assert all(max(trial.rows.values()) <= 50 for trial in result.history)


def test_rows_outside_the_sample_change_nothing_that_the_buyer_is_sent(monkeypatch):
    asked, got, take, used = market(), received(monkeypatch), RowSampler.take, {}

    def taken(sampler, agreement, jobs, pilot):
        drawn = take(sampler, agreement, jobs, pilot)
        for job, rows in zip(jobs, drawn.samples, strict=True):
            if job.source == "pilot":
                used.setdefault(sampler._data.path, set()).update(sampler._rows[rows].tolist())
        return drawn

    monkeypatch.setattr(RowSampler, "take", taken)
    words = "free_rows=50", "trials=1", "training.rounds=3", "model.args.trees=2", "budget=900"
    api.quote(*asked, *words, out="first")
    first, got[:] = got[1:], []
    assert [len(rows) for rows in used.values()] == [50] * 3
    for path, rows in used.items():
        frame, other = pd.read_csv(path), wide(77, 700, -1)
        other.iloc[:, :-1] = (other.iloc[:, :-1] * 1.5 + 0.3).round(2)
        other.loc[list(rows)] = frame.loc[list(rows)]
        other.to_csv(path, index=False)
    api.quote(*asked, *words, out="second")
    assert {"evaluate", "assess"} <= {request.kind for request, _ in first}
    for (request, arrays), (again, others) in zip(first, got[1:], strict=True):
        layouts = [getattr(getattr(r, "agreement", r), "layout", None) for r in (request, again)]
        assert layouts[0] == layouts[1]
        assert all(np.array_equal(arrays[n], others[n], equal_nan=True) for n in arrays)


def test_further_quotes_are_of_the_same_rows_and_a_seller_lends_no_more(monkeypatch):
    asked, draw, used = market("a"), RowSampler._draw, set()

    def drawn(sampler, job, *arguments):
        rows = draw(sampler, job, *arguments)
        used.update(rows.tolist())
        return rows

    monkeypatch.setattr(RowSampler, "_draw", drawn)
    for seed in range(3):
        result = api.quote(*asked, *STUDY, "fresh_pilot=true", seed=seed, out=f"q{seed}")
        assert result.verdict != "buy" and "unplayed" in codes(result)
    assert len(used) == 50
    with harness([*asked, *STUDY]) as study, pytest.raises(MarketError, match="free_rows"):
        study.train([replace(study.trials([np.ones(1)], 51)[0], source="pilot")])


@pytest.mark.parametrize("fault", ["swapped", "shuffled"])
def test_sellers_that_agree_only_with_each_other_get_no_buy(fault):
    result = api.quote(*market(sign=-1 if fault == "swapped" else 0), *STUDY, out="out")
    assert result.verdict != "buy" and not any(result.rows.values())
    if fault == "swapped":
        assert "unlike_sellers" in codes(result)
        assert all(seller.foretold > 0.05 for seller in result.sellers.values())


def test_a_seller_that_inflates_its_figure_tips_nothing(monkeypatch):
    def inflated(party, kind, reply):
        if (party, kind) != ("a", "play"):
            return reply
        body = json.loads(reply.payloads[0].body)
        body["scores"] = [[0.5, *[0.95] * (len(own) - 1)] for own in body["scores"]]
        return replace(reply, payloads=[Payload(json.dumps(body))])

    tamper(monkeypatch, inflated)
    result = api.quote(*market(sign=0), *STUDY, out="out")
    assert result.sellers["a"].foretold > 0.2 and result.verdict != "buy"


def test_dated_sellers_play_on_the_later_days():
    frames = {name: readings(n, 500) for n, name in enumerate("abc")}
    asked = tables("m", buyer=readings(9, 60), **frames)
    for name in frames:
        set_policy(Path("m"), name, "min_update: 50\nfree_rows: 50")
    result = api.quote(*asked, "trials=2", "training.rounds=6", "model=linear", out="out")
    assert result.design.judged_on == "later dates" and "foretold" in codes(result)


def test_under_a_guarantee_the_buyer_gets_statistics_that_are_worth_a_sample(monkeypatch):
    monkeypatch.setattr(mechanisms, "_SYSTEM", random.Random(0))
    asked, got = market(rows=2500), received(monkeypatch)

    def differences(*more):
        """Between the classes' sums, as the buyer is sent them."""
        result = api.quote(*asked, *STUDY[1:], "privacy.epsilon=8", *more)
        totals = next(arrays["totals"] for _, arrays in got[::-1] if arrays).sum(axis=0)
        return result, (totals[1] - totals[0])[: len(WEIGHTS)]

    _, whole = differences("runtime.state=whole")
    thin = [differences("free_rows=50", "runtime.state=state", f"pilot={9000 + n}") for n in (0, 1)]
    truth = WEIGHTS[np.argsort([f"x{n}" for n in range(len(WEIGHTS))])]
    averaged = thin[0][1] + thin[1][1]
    assert np.corrcoef(averaged, truth)[0, 1] < np.corrcoef(whole, truth)[0, 1] - 0.05
    errors = [own - whole * 50 / 2500 for _, own in thin]
    assert (
        np.corrcoef(errors)[0, 1] > 0.4
    )  # The added noise is the same, and no average removes it.
    assert thin[0][0].seen == dict.fromkeys("abc", 50)


@pytest.mark.parametrize("sign", [1, 0, -1])
def test_under_a_guarantee_the_platform_plays_from_the_statistics_alone(monkeypatch, sign):
    monkeypatch.setattr(mechanisms, "_SYSTEM", random.Random(0))
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)  # who is drawn
    asked, answered = market(sign=sign, rows=2500), set()
    tamper(monkeypatch, lambda party, kind, reply: answered.add((party, kind)) or reply)
    words = *STUDY[:2], "metric=roc_auc", "privacy.epsilon=8", "runtime.state=state"
    result = api.quote(*asked, *words, "budget=4500", out="out")
    kinds = {kind for party, kind in answered if party == "a"}
    assert kinds == {"browse", "hello", "names", "statistics"}
    assert (result.verdict == "buy") == (sign == 1)
    if sign == 1:
        assert "simulated_plays" in codes(result)
        api.accept("out")
        wide(20, 3000).to_csv("new.csv", index=False)
        truth = true_scores(Path("out"), Path("m/buyer.csv"), Path("new.csv"))
        assert 0 < result.gain.low < truth["delivered"] - truth["own"] < result.gain.high


def test_a_whole_pilot_needs_no_forecast_and_a_sample_must_allow_a_trial():
    asked = market("ab")
    result = api.quote(*asked, *SHORT, "model=linear", "pilot=200", out="whole")
    assert result.seen == {"a": 200, "b": 200} and result.sellers["a"].foretold is None
    set_policy(Path("m"), "a", "free_rows: 5")
    assert "free_rows" in api.quote(*asked, *STUDY, out="few").excluded["a"]


def test_sellers_with_the_same_rows_do_not_judge_each_other(monkeypatch):
    casts = {}
    monkeypatch.setattr(Regime, "play", lambda *arguments: casts.update(arguments[-1]) or {})
    asked = tables("m", buyer=wide(9, 100), a=wide(0, 300), b=wide(0, 300), c=wide(1, 300))
    assert "twins" in codes(api.quote(*asked, *STUDY, "budget=900", out="out"))
    teachers = {name: sum(own.rows for own in trials) > 0 for name, trials in casts.items()}
    assert {name: own.tolist() for name, own in teachers.items()} == {
        "a": [False, False, True],
        "b": [False, False, True],
        "c": [True, True, False],
    }


@pytest.mark.parametrize(("sellers", "code"), [("ab", "unplayed"), ("abc", "foretold")])
def test_under_a_secure_sum_no_seller_trains_alone_for_a_play(monkeypatch, sellers, code):
    sent = set()
    tamper(monkeypatch, lambda _, kind, r: sent.update((kind, *p.arrays) for p in r.payloads) or r)
    result = api.quote(*market(sellers), *STUDY, "privacy.secure_sum=true", out="out")
    assert code in codes(result)
    assert {own for own in sent if own[0] == "train"} == {("train", "masked")}


def test_a_column_that_hardly_varies_at_the_buyer_takes_the_sellers_magnitude():
    frames = {name: wide(n, 300) for n, name in enumerate("ab")}
    narrow = wide(9, 60).assign(x0=lambda rows: rows.x0 / 200)
    api.train(*tables("m", buyer=narrow, **frames), *STUDY, "mixture={a:1,b:1}", out="out")
    layout = read_card(Path("out/model.safetensors")).layout
    scales = dict(zip((own.name for own in layout.columns), layout.scale, strict=True))
    assert scales["x0"] == pytest.approx(1, rel=0.1)
