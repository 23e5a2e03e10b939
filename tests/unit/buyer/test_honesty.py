"""No row of the buyer's judges a model or a choice that it helped to make."""

from pathlib import Path

import numpy as np
import pytest

from buyer_client import scoring
from buyer_client.own_rows import OwnRows
from marketplace.config.compose import configure
from marketplace.config.settings import ReadOptions
from marketplace.data.reader import read
from marketplace.federation.messages import Agreement, Sgd, Terms
from marketplace.learning.blend.model import outputs_of
from marketplace.schema import Schema


def own_rows(x, y, metric):
    np.savez("buyer.npz", x=x, y=y)
    settings, classes = configure(["model=mlp"]), y.dtype.kind == "i"
    task, labels = ("classification", ["0", "1"]) if classes else ("regression", [])
    agreement = Agreement(
        terms=Terms(study="0", seed=0, pilot=10, release=settings.release, labelled=True),
        layout=Schema(kind="array", shape=x.shape[1:], task=task, labels=labels),
        model=settings.model,
        sgd=Sgd(lr=0.1, batch_size=8),
        metric=metric,
        own_rows=True,
    )
    halves = np.split(np.arange(len(y)), 2)
    return OwnRows(read(Path("buyer.npz"), ReadOptions()), *halves, agreement)


def test_a_rows_label_has_no_part_in_the_answer_that_it_judges():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 3))
    y, purchase = x[:, 0] + rng.normal(size=40), {"mlp": x[:, :1]}
    row = 20 + y[20:].argmax()  # It stays in its fold when its label grows.
    before, after = (own_rows(x, y + 5 * n * (np.arange(40) == row), "mse") for n in (0, 1))
    [old], [new] = (rows.judge([purchase], whole=False) for rows in (before, after))
    assert old[row] == new[row]
    assert (old[20:] != new[20:]).mean() > 0.7
    assert (before.rank(purchase) == after.rank(purchase)).all()


def test_a_choice_that_only_the_selecting_rows_like_shows_no_gain():
    rng = np.random.default_rng(0)
    y = rng.normal(size=400)
    rows, own = own_rows(rng.normal(size=(400, 2)), y, "mse"), 0.3 * y[:, None]
    lucky = np.where(np.arange(400)[:, None] < 200, y[:, None], own)
    found = scoring.assess(rows, own, lucky, own)
    assert found.blend.value == pytest.approx(found.own.value)
    assert scoring.assess(rows, own, lucky, lucky).blend.value < 0.7 * found.own.value


def test_the_gains_error_is_about_its_spread_between_samples():
    rng, gains, errors = np.random.default_rng(0), [], []
    for _ in range(40):
        signal = rng.normal(size=(200, 3))
        rows = own_rows(signal, signal.sum(axis=1), "mse")
        own, neutral = signal[:, :1], signal[:, :2].sum(axis=1, keepdims=True)
        found = scoring.assess(rows, own, neutral + 0.3 * signal[:, 2:], neutral)
        gains.append(found.own.value - found.blend.value)
        errors.append(found.gain_error)
    assert np.mean(gains) == pytest.approx(2 - 0.7**2, abs=0.1)
    assert 0.9 < np.mean(errors) / np.std(gains) < 1.7


def test_a_model_that_knows_nothing_ranks_as_chance_does():
    """With few positives, the folds' different shares of them would put it far below."""
    scores = []
    for seed in range(6):
        y = np.random.default_rng(seed).permutation(100) < 5
        rows = own_rows(np.zeros((100, 1)), y.astype(int), "roc_auc")
        [outputs] = rows.judge([{}], whole=True)
        scores.append(rows.metric.measure(rows.predictions(outputs, np.arange(100))))
    assert np.mean(scores) > 0.35


def test_small_groups_of_errors_are_not_told():
    y = (np.arange(100) < 4).astype(int)
    rows = own_rows(np.zeros((100, 1)), y, "accuracy")
    always = rows.predictions(outputs_of(np.tile([0.9, 0.1], (100, 1))), np.arange(100))
    assert [(g.label, g.rows, g.error) for g in scoring.error_groups(always, None, 4)] == [
        ("0", 96, 0),
        ("1", 4, 1),
    ]
    assert scoring.error_groups(always, None, 5) == []  # The one would give the other away.


def test_one_row_moves_the_gain_by_about_one_row():
    """The neutral blend is perfect on the held-out rows, and the chosen one misses one of them."""
    y = np.arange(100) % 2
    rows, right = own_rows(np.zeros((100, 1)), y, "accuracy"), np.eye(2)[y]
    neutral = np.where(np.arange(100)[:, None] < 6, 1 - right, right)
    chosen = np.where(np.arange(100)[:, None] == 99, 1 - right, neutral)
    assert scoring.assess(rows, neutral, chosen, neutral).blend.value == pytest.approx(
        0.92, abs=0.015
    )
    assert scoring.assess(rows, neutral, neutral, neutral).gain_error >= 0.01
