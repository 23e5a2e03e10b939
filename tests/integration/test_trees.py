"""Studies with model=trees."""

import itertools
import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from safetensors import safe_open

from marketplace import api
from marketplace.errors import InputError, MarketError
from marketplace.experiments.harness import harness
from marketplace.federation import dispatcher
from marketplace.federation.messages import Payload, Sample
from marketplace.learning.learners import agreed_learner, start_seed
from marketplace.learning.seal import sealed
from marketplace.runtime.kits import Kit
from marketplace.study.training import loop
from seller_client.tallies import Tallies
from tests.helpers import (
    ROOT,
    answer,
    noted,
    on,
    patients,
    rounds_done,
    tables,
    tamper,
    write_market,
)
from tests.market_site import add_rules

TREES = "model=trees", "model.args.trees=8", "model.args.depth=3", "own_rows=false"
EVEN = "mixture={a:1,b:1}", "budget=400"


@pytest.fixture
def clinics():
    return tables("clinics", a=patients(1), b=patients(2, shift=5), buyer=patients(3))


@pytest.fixture
def study(market, monkeypatch, virtual_time):
    monkeypatch.setattr(dispatcher, "_SILENCE", 0.01)

    def run(*overrides, out="out"):
        asked = *on(market), *TREES, "trials=4", "budget=450", *overrides
        result = api.run(*asked, out=out).model_dump()
        model = safetensors.numpy.load_file(Path(out, "model.safetensors"))
        return answer(result), {name: array.tobytes() for name, array in model.items()}

    return run


def test_trials_of_trees_avoid_the_seller_with_wrong_labels(market, cli):
    result = api.run(*on(market), "model=trees", "trials=12", budget=400, own_rows=False, out="out")
    assert result.strategy == "trees" and result.mixture["c"] < 0.15
    assert result.achieved.score > 0.75
    assert result.predicted.score == pytest.approx(result.achieved.score, abs=0.1)
    waves = max(trial.wave for trial in result.history)
    assert result.exchanges == 7 + waves * (3 + 60 + 1) + (3 + 60)
    kinds = [
        entry["kind"] for entry in json.loads(cli("log", "out/parties/a", "--json")[1])["sent"]
    ]
    assert kinds.count("sums") == (waves + 1) * (3 + 60) and "train" not in kinds
    assert "strategy=auto" not in Path("out/report.html").read_text()


def test_a_missing_cell_is_a_value_of_its_own_through_to_predict():
    def frame(seed):
        dose = np.random.default_rng(seed).integers(-1, 2, 300).astype(float)
        dose[::3] = np.nan  # Filled with the mean, it would look like a dose of 0.
        return pd.DataFrame({"dose": dose, "label": np.where(np.isnan(dose), 10.5, dose)})

    place = tables("m", a=frame(1), b=frame(2), buyer=frame(3))
    assert api.train(*place, "model=trees", *EVEN, out="out").achieved.score < 0.01
    np.testing.assert_allclose(api.predict("out", "m/buyer.csv"), frame(3).label, atol=0.1)


def test_the_file_is_as_the_manual_describes_it(clinics):
    api.train(*clinics, *TREES, *EVEN, out="out")
    model = safetensors.numpy.load_file("out/model.safetensors")
    manual = (ROOT / "docs/models.md").read_text()
    assert set(model) == set(re.findall(r"^\| `(\w+)` \| \(", manual, re.MULTILINE))
    with safe_open("out/model.safetensors", "np") as file:
        layout = json.loads(file.metadata()["fedmarket"])["layout"]
    rows, guesses = patients(3), []
    numbers = (rows[["age", "dose"]] - layout["centre"][:2]) / layout["scale"][:2]
    for values in np.column_stack([numbers, rows.ward == "west"]).astype(np.float32):
        bins = np.where(np.isnan(values), 255, (model["edges"] < values[:, None]).sum(axis=1))
        margin = model["base"][0]
        for tree in range(8):
            node = 0
            while node < 7:
                bits = np.unpackbits(model["right"][tree, node])
                node = 2 * node + 1 + int(bits[bins[model["column"][tree, node]]])
            margin += model["leaves"][tree, node - 7, 0]
        guesses.append(layout["labels"][int(margin > 0)])
    assert guesses == api.predict("out", "clinics/buyer.csv")
    assert (rows.label == guesses).mean() > 0.9


@pytest.mark.parametrize(
    ("arrays", "metadata", "message"),
    [({"base": np.zeros(2, "f4")}, {}, "damaged"), ({}, {"trees": "2"}, "format")],
)
def test_a_damaged_or_later_file_is_refused(clinics, arrays, metadata, message):
    api.train(*clinics, *TREES, *EVEN, out="out")
    with safe_open(path := "out/model.safetensors", "np") as file:
        metadata = file.metadata() | metadata
    content = safetensors.numpy.save(safetensors.numpy.load_file(path) | arrays, metadata)
    Path(path).write_bytes(sealed({"model.safetensors": content})["model.safetensors"])
    Path("out/card.json").unlink()
    with pytest.raises(InputError, match=message):
        api.predict("out", "clinics/buyer.csv")


def test_the_federated_model_is_the_one_that_the_pooled_rows_give(clinics):
    with harness([*clinics, *TREES]) as bench:
        [weights] = bench.weights(bench.trials([np.array([0.5, 0.5])], 400))
        stock = [Sample(rows=200, sample_seed=0)]
        taken = [seller.sampler.take(bench.agreement, stock, 200) for seller in bench.workers[:2]]
    x, y = (np.concatenate([own[part] for own in taken]) for part in (0, 1))
    pooled = agreed_learner(bench.agreement).fit(x, y, start_seed(bench.agreement))
    np.testing.assert_array_equal(weights, pooled)


def test_a_sellers_rows_count_by_its_share_of_the_mixture():
    x = np.zeros((100, 1), dtype=np.float32)
    sellers = {"a": (x, np.full(100, 0.5)), "b": (x, np.full(100, 10.5))}
    folder = write_market(Path("m"), sellers, (x, np.linspace(0, 10, 100)))
    with harness([*on(folder), *TREES]) as bench:
        [even] = bench.trials([np.array([0.5, 0.5])], 200)
        tilted = replace(even, mixture=np.array([0.8, 0.2]))
        [weights] = bench.weights([tilted])
    layout, outputs = bench.agreement.layout, agreed_learner(bench.agreement).predict(weights, x)
    assert outputs[0, 0] * layout.target_scale + layout.target_centre == pytest.approx(
        2.5, abs=0.01
    )


def test_a_wave_in_parts_gives_the_same_model(study):
    (whole, model), (parts, same) = study(out="whole"), study("runtime.message_mb=0.001")
    assert parts.pop("exchanges") > whole.pop("exchanges")
    assert (parts, same) == (whole, model)


def test_lost_replies_and_workers_that_forget_change_nothing(study, monkeypatch):
    expected, rng, reply_to = study(out="plain"), np.random.default_rng(0), Tallies.answer
    lost = []

    def forgetful(tallies, *arguments):
        if rng.random() < 0.2:
            tallies.__init__(tallies._sampler, tallies._policy, tallies._masks)
        lost.append(json.loads((reply := reply_to(tallies, *arguments)).body)["lost"])
        return reply

    monkeypatch.setattr(Tallies, "answer", forgetful)
    tamper(monkeypatch, lambda party, kind, reply: None if rng.random() < 0.1 else reply)
    assert study() == expected and any(lost)


@pytest.mark.parametrize("every", [2, 5])
def test_a_study_that_keeps_being_killed_reaches_the_same_answer(study, monkeypatch, every):
    expected, replies, stops = study(out="plain"), itertools.count(1), []
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", 1 / (every + 1))

    def killing(party, kind, reply):
        if (party, kind) == ("a", "sums") and next(replies) % (every + 4) == 0:
            raise KeyboardInterrupt
        return reply

    tamper(monkeypatch, killing)
    for _ in range(30):
        try:
            found = study()
            break
        except KeyboardInterrupt:
            stops.append(rounds_done("out", "formal"))
    assert found == expected and stops[0] == 0 and 0 < stops[-1] < 11


@pytest.mark.parametrize("round_number", [0, 5])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda sums: sums[1:], "has shape"),
        (lambda sums: sums * np.nan, "NaN"),
        (lambda sums: sums.astype(np.int32), "no floating-point array"),
        (lambda sums: -sums, "counts are not those of the rows"),
        (lambda sums: 2 * sums, "counts are not those of the rows"),
        (lambda sums: np.append(sums[:-1], 1e300), "too large"),
    ],
)
def test_a_bad_histogram_is_refused_by_name(clinics, monkeypatch, round_number, spoil, message):
    replies = itertools.count()

    def spoiling(party, kind, reply):
        if (party, kind) != ("b", "sums") or next(replies) != round_number:
            return reply
        [payload] = reply.payloads
        arrays = {"sums": spoil(payload.arrays["sums"])}
        return replace(reply, payloads=[Payload(payload.body, arrays)])

    tamper(monkeypatch, spoiling)
    with pytest.raises(MarketError, match=f"from 'b' was refused: .*{message}"):
        api.train(*clinics, *TREES, *EVEN)


def test_a_new_kit_allows_trees_and_its_min_bin_holds(clinics, cli, monkeypatch):
    cli("provision", "--address", "127.0.0.1:9092", "--seller", "a", "--buyer", "buyer")
    Path("clinics/policies").mkdir()
    Path("clinics/policies/a.yaml").symlink_to(Kit(Path("kits/a")).config.resolve() / "policy.yaml")
    add_rules("kits/a", "trusted: [buyer]\nprice: 0")
    counts, exact = {"a": [], "b": []}, ("privacy.exact=true", "privacy.secure_sum=false")

    def watching(party, kind, reply):
        if kind == "sums":
            sums = reply.payloads[0].arrays["sums"]
            counts[party].append(sums[:-1] if len(counts[party]) < 3 else sums[2:-2:3])
        return reply

    tamper(monkeypatch, watching)
    assert api.train(*clinics, *TREES, *EVEN, *exact).achieved.score > 0.9
    assert {name: min(set(np.hstack(own)) - {0}) for name, own in counts.items()} == {
        "a": 5,
        "b": 1,
    }


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("model.args.trees=0", "setting 'model.args.trees'"),
        ("model.args.depth=40", "setting 'model.args.depth'"),
        ("model.args.lr=1", "setting 'model.args.lr'"),
        ("+model.args.leaves=3", "unknown setting 'model.args.leaves'"),
        ("model.args.depth=10 model.args.trees=5000", "lower model.args.trees"),
    ],
)
def test_absurd_settings_are_named(clinics, cli, mistake, message):
    status, _, errors = cli("run", *clinics, "model=trees", *mistake.split())
    assert status == 2 and message in errors


def test_small_images_work_and_large_ones_are_refused():
    rng = np.random.default_rng(0)

    def pictures(side):
        y = rng.integers(2, size=200)
        return (rng.integers(100, size=(200, side, side)) + 99 * y[:, None, None]).astype("u1"), y

    small, large = (
        on(write_market(Path(f"m{n}"), {"a": pictures(n), "b": pictures(n)}, pictures(n)))
        for n in (4, 65)
    )
    assert api.train(*small, *TREES, *EVEN).achieved.score > 0.95
    with pytest.raises(InputError, match="choose model=cnn"):
        api.train(*large, *TREES, *EVEN)


def test_the_notes_say_what_does_not_apply_to_trees(market):
    private = "release=dp", "data.labels=[0,1,2,3]", "data.bounds={features:[-5,5]}"
    result = api.train(*on(market), *TREES, *EVEN, *private, "training.lr=1")
    idle, _ = noted(result, "trees_skip_settings", "exact_histograms")
    assert idle.values == {"settings": ["training.lr"]}
