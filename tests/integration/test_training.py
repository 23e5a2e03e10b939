"""The default training: how near it comes to pooled rows, and what travels for it."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression

from marketplace import api
from marketplace.errors import InputError, MarketError
from marketplace.experiments.harness import harness
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import Payload
from marketplace.runtime.embedded import EmbeddedGrid
from marketplace.study.regime import regime_of
from tests.helpers import blobs, noted, on, tamper, write_market

EVEN = {"mixture": {"a": 1, "b": 1}, "budget": 400, "own_rows": False}
SHORT = "training.rounds=8", "training.epochs=1", "training.batch_size=32"


@pytest.fixture
def apart(tmp_path):
    """Two sellers with no class in common, their rows pooled, and the buyer's rows."""
    rng = np.random.default_rng(0)
    sellers, buyer = {"a": blobs(rng, 200, (0, 1)), "b": blobs(rng, 200, (2, 3))}, blobs(rng, 2000)
    pooled = [np.concatenate(parts) for parts in zip(*sellers.values(), strict=True)]
    return write_market(tmp_path / "apart", sellers, buyer), pooled, buyer


def accuracy(out, folder, y):
    return np.mean(np.array(api.predict(out, folder / "buyer.npz"), dtype=int) == y)


def custom(name, *args):
    return (
        "model=custom",
        f"model._target_=tests.models.{name}",
        *(f"+model.args.{a}" for a in args),
    )


@pytest.fixture
def widths(monkeypatch):
    """How many numbers of one model each request and reply has held."""
    seen, push = set(), EmbeddedGrid.push_messages

    def note(envelope):
        arrays = envelope.payloads[0].arrays if envelope.payloads else {}
        seen.update(arrays[k].shape[1] for k in arrays.keys() & {"weights", "changes"})
        return envelope

    def pushed(grid, messages):
        return push(grid, [m for m in messages if note(Envelope.from_record(m.content))])

    monkeypatch.setattr(EmbeddedGrid, "push_messages", pushed)
    tamper(monkeypatch, lambda party, kind, reply: note(reply))
    return seen


def test_the_default_linear_model_is_scikit_learns_on_the_pooled_rows(apart):
    folder, pooled, (x, y) = apart
    api.train(*on(folder), "model=linear", **EVEN, out="out")
    theirs = LogisticRegression(C=1 / (400 * 0.02)).fit(*pooled).predict(x)  # the same decay
    assert accuracy("out", folder, theirs) > 0.97
    assert accuracy("out", folder, y) > np.mean(theirs == y) - 0.015


def test_a_small_table_is_not_learnt_by_heart(apart):
    folder, _, (_, y) = apart
    api.train(*on(folder), "model=mlp", **EVEN, out="default")
    api.train(*on(folder), "model=mlp", "training.weight_decay=0", **EVEN, out="free")
    assert accuracy("default", folder, y) > accuracy("free", folder, y) + 0.005


def test_fixed_statistics_let_batch_norm_tell_the_sellers_classes_apart(apart):
    folder, pooled, (x, y) = apart
    given = *on(folder), *custom("Normed", "width=16"), *SHORT, "training.rounds=40"
    api.train(*given, **EVEN, out="fixed")
    api.train(*given, "training.fix_statistics=1", **EVEN, out="own")
    theirs = LogisticRegression().fit(*pooled).score(x, y)
    assert accuracy("fixed", folder, y) > theirs - 0.03 > accuracy("own", folder, y)
    assert load_file("fixed/model.safetensors")["2.num_batches_tracked"] == 10 * 7


def test_a_model_is_checked_against_the_true_number_of_classes(apart):
    assert api.train(*on(apart[0]), *custom("Fixed"), *SHORT, **EVEN).achieved.score > 0.6


@pytest.mark.parametrize("buffer", [False, True])
def test_a_frozen_part_stays_at_home_and_changes_nothing(apart, widths, buffer):
    given = *on(apart[0]), *custom("Lifted", f"buffer={buffer}"), *SHORT, "strategy.half=false"
    held = api.train(*given, **EVEN, out="held")
    assert widths == {9 * 4 + 4}
    sent = api.train(*given, "training.send_frozen=true", **EVEN, out="sent")
    assert widths == {40, 40 + 12 * 20_000}
    assert held.achieved == sent.achieved and held.exchanges == sent.exchanges + 1
    [delivered] = apart[0].parent.rglob("held/parties/buyer/studies/*/model.safetensors")
    for name, tensor in load_file("sent/model.safetensors").items():
        assert np.array_equal(load_file(delivered)[name], tensor)


def test_a_frozen_part_that_differs_is_sent_with_a_note(apart, widths):
    given = *on(apart[0]), *custom("Lifted", "seeded=false"), *SHORT, "strategy.half=false"
    result = api.train(*given, **EVEN, out="out")
    assert widths == {40 + 12 * 9} and result.achieved.score > 0.6
    assert [note.parties for note in noted(result, "frozen_differs")] == [["a", "b", "buyer"]]


def test_a_buffer_that_only_seemed_frozen_is_refused_with_the_cure(apart):
    given = *on(apart[0]), *custom("Counting"), *SHORT
    with pytest.raises(InputError, match=r"training\.send_frozen=true"):
        api.train(*given, **EVEN, out="held")
    api.train(*given, "training.send_frozen=true", **EVEN, out="sent")
    state = load_file("sent/model.safetensors")
    assert (state["steps"], state["late"]) == (8 * 7, 8 * 7 - 4)


@pytest.mark.parametrize(
    "spoil",
    [lambda a: a[:, 1:], lambda a: np.full_like(a, 0x7F80), lambda a: a.astype(np.int16)],
    ids=["short", "infinite", "signed"],
)
def test_packed_changes_are_checked_like_weights(apart, monkeypatch, spoil):
    def change(party, kind, reply):
        if (party, kind) != ("b", "train"):
            return reply
        [own] = reply.payloads
        return Envelope([Payload(own.body, {"changes": spoil(own.arrays["changes"])})], reply.nonce)

    tamper(monkeypatch, change)
    with pytest.raises(MarketError, match=r"reply from 'b' was refused: .*'changes'"):
        api.train(*on(apart[0]), *SHORT, **EVEN, out="out")


def test_a_weight_travels_in_16_bits_and_goes_out_with_its_control(apart, monkeypatch):
    sizes, push = {"out": 0, "back": 0}, EmbeddedGrid.push_messages

    def counted(way, envelope):
        sizes[way] += sum(a.nbytes for p in envelope.payloads for a in p.arrays.values())
        return envelope

    def pushed(grid, messages):
        return push(grid, [m for m in messages if counted("out", Envelope.from_record(m.content))])

    monkeypatch.setattr(EmbeddedGrid, "push_messages", pushed)
    tamper(monkeypatch, lambda party, kind, reply: counted("back", reply))
    api.train(*on(apart[0]), "model=mlp", "model.hidden=1024", **EVEN)
    numbers = (13 * 1024 + 1025 * 4) * 2 * 45  # two sellers, in 45 rounds
    assert sizes == pytest.approx({"out": 4 * numbers, "back": 2 * numbers}, rel=0.1)


@pytest.mark.parametrize(
    ("width", "typed", "rounds"),
    [(8, [], [150, 150]), (60_000, [], [40, 46]), (60_000, ["training.rounds=50"], [50, 50])],
)
def test_a_large_networks_rounds_follow_the_purchase(market, monkeypatch, width, typed, rounds):
    found = []

    def counted(federation, algorithms, *_):
        found.extend(own.rounds for own in algorithms.values())

    monkeypatch.setattr("marketplace.study.regime.base.train", counted)
    model = "model=custom", "model._target_=tests.models.Normed", f"+model.args.width={width}"
    with harness([*on(market), *model, *typed]) as bench:
        for rows in 100, 600:
            trials = bench.trials([bench.market.even], rows)
            regime_of(bench.plan.protection).train(bench.plan, bench.federation, "", "", trials)
    assert found == rounds
