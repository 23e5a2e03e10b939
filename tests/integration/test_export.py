"""An exported model answers as `predict` does, and what cannot is refused."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

from marketplace import api
from marketplace.config.reading import Remembered
from marketplace.config.settings import FIXED_FEATURES, ModelSettings
from marketplace.errors import InputError
from marketplace.export import exported
from marketplace.export.check import difference, session
from marketplace.learning.blend.features import Scaling
from marketplace.learning.blend.model import Blend, Member
from marketplace.learning.blend.smoothers import Rows, smoothers
from marketplace.learning.delivered import Delivered, open_delivered
from marketplace.learning.learners import get_learner
from marketplace.learning.learners.dense import Dense
from marketplace.learning.modelfile import Card
from marketplace.schema import Column, Schema
from marketplace.split import Split
from tests.exported import assert_exports, cells, metadata, run
from tests.formats.samples import SECOND
from tests.helpers import ROOT, on, patients, shell, tables, write_market
from tests.unit.learning.own_models import Plain

pytestmark = pytest.mark.usefixtures("rough_verdicts")
SMALL = "training.rounds=3", "mixture={a:1}", "budget=300", "out=out"
TREES = "model.args.trees=8", "model.args.depth=4", "model.args.min_gain=0"


def visits(seed, rows):
    """Columns of every kind, and the `risk` that they all bear on."""
    rng = np.random.default_rng(seed)
    when = pd.Series(rng.integers(1.6e9, 1.7e9, rows).astype("datetime64[s]"))
    age, dose = rng.integers(20, 90, rows), rng.integers(0, 30, rows)
    ward, sex = rng.integers(4 + (seed == 0), size=rows), rng.integers(2, size=rows)
    level, serial = rng.lognormal(0, 2, rows).round(2), rng.integers(0, 40, rows)
    frame = pd.DataFrame(
        {
            "Seen": when.dt.strftime("%d/%m/%Y %H:%M"),
            "Born": (when - pd.to_timedelta(age * 365, "D")).dt.strftime("%Y-%m-%d"),
            "Dose mg": np.where(rng.random(rows) < 0.1, -9, dose / 10),
            "Ward": np.array(["East", "WEST", "Süd", "McKay", "Annex"])[ward],
            "sex": np.array(["F", "M"])[sex],
            "level": level,
            "weight": rng.normal(170, 30, rows).round(1),
            "serial": 4_000_000_000 + serial,
            "grade": rng.choice(["1", "2", "03"], rows),
        }
    )
    risk = age / 30 + dose / 10 + ward % 2 + sex + np.log1p(level) / 2 + serial / 20
    risk += (when.dt.day_of_week > 4) + np.sin(when.dt.month) + rng.normal(0, 0.3, rows)
    for name in "Born", "Ward", "level":
        frame[name] = frame[name].mask(rng.random(rows) < 0.05)
    return frame, (risk - 6.5) / 1.5, rng


RULES = (
    "data.missing=[-9]",
    "+data.recode={sex:{M:1,F:0}}",
    "+data.convert={weight:{times:0.4536}}",
    "+data.rename={level:marker}",
    "data.categorical=[grade]",
    "data.keep=[serial]",
)


def classes(risk, rng):
    return {"label": np.array(["low", "Mid", "high"])[np.digitize(risk, [0.2, 1.0])]}


def quantities(risk, rng):
    return {"label": 1e9 + 50 * risk}


def counts(risk, rng):
    years = rng.integers(1, 30, len(risk)) / 10
    return {"label": rng.poisson(years * np.exp(risk)), "Years": years}


def times(risk, rng):
    ends = rng.exponential(300 * np.exp(-risk)).round() + 1
    return {"label": ends.clip(0, 700), "died": (ends < 700) * 1}


def studied(outcome, *settings, change=lambda frame: frame):
    frames = {}
    for seed, (name, rows) in enumerate({"buyer": 160, "a": 400, "new": 400}.items()):
        frame, risk, rng = visits(seed, rows)
        frames[name] = change(frame).assign(**outcome(risk, rng))
    new = frames.pop("new")
    new.assign(Ward=new.Ward.mask(new.index < 30, "annex").str.swapcase()).to_csv(
        "new.csv", index=False
    )
    api.train(*tables("m", **frames), *SMALL, *RULES, *settings)


@pytest.mark.parametrize(
    ("outcome", "settings"),
    [
        (classes, ["metric=balanced_accuracy", *TREES]),
        (quantities, TREES),
        (counts, ["data.exposure=Years", *TREES]),
        (times, ["data.event=died", *TREES]),
        (classes, ["model=trees", "own_rows=false", "data.dates=[Born]", *TREES]),
    ],
)
def test_a_table_of_every_kind_of_column(cli, outcome, settings):
    studied(outcome, *settings)
    runner, model = assert_exports(cli, "out", "new.csv"), open_delivered(Path("out"))
    kinds = {own.name: own.type for own in runner.get_inputs() if own.shape == ["rows", 1]}
    assert set(kinds) == set(cells("new.csv")) - {"label", "died"} == {*metadata(runner)["columns"]}
    assert {name for name in kinds if kinds[name] == "tensor(float)"} - {"Years"} == {
        "Dose mg",
        "level",
        "weight",
    }
    assert model.layout.squashed and model.layout.dates
    onnx.checker.check_model("model.onnx", full_check=True)
    assert {node.domain for node in onnx.load("model.onnx").graph.node} == {"", "ai.onnx.ml"}
    if outcome is classes:
        assert metadata(runner)["classes"] == api.load_model("out").classes_.tolist()
        assert model.blend is None or model.blend.offsets.any()
    for name, cell, fault in ("serial", "4,5", "'serial' has a cell"), ("weight", "inf", "vast"):
        with pytest.raises(Exception, match=fault):
            run(runner, cells("new.csv").assign(**{name: cell}))
    if outcome is counts:
        with pytest.raises(Exception, match="needs an exposure"):
            run(runner, cells("new.csv").assign(Years=""))


def test_a_study_of_decimal_commas_takes_its_strings_with_points():
    reading = Remembered(recode={"a": {"low": "0.5"}}, decimal="comma")
    model = untrained(layout_of("table", (1,), columns=[Column(name="a")]), name="linear")
    model = replace(model, card=model.card.model_copy(update={"reading": reading}))
    found = run(session(exported(model)), pd.DataFrame({"a": ["LOW", "1.125", ""]}))
    promised = model.outputs(np.array([[0.5], [1.125], [np.nan]], np.float32))
    assert_allclose(found["probabilities"], model.task.estimates_of(promised), atol=1e-6)


def test_a_time_in_parts_with_named_months(cli):
    def in_parts(frame):
        when = pd.to_datetime(frame.pop("Seen"), dayfirst=True).dt
        return frame.assign(year=when.year, month=when.month_name(), day=when.day)

    studied(quantities, "model=linear", change=in_parts)
    assert open_delivered(Path("out")).layout.dates["time"] == ["year", "month", "day"]
    assert_exports(cli, "out", "new.csv")


@pytest.mark.parametrize("task", ["classification", "regression", "counts"])
def test_every_smoother_alone_and_with_a_purchased_model(task):
    """A study's blend keeps only the members that help it."""
    rng = np.random.default_rng(0)
    columns = [Column(name=name) for name in "abc"]
    layout = layout_of("table", columns=columns, baseline=[(1, 2)], limit=3)
    model = untrained(layout.model_copy(update={"task": task}), name="linear")
    x, new = values = rng.normal(0, 2, (2, 300, 3)).round(1)  # Some new ones lie on a fork.
    values[rng.random(values.shape) < 0.1] = np.nan
    scaling, targets = Scaling.of(x.astype("f4"), layout), rng.random((300, model.task.outputs))
    z, rows = scaling(x.astype("f4")), Rows(Split(300), np.ones(300))
    found = smoothers(z, scaling.plain, np.arange(scaling.plain), targets, rows, 0)
    members, readouts = [], {}
    for name, smoother in found.items():
        for purchased in None, "linear":
            members.append(Member(purchased=purchased, smoother=name, power=2, weight=1 / 12))
            fit = smoother.fit(targets * (0.2 if purchased else 1))
            readouts[members[-1].name] = np.vstack([fit.readout, fit.intercept])
    features = {name: smoother.features for name, smoother in found.items()}
    blend = Blend(members, np.zeros(model.task.outputs), scaling, features, readouts)
    model = replace(model, blend=blend)
    rows = pd.DataFrame(new, columns=list("abc"))
    assert len(found) == 6 and difference(model, run(session(exported(model)), rows), rows) < 1e-5


def test_a_private_study_and_the_models_that_were_owned_before(cli):
    parties = {"buyer": patients(0, 60), "a": patients(1, 900), "b": patients(2, 900)}
    truths = {name: rows.assign(label=rows.label == "Ill") for name, rows in parties.items()}
    words = *tables("m", **truths), *TREES, "privacy.epsilon=4", "runtime.state=state"
    api.train(*words, *SMALL)
    api.train(*words, SMALL[0], "mixture={b:1}", "budget=300", "out=later")
    assert len(list(Path("later").glob("*-1.safetensors"))) > 0
    runner = assert_exports(cli, "later", "m/sellers/b.csv")
    assert metadata(runner)["classes"] == [False, True]


def stripes(seed, rows, shape):
    y = np.arange(rows) % 2
    x = np.random.default_rng(seed).integers(0, 200, (rows, *shape), dtype=np.uint8)
    x[y == 0, :, ::3] += 50
    return x, y


@pytest.mark.parametrize(("shape", "model"), [((3, 35, 70), "mlp"), ((1, 8, 8), "trees")])
def test_images(cli, shape, model):
    market = write_market(Path("m"), {"a": stripes(0, 60, shape)}, stripes(1, 40, shape))
    api.train(*on(market), *SMALL, "budget=60", f"model={model}", *TREES * (model == "trees"))
    np.savez("new.npz", x=(x := stripes(2, 100, shape)[0]))
    runner = assert_exports(cli, "out", "new.npz", x)
    assert metadata(runner)["black_and_white"] == [0, 255]


def test_arrays_and_a_module_of_ones_own(cli, market):
    api.train(*on(market), *SMALL, "model=custom", "model._target_=tests.models.Normed")
    assert_exports(cli, "out", market / "buyer.npz", np.load(market / "buyer.npz")["x"])


def untrained(layout, **settings):
    spec = ModelSettings(**settings)
    learner = get_learner(spec)(spec, layout)
    weights = learner.start(0)
    weights[: learner.trainable] += np.random.default_rng(0).normal(0, 0.02, learner.trainable)
    card = Card(model=spec, layout=layout, reading=Remembered())
    return Delivered(card, {spec.name: (learner, weights)}, None)


def layout_of(kind="array", shape=(3,), **more):
    return Schema(kind=kind, shape=shape, task="classification", labels=["0", "1", "2"], **more)


def own_module(name, layout=None, **args):
    return untrained(layout or layout_of(), name="custom", _target_=name, args=args)


DEEP = {"bytes": (0, 255), "integers": (0, 4095), "floats": (0, 4095)}


@pytest.mark.parametrize(
    ("settings", "windows"),
    [
        ({"name": "resnet18"}, None),
        ({"name": "mlp", "hidden": [9, 6], "args": FIXED_FEATURES}, None),
        ({"name": "linear"}, DEEP),
    ],
)
def test_further_models_of_images(settings, windows):
    layout = layout_of("images", (3, 17, 12), centre=[120], scale=[60], windows=windows)
    model = untrained(layout, **settings)
    x = stripes(0, 6, layout.shape)[0].astype(np.float32)
    found = run(session(exported(model)), x * (4095 / 255 if windows else 1))["probabilities"]
    assert_allclose(found, model.task.estimates_of(model.outputs((x - 120) / 60)), atol=2e-5)
    assert np.ptp(found, axis=0).min() > 2e-4


def test_a_module_that_looks_up_codes():
    model = own_module("tests.unit.learning.own_models.Coded", first=1)
    x = np.arange(1, 5, dtype=np.float32)[:, None].repeat(3, axis=1)
    found = run(session(exported(model)), x)["probabilities"]
    assert_allclose(found, model.task.estimates_of(model.outputs(x)), atol=1e-6)


class Branching(Plain):
    def forward(self, x):
        return self.head(x) if x.sum() > 0 else self.head(-x)


class TwoFaced(Plain):
    def forward(self, x):
        return self.head(x) * (2 if torch.compiler.is_compiling() else 1)


class Own(Dense):
    pass


def own_learner():
    model = untrained(layout_of(), name="linear")
    learner, weights = model.models["linear"]
    model.models["linear"] = Own(ModelSettings(name="own"), learner.layout), weights
    return model


@pytest.mark.parametrize(
    ("model", "part"),
    [
        (lambda: own_module(f"{__name__}.Branching"), "Branching, since torch.onnx.export fails"),
        (lambda: own_module(f"{__name__}.TwoFaced"), "TwoFaced, whose answers .* differ"),
        (own_learner, "model=own, which is a learner of your own"),
        (
            lambda: untrained(layout_of("images", encoder="e", head=True), name="linear"),
            "the encoder 'e'.*features=pixels",
        ),
        (
            lambda: untrained(
                layout_of("table", (1,), columns=[Column(name="prediction")]), name="linear"
            ),
            "column 'prediction'",
        ),
    ],
)
def test_a_part_that_cannot_be_exported_is_named(model, part, capfd):
    with pytest.raises(InputError, match=f"cannot export .*{part}"):
        exported(model())
    assert capfd.readouterr() == ("", "")


def test_no_file_of_the_study_is_overwritten(cli):
    study = shutil.copytree(SECOND / "blend", Path("study"))
    before = {path: path.read_bytes() for path in study.glob("*.*")}
    Path("link.onnx").symlink_to("study/blend.safetensors")
    for output in "study/model.safetensors", "link.onnx", "study", "nowhere/model.onnx":
        status, _, errors = cli("export", study, "--output", output)
        assert status == 2 and f"--output {output}" in errors
    assert cli("export", "nowhere", "--output", "model.onnx")[0] == 2
    assert {path: path.read_bytes() for path in study.glob("*.*")} == before


def test_a_model_of_a_table_is_exported_without_torch():
    script = (
        "import sys; from marketplace.cli.main import main; "
        "assert main(sys.argv[1:]) == 0 and 'torch' not in sys.modules"
    )
    study = ROOT / "tests/formats/7/bought"
    shell(sys.executable, "-c", script, "export", study, "--output", "model.onnx")


def test_the_benchmark_compares_equal_answers(cli, monkeypatch):
    monkeypatch.setattr("marketplace.experiments.bench.export._TURNS", 1)
    status, _, errors = cli("bench", "export", "cases=[dated]", "scale=0.05", SMALL[0], *TREES)
    assert status == 0, errors
    [row] = json.loads(Path("results/export.json").read_text())["table"]
    assert float(row["largest difference"]) < 1e-5
