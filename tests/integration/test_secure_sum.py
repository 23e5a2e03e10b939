"""A secure sum gives the plain model, and shows the platform no single update."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.stats import kstest

from marketplace import api
from marketplace.errors import RefusalError
from marketplace.federation.messages import Header, Masking, Payload, Term
from marketplace.party.ledger import Ledger
from marketplace.party.masks import Masks
from marketplace.party.officer import sum_key
from marketplace.party.policy import Policy
from marketplace.privacy.secure_sum import encode, total
from marketplace.runtime.embedded import EmbeddedGrid
from marketplace.runtime.workers import WorkerSpec
from strategies.masked import Masked
from tests.helpers import QUICK, codes, on, set_policy, tamper, write_market

pytestmark = pytest.mark.usefixtures("rough_verdicts")
SECURE = "privacy.secure_sum=true"
MIXTURE = {"a": 3, "b": 2, "c": 1}


def trained(market, out, *settings):
    asked = "own_rows=false", "training.rounds=6", "budget=300", *settings
    api.train(*on(market), *asked, mixture=MIXTURE, out=out)
    return np.concatenate([*load_file(Path(out, "model.safetensors")).values()], axis=None)


@pytest.mark.parametrize("strategy", ["fedavg", "fedprox", "fednova", "scaffold", "scaffold_m"])
def test_every_strategy_reaches_its_plain_weights(market, strategy):
    asked = f"strategy={strategy}", "model=mlp", "model.hidden=8", "training.momentum=0.5"
    plain, masked = trained(market, "plain", *asked), trained(market, "masked", *asked, SECURE)
    # ScaffoldM's numbers travel in 16 bits, and are rounded at other points.
    assert np.linalg.norm(masked - plain) < np.linalg.norm(plain) * (
        0.02 if strategy == "scaffold_m" else 1e-4
    )
    assert not list(Path("masked").rglob("controls-*"))


def test_buffers_are_summed_too(tmp_path):
    rng = np.random.default_rng(0)
    rows = {n: (rng.integers(0, 256, (200, 8, 8), np.uint8), np.arange(200) % 2) for n in "abcd"}
    market = write_market(tmp_path / "m", {n: rows[n] for n in "abc"}, rows["d"])
    asked = "model=custom", "model._target_=tests.models.Normed", "strategy=scaffold"
    plain, masked = trained(market, "plain", *asked), trained(market, "masked", *asked, SECURE)
    np.testing.assert_allclose(masked, plain, atol=1e-3)


def test_a_sellers_words_are_uniform_and_never_masked_alike(market, monkeypatch):
    sent = []

    def note(party, kind, reply):
        if (party, kind) == ("a", "train"):
            assert set(reply.payloads[0].arrays) == {"masked"} and "[0.0]" in reply.payloads[0].body
            sent.append(reply.payloads[0].arrays["masked"][0])
        return reply

    tamper(monkeypatch, note)
    trained(market, "out", "model=mlp", SECURE)
    for words in (np.array(sent), np.diff(sent, axis=0)):
        assert kstest(words.ravel() / 2**32, "uniform").pvalue > 1e-7


def test_a_worker_that_restarts_in_every_round_has_its_control_on_disk(market, monkeypatch):
    asked = "strategy=scaffold", "model=linear", SECURE
    steady, pull = trained(market, "steady", *asked), EmbeddedGrid.pull_messages

    def twice(grid, ids):
        """Another worker answers each request first, and its reply is lost."""
        own, queue = grid.workers[min(grid.workers)], dict(grid._queue)
        spec = {"name": own.name, "role": own.role, "policy": own.policy, "state": own.state}
        with closing(WorkerSpec(data=own.data.path, **spec).open()) as other:
            lost = EmbeddedGrid([other])
            lost._queue = {n: m for n, m in queue.items() if m.metadata.dst_node_id in lost.workers}
            pull(lost, ids)
        return pull(grid, ids)

    monkeypatch.setattr(EmbeddedGrid, "pull_messages", twice)
    np.testing.assert_array_equal(trained(market, "shaky", *asked), steady)


def test_a_study_goes_on_without_a_seller_that_drops_out(market, monkeypatch, virtual_time):
    tamper(monkeypatch, lambda party, kind, r: None if (party, kind) == ("c", "train") else r)
    result = api.run(*on(market), *QUICK, SECURE, "budget=300", "runtime.patience=2", out="out")
    assert list(result.excluded) == ["c"] and result.achieved.score > 0.8
    assert result.privacy.secure_sum and "first_keys" in codes(result)


@pytest.mark.parametrize("pinned", [True, False])
def test_a_swapped_key_is_refused(market, monkeypatch, pinned):
    asked = "model=linear", SECURE, "runtime.state=state"
    if pinned:
        keys = ", ".join(f"{name}: '{sum_key(Path('state', name))}'" for name in "bc")
        set_policy(market, "a", f"peers: {{{keys}}}")
    else:
        trained(market, "first", *asked)

    def swap(party, kind, reply):
        if (party, kind) == ("b", "hello"):
            header = Header.model_validate_json(reply.payloads[0].body)
            forged = header.model_copy(update={"sum_key": sum_key(Path("platform"))})
            reply.payloads[0] = Payload.of(forged)
        return reply

    tamper(monkeypatch, swap)
    with pytest.raises(api.InputError, match=r"'a' refused: .*'peers'.* key for 'b'"):
        trained(market, "second", *asked)


def test_a_wrong_key_shows_before_any_epsilon_is_spent(market):
    set_policy(market, "a", f"peers: {{b: '{sum_key(Path('typo'))}'}}")
    asked = "trials=4", "own_rows=false", "privacy.epsilon=1", "runtime.state=state", "budget=300"
    assert "'peers'" in api.quote(*on(market), *asked, SECURE, out="out").excluded["a"]
    with closing(Ledger(Path("state/a"))) as own, closing(Ledger(Path("state/b"))) as other:
        assert own.spent()[0] == 0 and other.spent()[0] < 0.5


def test_a_platform_that_announced_a_secure_sum_gets_no_plain_update(market, monkeypatch):
    monkeypatch.setattr(Masked, "_masking", lambda *arguments: None)
    with pytest.raises(api.MarketError, match=r"began under privacy\.secure_sum"):
        trained(market, "out", "model=linear", SECURE)


@pytest.mark.parametrize("wide", [False, True])
def test_masks_cancel_and_serve_one_message_only(wide):
    rng, ledgers = np.random.default_rng(0), {name: Ledger(Path(name)) for name in "abcd"}
    sellers = {name: Masks(ledger, Policy()) for name, ledger in ledgers.items()}
    values = {name: rng.normal(size=(2, 50)) for name in sellers}

    def hidden(name, own, nonce="0", sigma=0):
        keys = {n: other.public_key for n, other in sellers.items() if n != name}
        terms = [Term(slot=slot, partners=list(keys)) for slot in (0, 1)]
        fresh = {n: sellers[n].study_key("ab") for n in keys}
        masking = Masking(nonce=nonce * 32, round=1, keys=keys, study_keys=fresh, terms=terms)
        return np.array(sellers[name].hide(list(encode(own, wide)), masking, "ab", sigma))

    words = [hidden(*own) for own in values.items()]
    np.testing.assert_allclose(total(words, wide), sum(values.values()), atol=1e-6)
    assert np.abs(total(words[:3], wide)).mean() > 100
    np.testing.assert_array_equal(hidden("a", values["a"]), words[0])
    with pytest.raises(RefusalError, match="used this mask before"):
        hidden("a", values["b"])
    # A partner that was told of less noise takes no mask off the others' answers.
    misled = [hidden(name, own, "1", sigma=1 + (name == "a")) for name, own in values.items()]
    assert np.abs(total(misled, wide)).mean() > 100
    for ledger in ledgers.values():
        ledger.close()


def test_trees_are_the_same_under_masks(market):
    asked = "model=trees", "model.args.trees=6", "model.args.depth=3"
    plain, masked = trained(market, "plain", *asked), trained(market, "masked", *asked, SECURE)
    np.testing.assert_array_equal(masked, plain)


def test_what_needs_single_updates_is_refused(cli):
    status, _, errors = cli("run", SECURE, "strategy=custom", "strategy._target_=my.Median")
    assert status == 2 and "privacy.secure_sum" in errors
