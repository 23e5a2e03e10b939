"""The purchased models. Each function gives what the learner's `predict` does."""

import math

import numpy as np

from marketplace.export import arrays, forests
from marketplace.export.graph import NotExportableError, Value, asinh, side_by_side
from marketplace.learning.learners import Learner
from marketplace.learning.learners.corrected import Corrected
from marketplace.learning.learners.dense import Dense
from marketplace.learning.learners.fixed_features import FixedLearner
from marketplace.learning.learners.trees import Trees
from marketplace.learning.private import curves, features, network


def outputs(x: Value, learner: Learner, weights: np.ndarray) -> Value:
    """For the rows that a blend reads, which it takes as `inputs_for` does."""
    layout = learner.layout
    if layout.kind == "table":
        x = x.take(np.arange(layout.shape[0]))
        x = x if learner.reads_missing else x.filled(0)
    return _predicted(x.clip(-layout.limit, layout.limit) if layout.limit else x, learner, weights)


def _predicted(x: Value, learner: Learner, weights: np.ndarray) -> Value:
    """A user's learner may build on one of these classes, and predict otherwise."""
    if type(learner) is Dense:
        return _dense(x, learner, weights)
    if type(learner) is Trees:
        margins = forests.margins(x, learner, weights)
        return margins @ learner.task.margin_outputs(np.eye(learner.task.margins))
    if type(learner) is FixedLearner:
        return _on_fixed_features(x, learner, weights)
    if type(learner) is Corrected:
        *parts, rest = np.split(weights, learner._ends)
        bases = [_predicted(x, *own) for own in zip(learner._bases, parts, strict=True)]
        return x.graph.op("Mean", *bases) + _predicted(x, learner.trees, rest)
    if learner.spec.learner == "network":
        from marketplace.export.modules import module_outputs  # It loads torch.

        return module_outputs(x, learner, weights)
    raise NotExportableError(
        f"model={learner.spec.name}, which is a learner of your own",
        "run the study with a built-in model or a PyTorch module",
    )


def _dense(x: Value, learner: Dense, weights: np.ndarray) -> Value:
    for number, (matrix, biases) in enumerate(learner.layers(weights)):
        x = x.op("Relu" if number else "Flatten").op("Gemm", matrix.T, biases[:, 0])
    return x


def _on_fixed_features(x: Value, learner: FixedLearner, weights: np.ndarray) -> Value:
    layout = learner.layout
    limit = min(layout.limit or features._LARGEST, features._LARGEST)
    x = x.filled(0).clip(-limit, limit)
    if len(layout.input_shape) == 3:
        x = arrays.edges(x, layout.input_shape)
    else:
        x = x.op("Flatten") / features.usual_length(layout)
    if learner._curves:
        x = _curves(x, learner._curves)
    linear, *path = learner.network.matrices(weights)
    found = x.op("Gemm", linear[:-1], linear[-1])
    if not path:
        return found
    units = x.op("Gemm", path[0][:-1], path[0][-1])
    for matrix in path[1:]:
        units = units.op("Clip", 0, network._LARGEST) @ (matrix / math.sqrt(len(matrix)))
    return found + units


def _curves(fixed: Value, own: curves.Curves) -> Value:
    x = fixed * own._before
    held = curves._KNEE * asinh(x / curves._KNEE)
    parts = [x.graph.value(own._numeric, bool).where(held, x * own._heights)]
    if len(numeric := np.flatnonzero(own._numeric)):
        ranks = ((x.take(numeric) / (curves._SPREAD * math.sqrt(2))).op("Erf") + 1) / 2
        waves = (ranks.reshape(len(numeric), 1) * (np.pi * curves._WAVES)).op("Cos")
        parts.append((waves * curves._HEIGHTS).op("Flatten"))
    return side_by_side(parts) / own._after
