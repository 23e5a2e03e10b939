"""A buyer whose rows are dated."""

import numpy as np
import pytest

from marketplace.learning.blend.model import at
from tests.unit.buyer.rows import own_rows


@pytest.mark.parametrize("seed", range(4))
def test_a_model_that_fits_only_the_last_season_does_not_take_over(seed):
    """The sellers' labels lie lower than the buyer's, as the buyer's own do in its low season."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(100, 3))
    y = x[:, 0] - (np.arange(100) >= 75) + rng.normal(0, 0.3, 100)
    rows = own_rows(x, y, "mse", dated=True)
    purchase = at({"mlp": x[:, :1] - 1}, rows.positions)
    blend = rows.finish(purchase, purchase)
    assert 0.3 < sum(own.weight for own in blend.members if own.kind == "purchased") < 0.8


@pytest.mark.parametrize("groups", [None, np.arange(120) % 30])
def test_the_last_rows_label_has_no_part_in_the_answer_that_it_judges(groups):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 3))
    y, answers = x[:, 0] + rng.normal(size=120), []
    for shift in (0, 5):
        rows = own_rows(x, y + shift * (np.arange(120) == 119), "mse", groups, dated=True)
        [found] = rows.judge([at({"mlp": x[:, :1]}, rows.positions)], whole=True)
        answers.append(found.outputs[:, 0])
    [last] = np.flatnonzero(rows.positions == 119)
    assert answers[0][last] == answers[1][last] and (answers[0] != answers[1]).any()
