"""The rows of exact trainings at a kit are the same, or differ by more than a few."""

from contextlib import closing
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from marketplace.config.reading import ReadOptions
from marketplace.data.reader import read
from marketplace.errors import RuleError
from marketplace.federation.messages import Job
from marketplace.party.ledger import Ledger
from marketplace.privacy.summaries import without_rarities
from seller_client.guard import Guard
from tests.helpers import patients


@pytest.fixture
def guard_of():
    with closing(Ledger(Path("state"))) as ledger:

        def made(frame):
            frame.to_csv("a.csv", index=False)
            return Guard(read(Path("a.csv"), ReadOptions()), ledger, 50)

        yield made


def job(rows, steps=1):
    return Job(rows=rows, sample_seed=0, steps=steps, order_seed=0)


def test_no_two_sizes_give_rows_that_differ_by_a_few(guard_of):
    guard, sets = guard_of(patients(0, 260)), []
    for rows in (50, 51, 200, 201, 239, 240, 241, 250, 251, 260, 200):
        order, count = guard.drawn(np.arange(260), job(rows))
        sets.append(set(guard.apart(order[:count]).tolist()))
        assert rows <= len(sets[-1]) < rows + 20
    assert all(not 0 < len(a ^ b) < 20 for a, b in combinations(sets, 2)) and sets[2] == sets[-1]


def test_rows_near_an_earlier_trainings_are_thinned_in_a_later_file_too(guard_of):
    frame = patients(0, 201)
    assert len(guard_of(frame[:200]).apart(np.arange(200))) == 200
    guard = guard_of(frame)
    kept = guard.apart(np.arange(201))
    assert 160 < len(kept) <= 181 and kept.tolist() == guard.apart(np.arange(201)).tolist()
    guard.apart(np.arange(55))
    with pytest.raises(RuleError, match="differ from an earlier training's by under 20"):
        guard.apart(np.arange(54))


def test_a_batch_that_is_one_row_longer_is_another_draw(guard_of):
    guard, rows = guard_of(patients(0, 100)), np.arange(100)
    counts = [
        np.bincount(guard.batches(rows, job(100), n, None)[0], minlength=100) for n in (99, 100)
    ]
    assert np.count_nonzero(counts[0] - counts[1]) > 40


def test_a_value_that_few_rows_of_a_group_have_is_blanked():
    x = np.zeros((20, 3))
    x[0, 0], x[:5, 1], x[10, 1], x[:, 2] = 7, 1, 1, np.arange(20)
    kept = without_rarities(x, np.arange(20) // 10, 3)
    assert kept.sum(axis=0).tolist() == [0, 5, x[:, 2].sum()]
