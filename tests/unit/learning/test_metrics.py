"""The metrics against scikit-learn, and their standard errors against repeated samples."""

import numpy as np
import pytest
from sklearn import metrics

from marketplace.learning.metrics import Metric, Predictions, get_metric
from marketplace.schema import Schema

CLASSES = Schema(kind="array", shape=(1,), task="classification", labels=["a", "b", "c"])
NUMBERS = Schema(kind="array", shape=(1,), task="regression", target_centre=50, target_scale=7)
REFERENCES = {
    "accuracy": lambda p: metrics.accuracy_score(p.y, p.outputs.argmax(axis=1)),
    "balanced_accuracy": lambda p: metrics.balanced_accuracy_score(p.y, p.outputs.argmax(axis=1)),
    "mse": lambda p: metrics.mean_squared_error(7 * p.y + 50, 7 * p.outputs[:, 0] + 50),
}


def sample(task, rng, rows=400):
    if task == "regression":
        y = rng.normal(size=rows)
        return Predictions((y + rng.normal(0, 0.5, rows))[:, None], y, NUMBERS)
    y = rng.choice(3, rows, p=[0.7, 0.2, 0.1])
    return Predictions(rng.normal(size=(rows, 3)) + np.eye(3)[y], y, CLASSES)


@pytest.mark.parametrize("name", REFERENCES)
def test_the_score_equals_scikit_learns(name):
    metric = get_metric(name)
    predictions = sample(metric.task, np.random.default_rng(0))
    assert metric.measure(predictions) == pytest.approx(REFERENCES[name](predictions))


@pytest.mark.parametrize("name", REFERENCES)
def test_the_formula_and_the_bootstrap_both_give_the_spread_over_samples(name):
    metric, rng = get_metric(name), np.random.default_rng(0)
    samples = [sample(metric.task, rng) for _ in range(600)]
    spread = np.std([REFERENCES[name](each) for each in samples])
    for estimate in (type(metric).standard_error, Metric.standard_error):
        found = np.mean([estimate(metric, each) for each in samples[:8]])
        assert found == pytest.approx(spread, rel=0.12)
