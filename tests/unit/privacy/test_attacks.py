"""What counts as a recovered row."""

import numpy as np
import pytest

from marketplace.privacy.attacks import recovered


@pytest.mark.parametrize("width", [1, 2, 12])
def test_true_guesses_count_and_blind_ones_do_not(width):
    rng = np.random.default_rng(width)
    rows, blind = rng.normal(size=(60, width)), rng.normal(size=(2_000, width))
    assert recovered(rows, blind) == 0
    assert 15 < recovered(rows, rows[:50] + 1e-6) <= 50
    assert recovered(rows, np.full((3, width), np.nan)) == 0
