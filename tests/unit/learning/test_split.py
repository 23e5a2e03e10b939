"""The split keeps a row out of what it judges, and its errors allow for groups and days."""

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
    samples = []
    Split(40).bootstrap(lambda sample: samples.append(sample) or 0, *parts)
    assert all((sample < 30).sum() == 30 and len(set(sample)) < 40 for sample in samples)


def test_the_bootstrap_gives_the_error_of_a_mean():
    values = np.random.default_rng(0).normal(size=300)
    error = Split(300).bootstrap(lambda sample: values[sample].mean(), np.arange(300))
    assert error == pytest.approx(sem(values), rel=0.12)


def test_a_bag_leaves_about_a_third_of_the_rows_to_judge():
    bags = Split(200).bags(50, np.random.default_rng(0))
    assert (bags.sum(axis=1) == 200).all()
    assert (bags == 0).mean() == pytest.approx(np.exp(-1), abs=0.02)


def random_split(seed, grouped, dated):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(60, 400))
    groups = rng.integers(rows // 4, size=rows) * 7 if grouped else None
    times = rng.integers(100, size=rows).astype(float) if dated else None
    return Split(rows, groups, times, 50 if dated else -np.inf), rng


@pytest.mark.parametrize("seed", range(8))
def test_no_half_fold_bag_or_resample_divides_a_group(seed):
    split, rng = random_split(seed, grouped=True, dated=False)
    groups, y = split.groups, np.isin(split.groups, split.groups[:2])
    halves = split.halves(rng.permutation(split.rows))
    assert abs(len(halves[0]) - len(halves[1])) <= np.bincount(groups).max()
    mended = split.mended(halves, y, can_judge=lambda rows: y[rows].any())
    assert all(y[half].any() for half in mended) or groups[0] == groups[1]
    for first, second in [halves, mended, *split.folds(rng.random(split.rows), *mended)]:
        assert set(groups[first]).isdisjoint(groups[second])
        assert len(first) + len(second) == split.rows
    counts = list(split.bags(5, rng))
    split.bootstrap(
        lambda rows: counts.append(np.bincount(rows, minlength=split.rows)) or 0, *halves
    )
    for drawn in counts[:20]:
        assert len(set(zip(groups, drawn, strict=True))) == len(set(groups)) and np.ptp(drawn)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_each_later_row_is_judged_once_by_earlier_rows_of_other_groups(seed, grouped):
    split, _ = random_split(seed, grouped, dated=True)
    folds = list(split.forward_folds())
    judged = np.sort(np.concatenate([fold for _, fold in folds]))
    assert judged.tolist() == np.flatnonzero(split.times >= 50).tolist()
    for rest, fold in folds:
        assert len(rest) and split.times[rest].max() < split.times[fold].min()
        assert not grouped or set(split.groups[rest]).isdisjoint(split.groups[fold])


@pytest.mark.parametrize("kind", ["groups", "times"])
@pytest.mark.parametrize(("shared", "expected"), [(1, np.sqrt(1 / 40 + 1 / 400)), (0, 0.05)])
def test_the_error_grows_only_if_the_rows_of_a_group_or_a_day_err_together(kind, shared, expected):
    rng, units, errors = np.random.default_rng(0), np.repeat(np.arange(40.0), 10), []
    for _ in range(12):
        values = shared * np.repeat(rng.normal(size=40), 10) + rng.normal(size=400)
        split = Split(400, **{kind: units})
        errors.append(split.bootstrap(lambda rows, own=values: own[rows].mean(), np.arange(400)))
    assert np.mean(errors) == pytest.approx(expected, rel=0.2)
