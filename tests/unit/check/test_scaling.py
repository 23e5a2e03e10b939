"""No cell and no seller spoils the scaling, and a clean market keeps its means and deviations."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import skew
from sklearn.linear_model import LinearRegression

from marketplace.config.reading import ReadOptions
from marketplace.config.settings import ModelSettings
from marketplace.learning.learners import get_learner
from marketplace.learning.modelfile import load_model, model_bytes
from tests.unit.check.markets import Market, clinics, readings, table


def yields(seed, rows=600):
    frame = readings(seed, rows)
    return frame.assign(label=frame.age + frame.heat + np.random.default_rng(seed).random(rows))


def assert_like_the_clean_age(market, slack=0.15):
    centre, scale = market.scaling("age")
    assert (centre, scale) == (pytest.approx(50, abs=10 * slack), pytest.approx(10, rel=slack))


def test_an_ordinary_column_is_scaled_by_the_documented_line_however_far_out():
    market, new = Market(clinics()), readings(9, 5).assign(age=[50, 0, 9999, -1e6, 70])
    expected = (new[["age", "heat", "tilt"]] - market.layout.centre) / market.layout.scale
    assert market.inputs(new) == pytest.approx(expected.to_numpy(), rel=1e-6)
    assert_like_the_clean_age(market, 0.05)


@pytest.mark.parametrize("seed", range(12))
def test_no_few_cells_spoil_the_scale_or_reach_a_training(seed):
    rng, frames = np.random.default_rng(seed), clinics()
    party = list(frames)[seed % 4]
    cells = rng.choice(len(frames[party]), rng.integers(1, 6), replace=False)
    frames[party].loc[cells, "age"] = rng.choice([-1, 1]) * 10 ** rng.uniform(2.5, 25, len(cells))
    market = Market(frames)
    assert_like_the_clean_age(market)
    assert not market.layout.squashed and np.abs(market.training(party)[0]).max() <= 10


@pytest.mark.parametrize(
    "change",
    [
        lambda age: age * 1000,
        lambda age: age * 12,
        lambda age: age / 1000,
        lambda age: age + 273,
        lambda age: age.mask(age.index % 3 == 0, -999),
        lambda age: age.mask(age.index % 2 == 0, age * 365),
        lambda age: age * 0,
        lambda age: age * np.nan,
    ],
)
@pytest.mark.parametrize("sellers", ["c", "abc"])
def test_the_largest_seller_cannot_spoil_the_scale(change, sellers):
    frames = {name: own for name, own in clinics().items() if name in ("buyer", *sellers)}
    frames["c"]["age"] = change(frames["c"].age)
    market = Market(frames)
    assert_like_the_clean_age(market, 0.3)
    assert np.square(market.training("c")[0]).mean(axis=0).max() <= 16  # or descent diverges


@pytest.mark.parametrize("shifts", [(-25, 30, 90), (0, 0, 50), (50, 0, 0)])
def test_sellers_that_honestly_differ_keep_their_values(shifts):
    frames = clinics()
    for name, shift in zip("abc", shifts, strict=True):
        frames[name]["heat"] += shift
    market = Market(frames)
    for name in "abc":
        assert market.training(name)[0] == pytest.approx(market.inputs(frames[name]))


@pytest.mark.parametrize("share", [0.001, 0.01, 0.3])
def test_a_rare_flag_is_neither_blown_up_nor_lost(share):
    frames = clinics()
    for seed, frame in enumerate(frames.values()):
        frame["tilt"] = np.random.default_rng(seed).random(len(frame)) < share
    market = Market(frames)
    off, on = np.unique(market.training("c")[0][:, 2])
    assert 0.9 < on - off < 6 and not market.layout.squashed
    assert on == market.inputs(readings(0, 1).assign(tilt=1.0))[0, 2]


@pytest.mark.parametrize(
    "stretch",
    [lambda z: np.exp(3 * z), lambda z: 100 + np.exp(3 * z), lambda z: np.sinh(3 * z) - 40],
)
def test_a_heavy_tail_is_undone(stretch):
    frames = {n: own.assign(tilt=stretch(10 * own.tilt)) for n, own in clinics().items()}
    frames["a"]["tilt"] *= 1000
    market, new = Market(frames), readings(9)
    found = market.inputs(new.assign(tilt=stretch(10 * new.tilt)))[:, 2]
    assert list(market.layout.squashed) == [2] and np.corrcoef(found, new.tilt)[0, 1] > 0.97
    assert abs(skew(found)) < 0.7 and 0.4 < found.std() < 1.5


def test_a_wild_cell_at_the_buyer_is_held_by_the_model_too():
    frames = clinics()
    frames["buyer"].loc[table(frames["buyer"]).order("buyer")[0], "heat"] = 1e7
    market = Market(frames)
    assert list(market.layout.clipped) == [1] and market.inputs(frames["buyer"]).max() == 10


@pytest.mark.parametrize(("every", "wild"), [(600, 1e9), (10, -999)])
def test_wild_labels_steer_no_training_and_stay_true_for_scores(every, wild):
    frames = clinics(yields)
    frames["a"].loc[::every, "label"] = wild
    market, new = Market(frames), yields(9)
    layout, model = market.layout, LinearRegression().fit(*market.training("a"))
    assert layout.target_scale == pytest.approx(new.label.std(), rel=0.15)
    assert model.score(market.inputs(new), table(new).labels.under(layout)) > 0.97
    true = market.tables["a"].labels.under(layout)[0] * layout.target_scale + layout.target_centre
    assert true == pytest.approx(wild, rel=1e-5)


@pytest.mark.parametrize("heavy", [False, True])
def test_a_models_file_scales_rows_as_the_study_did(tmp_path, heavy):
    frames = clinics()
    for frame in frames.values() if heavy else []:
        frame["tilt"] = np.exp(30 * frame.tilt)
    market, spec = Market(frames), ModelSettings(name="linear")
    learner, path = get_learner(spec)(spec, market.layout), tmp_path / "model.safetensors"
    path.write_bytes(model_bytes(learner, np.zeros(learner.size, np.float32), ReadOptions()))
    card, rows = load_model(path)[2], pd.concat(frames.values())
    assert bool(card.layout.squashed) == heavy
    assert (table(rows).inputs(np.arange(len(rows)), card.layout) == market.inputs(rows)).all()
