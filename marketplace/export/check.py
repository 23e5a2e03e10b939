"""Compares an exported model with the delivered one, on made-up rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from marketplace.errors import described
from marketplace.export.arrays import INPUT
from marketplace.export.graph import NotExportableError
from marketplace.export.made_up import Rows, made_up
from marketplace.export.quiet import quietly
from marketplace.export.sources import Sources
from marketplace.export.tasks import PREDICTION, PROBABILITIES
from marketplace.learning.delivered import Delivered
from marketplace.prediction.estimator import StudyClassifier, StudyRegressor, StudySurvival

_TOLERANCE = 1e-3  # in a probability, or as a share of the labels' spread and of an answer's size


def session(content: bytes) -> Any:
    """With one thread, which is the quickest for few rows."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def feed(runner: Any, rows: Rows) -> dict[str, np.ndarray]:
    if isinstance(rows, np.ndarray):
        return {INPUT: rows.astype(np.float32)}
    return {
        own.name: rows[[own.name]].astype("string").fillna("").to_numpy(object)
        if own.type == "tensor(string)"
        else rows[[own.name]].to_numpy(np.float32)
        for own in runner.get_inputs()
    }


def answers(runner: Any, rows: Rows) -> dict[str, np.ndarray]:
    names = [own.name for own in runner.get_outputs()]
    return dict(zip(names, runner.run(names, feed(runner, rows)), strict=True))


def promised(model: Delivered, rows: Rows) -> dict[str, np.ndarray]:
    """What `predict` gives, under the names of the graph's outputs."""
    if model.task.discrete:
        classifier = StudyClassifier(model)
        return {PREDICTION: classifier.predict(rows), PROBABILITIES: classifier.predict_proba(rows)}
    if model.layout.task != "survival":
        return {PREDICTION: StudyRegressor(model).predict(rows)}
    survival = StudySurvival(model)
    chances = {str(name): own.to_numpy() for name, own in survival.predict_survival(rows).items()}
    return {PREDICTION: survival.predict(rows), **chances}


def difference(model: Delivered, ours: dict[str, np.ndarray], rows: Rows) -> float:
    """The largest, as `_TOLERANCE` measures it. Another class counts by how far behind it is."""
    theirs, layout, gaps = promised(model, rows), model.layout, []
    for name, own in theirs.items():
        if name != PREDICTION:
            gaps.append(np.abs(ours[name] - own).max())
        elif model.task.discrete:
            classifier = StudyClassifier(model)
            lifts = np.exp(model.with_offsets(np.zeros(layout.outputs)))[classifier._order]
            scores = theirs[PROBABILITIES] * lifts / lifts.max()
            chosen = scores[ours[name][:, None] == classifier.classes_]
            gaps.append((scores.max(axis=1) - chosen).max())
        else:
            sizes = layout.target_scale + np.abs(own - layout.target_centre)
            gaps.append((np.abs(ours[name] - own) / sizes).max())
    return float(np.max(gaps))


@quietly()
def verify(content: bytes, model: Delivered, sources: Sources | None) -> None:
    rows = made_up(model, sources)
    reading = model.card.reading.model_copy(update={"decimal": "point"})  # as the graph's strings
    model = replace(model, card=model.card.model_copy(update={"reading": reading}))
    names = " and ".join(learner.spec.listed_as for learner, _ in model.models.values())
    part, cure = f"the model {names or 'of your own rows'}", "run the study with another model"
    try:
        runner = session(content)
        tries = [(own, answers(runner, own)) for own in (rows, rows[:1])]
    except Exception as error:  # ONNX Runtime's errors share no base class.
        cause = described(error)[:200]
        raise NotExportableError(f"{part}, on which ONNX Runtime fails ({cause})", cure) from None
    for own, ours in tries:
        if not (gap := difference(model, ours, own)) <= _TOLERANCE:
            cause = f"whose answers to made-up rows would then differ by {gap:.2g}"
            raise NotExportableError(f"{part}, {cause}", cure)
