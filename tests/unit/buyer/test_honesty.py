"""No row of the buyer's judges a model or a choice that it helped to make."""

import numpy as np
import pytest

from buyer_client.errors import error_groups
from buyer_client.own_rows import Answers
from buyer_client.scoring import _blend_score
from tests.unit.buyer.rows import assess, own_rows


def test_a_rows_label_has_no_part_in_the_answer_that_it_judges():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 3))
    y, purchase = x[:, 0] + rng.normal(size=40), {"mlp": x[:, :1]}
    row = 20 + y[20:].argmax()  # It stays in its fold when its label grows.
    before, after = (own_rows(x, y + 5 * n * (np.arange(40) == row), "mse") for n in (0, 1))
    [old], [new] = (rows.judge([purchase], whole=False) for rows in (before, after))
    assert old.outputs[row] == new.outputs[row]
    assert (old.outputs[20:] != new.outputs[20:]).mean() > 0.7
    assert (before.rank(purchase) == after.rank(purchase)).all()


def test_a_choice_that_only_the_selecting_rows_like_shows_no_gain():
    rng = np.random.default_rng(0)
    y = rng.normal(size=400)
    rows, own = own_rows(rng.normal(size=(400, 2)), y, "mse"), 0.3 * y[:, None]
    lucky = np.where(np.arange(400)[:, None] < 200, y[:, None], own)
    found = assess(rows, own, lucky, own)
    assert found.blend.value == pytest.approx(found.own.value)
    assert assess(rows, own, lucky).blend.value < 0.7 * found.own.value


def test_a_model_that_knows_nothing_ranks_as_chance_does():
    """With few positives, the folds' different shares of them would put it far below."""
    scores = []
    for seed in range(6):
        y = np.random.default_rng(seed).permutation(100) < 5
        rows = own_rows(np.zeros((100, 1)), y.astype(int), "roc_auc")
        [answers] = rows.judge([{}], whole=True)
        scores.append(rows.metric.measure(rows.predictions(answers.outputs, np.arange(100))))
    assert np.mean(scores) > 0.35


def test_small_groups_of_errors_are_not_told():
    y = (np.arange(100) < 4).astype(int)
    rows = own_rows(np.zeros((100, 1)), y, "accuracy")
    always = rows.predictions(np.log(np.tile([0.9, 0.1], (100, 1))), np.arange(100))
    assert [(g.label, g.rows, g.error) for g in error_groups(always, None, 4)] == [
        ("0", 96, 0),
        ("1", 4, 1),
    ]
    assert error_groups(always, None, 5) == []  # The one would give the other away.


def test_one_row_moves_the_gain_by_about_one_row():
    """The neutral blend is perfect on the held-out rows, and the chosen one misses one of them."""
    y = np.arange(100) % 2
    rows, right = own_rows(np.zeros((100, 1)), y, "accuracy"), np.eye(2)[y]
    neutral = np.where(np.arange(100)[:, None] < 6, 1 - right, right)
    chosen = np.where(np.arange(100)[:, None] == 99, 1 - right, neutral)
    answers = (Answers.of(rows.task, own) for own in (neutral, chosen, neutral))
    assert _blend_score(rows, *answers)[0] == pytest.approx(0.92, abs=0.015)
    found = assess(rows, neutral, chosen, neutral)
    assert found.own.value == 0.94 and found.blend.value == pytest.approx(0.94, abs=0.02)
    assert min(assess(rows, neutral, neutral).gain_reach) >= 0.01
