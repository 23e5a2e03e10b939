"""Each task's losses and gradients against torch's own, and what its other parts promise."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from marketplace.errors import InputError
from marketplace.learning.metrics import get_metric
from marketplace.plugins import plugin_names
from marketplace.schema import Schema
from marketplace.tasks import get_task, task_of

ROWS = 40
LAYOUTS = {
    "two classes": {"task": "classification", "labels": ["a", "b"]},
    "three classes": {"task": "classification", "labels": ["a", "b", "c"]},
    "a quantity": {"task": "regression", "target_centre": 50, "target_scale": 7},
}


def named(name):
    return task_of(Schema(kind="array", shape=(1,), **LAYOUTS[name]))


@pytest.fixture(params=LAYOUTS)
def task(request):
    return named(request.param)


def drawn(task):
    """Outputs and labels."""
    rng = np.random.default_rng(0)
    y = rng.integers(task.outputs, size=ROWS) if task.discrete else rng.uniform(-3, 3, ROWS)
    return rng.normal(0, 2, (ROWS, task.outputs)), y


def by_torch(task, outputs, y):
    """Each row's loss, and its gradient in the outputs."""
    outputs, y = torch.tensor(outputs, requires_grad=True), torch.tensor(y)
    if task.discrete:
        losses = functional.cross_entropy(outputs, y, reduction="none", ignore_index=-1)
    else:
        losses = functional.mse_loss(outputs[:, 0], y, reduction="none") / 2
    losses.sum().backward()
    return losses.detach().numpy(), outputs.grad.numpy()


def test_every_form_of_the_loss_is_torchs(task):
    outputs, y = drawn(task)
    losses, gradients = by_torch(task, outputs, y)
    assert task.loss(torch.tensor(outputs), torch.tensor(y)).item() == pytest.approx(losses.mean())
    assert task.slopes(outputs, y) == pytest.approx(gradients)
    each, slopes = task.stacked_loss(outputs.reshape(2, ROWS // 2, -1).mT, y.reshape(2, -1))
    assert each.ravel() == pytest.approx(losses)
    assert slopes.mT.reshape(ROWS, -1) == pytest.approx(gradients)


def test_trees_follow_the_same_loss(task):
    outputs, y = drawn(task)
    margins, own = outputs[:, : task.margins], slice(-task.margins, None)
    losses, gradients = by_torch(task, outputs := task.margin_outputs(margins), y)
    each, slopes, curvature = task.margin_loss(margins.T, task.margin_targets(y))
    assert each == pytest.approx(losses * (1 if task.discrete else 2))
    assert pytest.approx(gradients[:, own]) == slopes.T
    moved = [by_torch(task, outputs + 1e-6 * unit, y)[1] for unit in np.eye(task.outputs)]
    second = np.array([(after - gradients)[:, n] / 1e-6 for n, after in enumerate(moved)])
    assert second[own].max(axis=0) == pytest.approx(curvature if task.curved else 1, abs=1e-5)


def test_the_constant_margins_leave_no_gradient(task):
    targets = task.margin_targets(np.tile(drawn(task)[1], 100))
    base = task.constant_margins(targets.sum(axis=1), targets.shape[1])
    _, slopes, _ = task.margin_loss(base[:, None] + 0 * targets, targets)
    assert slopes.mean(axis=1) == pytest.approx(0, abs=1e-3)


def test_a_label_that_the_study_lacks_teaches_nothing():
    task = named("three classes")
    outputs, y = drawn(task)
    y[::4] = -1
    assert task.slopes(outputs, y) == pytest.approx(by_torch(task, outputs, y)[1])
    assert task.known(y).sum() == sum(len(rows) for rows, _ in task.groups(outputs, y)) == 30


def test_the_link_goes_both_ways(task):
    estimates = task.estimates_of(drawn(task)[0])
    assert task.estimates_of(task.outputs_of(estimates)) == pytest.approx(estimates)


def test_cells_keep_a_rows_target_and_count_it_once(task):
    shares = task.cell_shares(y := drawn(task)[1])
    assert shares @ task.targets(task.cells) == pytest.approx(task.targets(y))
    assert shares.min() >= 0 and shares.sum(axis=1) == pytest.approx(1)


def test_imagined_labels_have_the_estimates_as_their_mean(task):
    outputs, y = drawn(task)
    estimates = task.estimates_of(outputs)
    labels = task.imagined(estimates, y, copies=100)
    means = np.mean([task.targets(copy) for copy in labels.T], axis=0)
    assert means == pytest.approx(estimates, abs=0.01) and np.ptp(labels, axis=1).any()


def test_answers_are_labels_with_their_chances_or_values_in_the_labels_unit():
    classes, logits = named("two classes"), np.log([[1, 3], [4, 1]])
    assert classes.answers(logits) == ["b", "a"]
    assert classes.details(logits, [])["p_b"] == pytest.approx([0.75, 0.2])
    assert named("a quantity").answers(np.array([[0.0], [-2]])) == [50, 36]


@pytest.mark.parametrize("name", plugin_names("marketplace.tasks"))
def test_the_default_metric_is_one_of_the_tasks(name):
    assert get_metric(get_task(name).default_metric).task == name


def test_an_unknown_task_is_refused():
    with pytest.raises(
        InputError, match="choose from classification, counts, regression, survival"
    ):
        get_task("ranking")
