"""The metrics against scikit-learn, and their standard errors against repeated samples."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtri
from sklearn import metrics

from marketplace.errors import InputError
from marketplace.learning.metrics import Metric, Predictions, get_metric, metric_names
from marketplace.schema import Schema

CLASSES = Schema(kind="array", shape=(1,), task="classification", labels=["a", "b", "c"])
NUMBERS = Schema(kind="array", shape=(1,), task="regression", target_centre=50, target_scale=7)
BY_CLASS = {
    "roc_auc": lambda p, c: metrics.roc_auc_score(p.y == c, p.probabilities[:, c]),
    "average_precision": lambda p, c: metrics.average_precision_score(
        p.y == c, p.probabilities[:, c]
    ),
    "f1": lambda p, c: metrics.f1_score(p.y == c, p.classes == c),
}
REFERENCES = {
    "accuracy": lambda p: metrics.accuracy_score(p.y, p.outputs.argmax(axis=1)),
    "balanced_accuracy": lambda p: metrics.balanced_accuracy_score(p.y, p.outputs.argmax(axis=1)),
    "roc_auc": lambda p: metrics.roc_auc_score(p.y, p.probabilities, multi_class="ovr"),
    "average_precision": lambda p: metrics.average_precision_score(p.y, p.probabilities),
    "f1": lambda p: metrics.f1_score(p.y, p.outputs.argmax(axis=1), average="macro"),
    "log_loss": lambda p: metrics.log_loss(p.y, p.probabilities, labels=range(p.layout.outputs)),
    "mse": lambda p: metrics.mean_squared_error(7 * p.y + 50, 7 * p.outputs[:, 0] + 50),
    "rmse": lambda p: metrics.root_mean_squared_error(7 * p.y + 50, 7 * p.outputs[:, 0] + 50),
    "mae": lambda p: metrics.mean_absolute_error(7 * p.y + 50, 7 * p.outputs[:, 0] + 50),
    "r2": lambda p: metrics.r2_score(7 * p.y + 50, 7 * p.outputs[:, 0] + 50),
}
EVERY = metric_names("classification") + metric_names("regression")


def named(*labels):
    return CLASSES.model_copy(update={"labels": list(labels)})


def calibrated(rng, rows, shares=(0.7, 0.2, 0.1), gap=1.0):
    """The exact posterior of normal classes whose centres are `gap` from the origin."""
    count = len(shares)
    y = rng.choice(count, rows, p=shares)
    logits = gap * (rng.normal(size=(rows, count)) + gap * np.eye(count)[y]) + np.log(shares)
    return Predictions(logits, y, named(*map(str, range(count))))


def sample(task, rng, rows=400, shares=(0.7, 0.2, 0.1)):
    if task == "regression":
        y = rng.normal(size=rows)
        return Predictions((y + rng.normal(0, 0.5, rows))[:, None], y, NUMBERS)
    return calibrated(rng, rows, shares)


def interval(metric, predictions):
    """The 90% interval of the utility."""
    score = np.array(metric.measure(predictions))
    margin = ndtri(0.95) * metric.standard_error(predictions) * metric.link.slope(score)
    return metric.link.utility(score) + np.array([-margin, margin])


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize("distinct", [9, 400], ids=["ties", "no ties"])
def test_the_score_equals_scikit_learns(name, distinct):
    metric = get_metric(name)
    predictions = sample(metric.task, np.random.default_rng(0))
    repeated = predictions.outputs[np.arange(400) % distinct]
    predictions = replace(predictions, outputs=repeated)
    assert metric.measure(predictions) == pytest.approx(REFERENCES[name](predictions))


@pytest.mark.parametrize("name", EVERY)
def test_the_formula_and_the_bootstrap_both_give_the_spread_over_samples(name):
    metric, rng = get_metric(name), np.random.default_rng(0)
    samples = [sample(metric.task, rng) for _ in range(600)]
    spread = np.std([metric.measure(each) for each in samples])
    for estimate in (type(metric).standard_error, Metric.standard_error):
        found = np.mean([estimate(metric, each) for each in samples[:24]])
        assert found == pytest.approx(spread, rel=0.12)


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize(("rows", "shares"), [(100, (0.7, 0.3)), (400, (0.7, 0.2, 0.1))])
def test_nine_intervals_in_ten_hold(name, rows, shares):
    metric, rng = get_metric(name), np.random.default_rng(0)
    truth = metric.link.utility(metric.measure(sample(metric.task, rng, 100_000, shares)))
    ends = np.array([interval(metric, sample(metric.task, rng, rows, shares)) for _ in range(500)])
    assert 0.85 <= ((ends[:, 0] <= truth) & (truth <= ends[:, 1])).mean() <= 0.95


@pytest.mark.parametrize("name", sorted(set(EVERY) - {"mse"}))
def test_a_perfect_sample_leaves_a_finite_doubt(name):
    metric = get_metric(name)
    given = sample(metric.task, np.random.default_rng(0), 100)
    exact = given.y[:, None] if metric.task == "regression" else 99 * np.eye(3)[given.y]
    low, high = metric.link.score(interval(metric, replace(given, outputs=exact)))
    assert low != high and all(metric.bounds[0] < end < metric.bounds[1] for end in (low, high))


@pytest.mark.parametrize("name", BY_CLASS)
@pytest.mark.parametrize(
    ("labels", "rarer", "positive"),
    [
        (("0", "1"), 0, 1),
        (("-1", "1"), 0, 1),
        (("No", "Yes"), 0, 1),
        (("False", "True"), 0, 1),
        (("N", "Y"), 0, 1),
        (("churn", "no churn"), 1, 0),
        (("fraud", "ok"), 0, 0),
        (("ham", "spam"), 1, 1),
        (("F", "M"), 0, 0),
    ],
)
def test_the_positive_class_of_two(name, labels, rarer, positive):
    given = calibrated(np.random.default_rng(0), 200, np.roll([0.3, 0.7], rarer))
    given = replace(given, layout=named(*labels))
    metric = get_metric(name).for_buyer(given.y, given.layout)
    assert metric.measure(given) == pytest.approx(BY_CLASS[name](given, positive))
    # In these rows the other class is the rarer one, and the positive class stays.
    rows = (given.y == rarer) | (np.arange(200) < 30)
    part = replace(given, outputs=given.outputs[rows], y=given.y[rows])
    assert metric.measure(part) == pytest.approx(BY_CLASS[name](part, positive))


@pytest.mark.parametrize("name", BY_CLASS)
def test_absent_classes_are_not_scored_and_unknown_labels_are_of_the_rest(name):
    given = calibrated(np.random.default_rng(0), 200)
    given = replace(given, y=np.where(given.y == 1, -1, given.y))
    expected = np.mean([BY_CLASS[name](given, number) for number in (0, 2)])
    assert get_metric(name).measure(given) == pytest.approx(expected)


def test_log_loss_leaves_out_unknown_labels_and_is_clipped():
    given = calibrated(np.random.default_rng(0), 200)
    given, known = replace(given, outputs=50 * given.outputs), given.y != 1
    expected = REFERENCES["log_loss"](
        replace(given, outputs=given.outputs[known], y=given.y[known])
    )
    found = get_metric("log_loss").measure(replace(given, y=np.where(known, given.y, -1)))
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "label"), [*((name, 0) for name in BY_CLASS), ("log_loss", -1), ("r2", 0.3)]
)
def test_rows_that_cannot_give_a_score(name, label):
    metric = get_metric(name)
    given = replace(sample(metric.task, np.random.default_rng(0), 50), y=np.full(50, label))
    assert np.isnan(metric.measure(given))
    with pytest.raises(InputError, match=f"{metric.title} is undefined.*It needs"):
        metric.standard_error(given)


def test_r2_has_no_least_value():
    metric, scores = get_metric("r2"), np.array([-5000, -0.25, 0, 0.999])
    utilities = metric.link.utility(scores)
    assert (np.diff(utilities) > 0).all() and metric.link.score(utilities) == pytest.approx(scores)
    rise = (metric.link.utility(scores + 1e-7) - utilities) / 1e-7
    assert metric.link.slope(scores) == pytest.approx(rise, rel=1e-3)
    assert list(map(metric.show, scores)) == ["-5,000", "-0.250", "0.000", "0.999"]


@pytest.mark.parametrize("name", EVERY)
def test_chance_is_what_a_guess_scores(name):
    metric, rng = get_metric(name), np.random.default_rng(0)
    given = sample(metric.task, rng, 20_000, shares=np.full(3, 1 / 3))
    guess = replace(given, outputs=rng.normal(0, 1e-3, given.outputs.shape))
    assert metric.measure(guess) == pytest.approx(metric.chance(given.layout), rel=0.03, abs=0.01)


@pytest.mark.parametrize("name", ["balanced_accuracy", "f1"])
def test_offsets_from_100_rows_come_near_the_best_threshold(name):
    metric, rng = get_metric(name), np.random.default_rng(0)
    fresh = calibrated(rng, 20_000, (0.9, 0.1))

    def score(offsets):
        return metric.measure(replace(fresh, outputs=fresh.outputs + offsets))

    best = max(score([0, shift]) for shift in np.linspace(0, 4, 21))
    found = [score(metric.offsets(calibrated(rng, 100, (0.9, 0.1)))) for _ in range(20)]
    assert np.mean(found) > best - 0.01 > score(0) + 0.1


@pytest.mark.parametrize("name", metric_names("classification"))
def test_offsets_favour_no_absent_class_and_leave_probabilities_alone(name):
    given = calibrated(np.random.default_rng(0), 200)
    offsets = get_metric(name).offsets(replace(given, y=np.where(given.y == 1, -1, given.y)))
    assert offsets[1] == offsets.min() == 0
    assert (offsets[2] > offsets[0]) == (name in ("balanced_accuracy", "f1"))


@pytest.mark.parametrize("name", EVERY)
def test_a_weight_counts_as_so_many_copies_of_the_row(name):
    metric, rng = get_metric(name), np.random.default_rng(0)
    plain, copies = sample(metric.task, rng, 150), rng.integers(1, 5, 150)
    weighted, repeated = (
        replace(plain, weights=copies / 3),
        plain[np.repeat(np.arange(150), copies)],
    )
    assert metric.weighs and metric.measure(weighted) == pytest.approx(REFERENCES[name](repeated))
    assert metric.offsets(weighted) == pytest.approx(metric.offsets(repeated), abs=0.02)
