"""Trees in one process, against scikit-learn and against plain loops."""

import itertools

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

from marketplace.config.compose import configure
from marketplace.errors import RefusalError
from marketplace.learning.learners.trees import Trees, histograms
from marketplace.learning.learners.trees.columns import BINS, binned
from marketplace.learning.learners.trees.histograms import merge_small
from marketplace.schema import Column, Schema

SPEC = configure(["model=trees"]).model


def trees(categories, classes=0, **args):
    """`categories` gives each column's number of them, or 0 for numbers."""
    columns = [
        Column(name=f"c{n}", categories=list(map(str, range(count))) or None)
        for n, count in enumerate(categories)
    ]
    layout = Schema(
        kind="table",
        shape=(int(np.maximum(categories, 1).sum()),),
        task="classification" if classes else "regression",
        columns=columns,
        labels=list(map(str, range(classes))),
    )
    return Trees(SPEC.model_copy(update={"args": SPEC.args | args}), layout)


def messy(rng, rows, classes):
    """Skewed, tied, constant, empty and partly missing numbers, and a column of 4 categories."""
    kind, wide = rng.integers(5, size=rows), rng.lognormal(size=rows)
    gappy = np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows))
    fixed = np.ones(rows), np.full(rows, np.nan)
    x = np.column_stack([wide, rng.integers(3, size=rows), gappy, *fixed, np.eye(5)[kind, :4]])
    y = np.log(wide) + np.nan_to_num(gappy, nan=2) + kind % 2 + rng.normal(size=rows) / 3
    y = np.digitize(y, np.arange(1, classes)) if classes else (y / 2).astype(np.float32)
    return x.astype(np.float32), y, [0, 0, 0, 0, 0, 4]


def federated(learner, parts, min_bin=1):
    """The finished fit, and every question with the sellers' answers."""
    fit, tallies, seen = learner.new_fit(0), [learner.new_tally(*part) for part in parts], []
    for _ in range(learner.rounds):
        question = fit.ask()
        for tally in tallies:
            tally.follow(question.arrays)
        answers = [tally.sums(min_bin) for tally in tallies]
        for answer, (_, y) in zip(answers, parts, strict=True):
            assert answer.shape == question.shape and fit.fault(answer, len(y)) is None
        fit.tell(np.sum(answers, axis=0, dtype=np.float64))
        seen.append((question.arrays, answers))
    return fit, seen


@pytest.mark.parametrize(("seed", "classes"), list(itertools.product(range(3), [0, 2, 4])))
def test_the_split_of_rows_among_sellers_does_not_change_the_model(seed, classes):
    rng = np.random.default_rng(seed)
    x, y, columns = messy(rng, 500, classes)
    learner = trees(columns, classes, trees=15)
    shares = np.split(np.argsort(y), np.sort(rng.choice(np.arange(1, 500), 3, replace=False)))
    fit, _ = federated(learner, [(x[rows], y[rows]) for rows in shares])
    np.testing.assert_array_equal(fit.result()[0], learner.fit(x, y))


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_they_score_as_well_as_scikit_learn(classes):
    if classes:
        x, y = make_classification(4000, 12, n_informative=6, n_classes=classes, random_state=0)
    else:
        x, y = make_friedman1(4000, noise=1, random_state=0)
        y = (y - y.mean()) / y.std()
    x[np.random.default_rng(0).random(x.shape) < 0.05] = np.nan
    learner, old, new = trees([0] * x.shape[1], classes), slice(2000), slice(2000, None)
    outputs = learner.predict(learner.fit(x[old], y[old]), x[new])
    ours = (outputs.argmax(axis=1) == y[new]).mean() if classes else r2_score(y[new], outputs)
    pooled = HistGradientBoostingClassifier() if classes else HistGradientBoostingRegressor()
    assert ours > pooled.fit(x[old], y[old]).score(x[new], y[new]) - 0.015


@pytest.mark.parametrize("seed", range(8))
def test_one_split_is_scikit_learns_best(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(-5, 6, size=(300, 4)) / 2
    y = x @ rng.normal(size=4) + rng.normal(size=300)
    x[(rng.random(x.shape) < 0.3) & (y[:, None] * (-1) ** seed > 0)] = np.nan
    learner = trees([0] * 4, trees=1, depth=1, lr=0.5, l2=0, min_leaf=1, columns=4)
    stump = DecisionTreeRegressor(max_depth=1).fit(x, y).predict(x)
    found = learner.predict(learner.fit(x, y), x)[:, 0]
    np.testing.assert_allclose(found, (stump + y.mean()) / 2, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_one_split_of_categories_is_the_best_of_all_subsets(seed):
    rng = np.random.default_rng(seed)
    kind = rng.integers(7, size=2000)  # The last is unknown to the schema.
    y = rng.normal(size=7)[kind] + rng.normal(size=2000)
    learner, x = trees([6], trees=1, depth=1, l2=0), np.eye(7)[kind, :6]
    outputs = learner.predict(learner.fit(x, y), x)[:, 0]

    def error(left):
        return y[left].var() * left.sum() + y[~left].var() * (~left).sum()

    best = min(error((subset >> kind) % 2 == 1) for subset in range(1, 2**7 - 1))
    assert error(outputs == outputs[0]) == pytest.approx(best)


def test_more_categories_than_bins_are_still_learned():
    rng = np.random.default_rng(0)
    kind = np.minimum(rng.zipf(1.3, 4000), 400) * 7 % 401
    learner, x, y = trees([401], trees=30), np.eye(401)[kind], rng.normal(size=401)[kind]
    assert r2_score(y, learner.predict(learner.fit(x, y), x)) > 0.9


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_the_stored_trees_give_the_margins_that_the_seller_reached(classes):
    x, y, columns = messy(np.random.default_rng(0), 400, classes)
    learner = trees(columns, classes, trees=12)
    outputs = learner.predict(learner.fit(x, y), x).astype(np.float64)
    loss = (outputs[:, 0] - y) ** 2
    if classes:
        loss = np.log(np.exp(outputs).sum(axis=1)) - outputs[np.arange(400), y]
    fit, _ = federated(trees(columns, classes, trees=13), [(x, y)])
    assert fit.result()[1] == pytest.approx(loss.mean(), rel=1e-4)  # measured before tree 13


@pytest.mark.parametrize(
    "spoil", [lambda v: v, np.exp, lambda v: np.append(v[1:], 1e5), lambda v: np.maximum(v, 0)]
)
def test_bins_are_even_whatever_the_distribution_and_no_edge_is_a_row(spoil):
    values = spoil(np.random.default_rng(0).normal(size=20_000) * 2)
    values = ((values - values.mean()) / values.std()).astype(np.float32)
    [edges] = federated(trees([0], trees=1), [(values[:, None], values)])[0].state["edges"]
    distinct = np.unique(values)
    counts = np.bincount(binned(distinct[None], edges[None])[0])
    assert counts.min() > 0 and counts.max() < 4 * len(distinct) / 255
    assert np.isin(edges, values).mean() < 0.1  # Float32 is coarse where a wild value squeezes all.


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (np.zeros((30, 2)), np.arange(30) % 2),
        (np.full((30, 2), np.nan), np.arange(30) % 2),
        (np.arange(60).reshape(30, 2) * 1e28, np.ones(30, dtype=int)),
        (np.ones((1, 2)), np.ones(1, dtype=int)),
    ],
)
def test_rows_with_nothing_to_learn_give_the_share_of_each_class(x, y):
    learner = trees([0, 0], 2, trees=3, l2=0)
    outputs = learner.predict(learner.fit(x, y), np.array([[0, np.nan], [1e30, -1e30]]))
    np.testing.assert_allclose(1 / (1 + np.exp(-outputs[:, 1])), y.mean(), atol=0.25)


def test_many_rows_are_summed_in_pieces_to_the_same_model(monkeypatch):
    x, y, columns = messy(np.random.default_rng(0), 300, 3)
    whole = (learner := trees(columns, 3, trees=8)).fit(x, y)
    monkeypatch.setattr(histograms, "_ENTRIES", 1000)
    np.testing.assert_array_equal(learner.fit(x, y), whole)


def merged_by_hand(histogram, least):
    runs, merged = [[]], np.zeros_like(histogram)
    for place in np.flatnonzero(histogram[:, -1]):
        if histogram[runs[-1], -1].sum() >= least:
            runs.append([])
        runs[-1].append(place)
    if histogram[runs[-1], -1].sum() < least:
        rest = runs.pop()
        runs = [*runs[:-1], runs[-1] + rest] if runs else []
    for run in runs:
        rows = np.repeat(run, histogram[run, -1].astype(int))
        merged[rows[(len(rows) - 1) // 2]] = histogram[run].sum(axis=0)
    return merged


def test_small_bins_are_merged_as_a_plain_loop_merges_them():
    rng = np.random.default_rng(0)
    for _ in range(300):
        ends, least = rng.integers(1, 9, rng.integers(1, 6)).cumsum(), int(rng.integers(2, 8))
        counts = rng.poisson(rng.choice([0.1, 1, 4]), ends[-1])
        sums = np.column_stack([rng.integers(-9, 9, ends[-1]) * counts, counts]).astype(np.float32)
        expected = np.vstack([merged_by_hand(h, least) for h in np.split(sums, ends[:-1])])
        merged = merge_small(sums, ends, least)
        np.testing.assert_array_equal(merged, expected)
        assert not np.signbit(merged[merged == 0]).any()


def test_no_answer_has_a_sum_over_fewer_rows_than_min_bin():
    x, y, columns = messy(np.random.default_rng(0), 1206, 2)
    learner = trees(columns, 2, trees=20)
    fit, seen = federated(
        learner, [(x[:600], y[:600]), (x[600:-6], y[600:-6]), (x[-6:], y[-6:])], 7
    )
    for question, (*answers, few) in seen:
        assert not few.any()
        for answer in answers:
            bins = answer[:-1, None] if "proposed" in question else answer[:-2].reshape(-1, 3)
            assert not bins[bins[:, -1] < 7].any()
    assert (learner.predict(fit.result()[0], x).argmax(axis=1) == y).mean() > 0.88


def test_no_question_makes_a_row_count_twice_in_a_bin():
    x, y, columns = messy(np.random.default_rng(0), 50, 2)
    learner = trees(columns, 2, trees=1)
    (question, _), tally = federated(learner, [(x, y)])[1][-1], learner.new_tally(x, y)
    tally.follow(question | {"drawn": np.zeros(7, int), "cuts": np.zeros((7, BINS // 8), "u1")})
    assert tally.sums(1)[2:-2:3].max() == 50
    tally.follow({"proposed": np.tile(np.resize(np.float32([1, -1]), 254), (6, 1))})
    with pytest.raises(RefusalError, match="overlap"):
        tally.sums(1)
