import numpy as np

from marketplace.data.encoder import model_inputs
from marketplace.errors import InputError, RefusalError
from marketplace.federation.messages import (
    Arrays,
    Deliver,
    Evaluate,
    Payload,
    Request,
    Score,
    Scores,
    Terms,
)
from marketplace.learning.metrics import Metric, Predictions, get_metric
from marketplace.learning.modelfile import MODEL_FILE, save_model
from marketplace.party.worker import Worker, stacked

_RELEASED = 2_000  # rows in the buyer's release, unless the sellers' pilots are larger
_SCORED = 10_000  # rows in each half; more would add time and little precision


class Buyer(Worker):
    """Half of a labelled buyer's rows guide the selection. The other half judge the result."""

    role = "buyer"

    def offer(self, order: np.ndarray) -> np.ndarray:
        if self.data.labels is None:
            if self.reading.label is not None and self.data.kind == "table":
                self.data.notes.append(f"it has no column '{self.reading.label}'")
            return order
        if len(order) < 2:
            raise InputError(f"{self.data.path} has one row; a buyer needs more to score a model")
        selecting, self._held_out = np.array_split(order, 2)
        return selecting

    def pilot(self, terms: Terms) -> int:
        return min(max(terms.pilot, _RELEASED), len(self.offered))

    def serve(self, request: Request, arrays: Arrays) -> Payload:
        if not isinstance(request, Evaluate | Deliver):
            raise RefusalError(f"a buyer does not answer '{request.kind}'")
        agreement = request.agreement
        learner = self.learner(agreement)
        models = stacked(arrays, "weights", learner.size)
        if isinstance(request, Deliver):
            save_model(self.folder(agreement.terms) / MODEL_FILE, learner, models[0], self.reading)
        if self.data.labels is None:
            return Payload.of(Scores(scores=[None] * len(models)))
        rows = (self._held_out if isinstance(request, Deliver) else self.offered)[:_SCORED]
        layout, metric = agreement.layout, get_metric(agreement.metric)
        x = model_inputs(self.data, rows, layout, learner.reads_missing)
        y = self.data.labels.under(layout)[rows]
        predictions = (Predictions(learner.predict(weights, x), y, layout) for weights in models)
        return Payload.of(Scores(scores=[_score(metric, each) for each in predictions]))


def _score(metric: Metric, predictions: Predictions) -> Score | None:
    """None if the model diverged."""
    if not np.isfinite(predictions.outputs).all():
        return None
    value, error = metric.measure(predictions), metric.standard_error(predictions)
    return Score(value=value, error=error, rows=len(predictions.y))
