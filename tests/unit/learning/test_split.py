"""The split keeps a row out of what it judges, and its errors are those of independent rows."""

import numpy as np
import pytest
from scipy.stats import sem

from marketplace.split import Split


@pytest.mark.parametrize("rows", [19, 501, 2_001])
def test_each_row_is_judged_once_within_its_half_by_all_rows_outside_its_fold(rows):
    rng, split = np.random.default_rng(0), Split(rows)
    halves, y = split.halves(rng.permutation(rows)), rng.random(rows) < 0.3
    folds = list(split.folds(y, *halves))
    assert sorted(np.concatenate([fold for _, fold in folds])) == list(range(rows))
    assert all(sorted([*rest, *fold]) == list(range(rows)) for rest, fold in folds)
    for half in halves:
        positives = [y[fold].sum() for _, fold in folds if np.isin(fold, half).all()]
        assert len(positives) == len(folds) / 2 and np.ptp(positives) <= 1


@pytest.mark.parametrize("rare", [[0, 1, 2, 3], [16, 17, 18, 19]])
def test_a_half_that_cannot_judge_gets_half_of_the_class_that_it_lacks(rare):
    split, y = Split(20), np.isin(np.arange(20), rare)
    halves = split.halves(np.arange(20))
    mended = split.mended(halves, y, can_judge=lambda rows: y[rows].any())
    assert [y[half].sum() for half in mended] == [2, 2]
    assert sorted(np.concatenate(mended)) == list(range(20))
    assert np.array_equal(split.mended(halves, y, can_judge=lambda rows: True), halves)


def test_a_resample_draws_each_part_from_itself():
    parts = np.arange(30), np.arange(30, 40)
    first, *samples = Split(40).resampled(lambda sample: sample, *parts)
    assert first.tolist() == list(range(40))
    assert all((sample < 30).sum() == 30 and len(set(sample)) < 40 for sample in samples)


def test_the_bootstrap_gives_the_error_of_a_mean():
    values = np.random.default_rng(0).normal(size=300)
    error = Split(300).standard_error(lambda sample: values[sample].mean())
    assert error == pytest.approx(sem(values), rel=0.12)


def test_a_bag_leaves_about_a_third_of_the_rows_to_judge():
    bags = Split(200).bags(50, np.random.default_rng(0))
    assert (bags.sum(axis=1) == 200).all()
    assert (bags == 0).mean() == pytest.approx(np.exp(-1), abs=0.02)
