"""The model card's figures, against scikit-learn's and against the truth."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.metrics import recall_score, roc_auc_score

from buyer_client import importance as shuffling
from buyer_client.figures import ANY, SHARE, HeldOut, levels_of
from buyer_client.importance import importance
from buyer_client.shelf import Bought
from marketplace.learning.metrics import Predictions, get_metric
from marketplace.schema import Schema
from marketplace.split import Split
from tests.unit.buyer.rows import own_rows

pytestmark = pytest.mark.usefixtures("rough_verdicts")
BINARY = Schema(kind="array", shape=(1,), task="classification", labels=["no", "yes"])


def coin_tosses(rows, groups=None, weights=None):
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.05, 0.95, rows)
    y, both = 1 * (rng.random(rows) < chances**2), np.column_stack([1 - chances, chances])
    return HeldOut(Predictions(np.log(both), y, BINARY, weights), Split(rows, groups), 10), both


def test_calibration_and_classes_are_scikit_learns():
    judge, chances = coin_tosses(600)
    y, bins = judge.predictions.y, judge.calibration(chances, 1)
    seen, said = calibration_curve(y, chances[:, 1], n_bins=10, strategy="quantile")
    assert [own.predicted for own in bins] == pytest.approx(said)
    assert [own.observed.value for own in bins] == pytest.approx(seen)
    assert sum(own.observed.high < own.predicted for own in bins) > 5  # as it is too sure of yes
    recalls = recall_score(y, chances.argmax(axis=1), average=None)
    assert [judge.classes()[name].value for name in BINARY.labels] == pytest.approx(recalls)


def test_subgroups_are_scikit_learns_and_no_small_one_can_be_worked_out():
    weights = np.random.default_rng(1).uniform(1, 3, 200)
    judge, chances = coin_tosses(200, weights=weights)
    cells = np.repeat(["a", "b", "c", ""], [120, 50, 26, 4])
    found = judge.subgroups(get_metric("roc_auc"), levels_of(cells, {"a": "A"}))
    assert [(own.name, own.rows) for own in found] == [("A", 120), ("b", 50), ("all others", 30)]
    for own, rows in zip(found, np.split(np.arange(200), [120, 170]), strict=True):
        y, said = judge.predictions.y[rows], chances[rows, 1]
        assert own.score.value == pytest.approx(roc_auc_score(y, said, sample_weight=weights[rows]))
    assert (
        judge.subgroups(get_metric("roc_auc"), levels_of(np.repeat([1.0, 2], [195, 5]), {})) == []
    )
    thirds = levels_of(np.append(np.arange(100.0), np.nan), {})
    assert {n: len(own) for n, own in thirds.items()} == {
        "below 33": 33, "33 to 66": 34, "above 66": 33, "(empty)": 1
    }  # fmt: skip


def test_a_perfect_sample_leaves_doubt_and_few_rows_or_people_get_no_figure():
    judge, rows = coin_tosses(40)[0], np.arange(20)
    wilson = binomtest(20, 20).proportion_ci(0.9, "wilson")
    assert judge.mean(np.ones(40), rows, SHARE).low == pytest.approx(wilson.low, abs=1e-3)
    assert judge.mean(np.ones(40), rows[:9], SHARE) is None
    assert coin_tosses(40, np.arange(40) // 10)[0].mean(np.ones(40), rows, SHARE) is None


@pytest.mark.parametrize("bounds", [SHARE, ANY])
def test_intervals_cover_as_promised_where_rows_are_of_few_people(bounds):
    rng, people = np.random.default_rng(0), np.arange(200) // 10
    judge, hits = coin_tosses(200, people)[0], 0
    for _ in range(300):
        values = 1.0 * (rng.random(200) < rng.beta(0.7, 0.3, 20)[people])
        found = judge.mean(values, np.arange(200), bounds)
        hits += found.low < 0.7 < found.high
    assert 0.85 < hits / 300 < 0.96


def test_importances_are_scikit_learns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 3))
    y = x @ [2, 1, 0] + rng.normal(0, 0.5, 800)
    model, rows = LinearRegression().fit(x[:50], y[:50]), own_rows(x, y, "mse")
    rows.agreement = rows.agreement.model_copy(update={"own_rows": False})
    own = {"layout": rows.examples.layout, "task": rows.task}
    learner = SimpleNamespace(**own, predict=lambda _, x: model.predict(x)[:, None])
    [answers] = rows.judge([{"it": model.predict(rows.examples.x)[:, None]}], whole=False)
    found = importance(rows, answers, {"it": Bought(learner, np.zeros(1), np.zeros(1))}, 10)
    held, how = rows.examples[rows.held_out], {"n_repeats": 30, "random_state": 0}
    true = permutation_importance(model, held.x, held.y, scoring="neg_mean_squared_error", **how)
    assert list(found.columns) == ["column 1", "column 2", "column 3"]
    for figure, value in zip(found.columns.values(), true.importances_mean, strict=True):
        assert figure.low < value < figure.high and figure.high - figure.low < 0.5 * value + 0.05


@pytest.mark.parametrize("kind", ["rows", "groups", "dates"])
def test_a_column_of_noise_gets_no_credit_from_rows_that_the_blend_saw(kind):
    rng, people = np.random.default_rng(0), np.arange(240) // (4 if kind == "groups" else 1)
    x, level = rng.normal(size=(240, 3)), rng.normal(size=240)[people]
    x[:, 1] = x[people, 1]  # It tells who a person is, and so that person's own level.
    rows = own_rows(
        x, x[:, 0] + level, "mse", people if kind == "groups" else None, kind == "dates"
    )
    [answers] = rows.judge([{}], whole=False)
    answers = replace(answers, blends=list(answers.blends))
    for fold, blend in answers.blends:
        said = blend.outputs(rows.examples.x[fold], {}, rows.task)
        assert said == pytest.approx(answers.estimates[fold], abs=1e-4)
    (first, real), *others = importance(rows, answers, {}, 10).columns.items()
    assert first == "column 1" and real.value > 0.7
    assert all(own.value < 0.15 for _, own in others)


def test_of_many_columns_only_the_likeliest_are_tried(monkeypatch):
    x = np.random.default_rng(0).normal(size=(200, 40))
    rows = own_rows(x, 3 * x[:, 37], "mse")
    monkeypatch.setattr(shuffling, "_MOST_ROWS", 60)
    found = importance(rows, rows.judge([{}], whole=False)[0], {}, 10)
    assert (len(found.columns), found.untried) == (30, 10)
    assert next((name, own.rows) for name, own in found.columns.items()) == ("column 38", 60)
