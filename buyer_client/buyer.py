import hashlib
import math
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load

from buyer_client import scoring, simulation
from buyer_client.errors import error_groups, survivors
from buyer_client.later_rows import LaterRows
from buyer_client.own_rows import Answers, OwnRows, at, own_columns
from marketplace.check.strays import tame_targets
from marketplace.data.design import structure_of
from marketplace.errors import InputError, RefusalError
from marketplace.federation.messages import (
    Agreement,
    Arrays,
    Assess,
    Assessment,
    Evaluate,
    Finish,
    Finished,
    Header,
    Hello,
    Payload,
    Score,
    Scores,
    weights_name,
)
from marketplace.federation.private import Summarise
from marketplace.federation.profile import Terms
from marketplace.federation.requests import Request
from marketplace.files import write_whole
from marketplace.learning.alone import train_alone
from marketplace.learning.blend.model import BLEND_FILE, Blend, Estimates
from marketplace.learning.delivered import Model, inputs_for, save_models
from marketplace.learning.metrics import Predictions, get_metric
from marketplace.party.policy import Policy
from marketplace.party.private import features_of, labels_of, noisy_statistics
from marketplace.party.worker import Worker, stacked
from marketplace.privacy import keys
from marketplace.sales import record_sales
from marketplace.split import Halves, Split
from marketplace.tasks import task_of

_RELEASED = 2_000  # rows in the buyer's release, unless the sellers' pilots are larger
_SCORED = 10_000  # rows in each half; more would add time and little precision
# A ridge regression's time grows with the cube of its rows or columns, whichever are fewer.
_WIDE, _SCORED_IF_WIDE = 4_096, 2_000
_MOST_PAIRS = 1_000_000  # of rows within one group, with which leaving groups out is still quick
_NO_PURCHASE: Estimates = {}  # Its blend is the own model.
Purchases = Callable[[np.ndarray], list[Estimates]]  # what each one's models say of some rows


class Buyer(Worker):
    """Half of a labelled buyer's rows guide the selection. The other half judge the result."""

    role = "buyer"
    _rows: tuple[object, OwnRows] | None = None  # after what they were made for

    def __init__(self, name: str, path: Path, policy: Policy, state: Path) -> None:
        super().__init__(name, path, policy, state)
        self.usable = self.data.order(name)
        self._structure = structure_of(self.data, self.reading)

    def shareable_rows(self, order: np.ndarray) -> np.ndarray:
        """Half of a labelled buyer's rows. No value decides which, as a noisy release needs.

        Where the rows are independent, it is the half that guides the selection.
        """
        if self.data.labels is None:
            return order
        if len(order) < 2:
            raise InputError(f"{self.data.path} has one row; a buyer needs more to score a model")
        return Split(self.data.rows).halves(order)[0]

    def greet(self, hello: Hello) -> Header:
        """The buyer's header says how its rows hang together, and has only the model's columns."""
        header, found = self.header(hello), self._structure
        columns = {
            name: kind for name, kind in header.columns.items() if name not in found.left_out
        }
        return header.model_copy(
            update={
                "columns": columns | found.calendar,
                "left_out": [*header.left_out, *found.left_out],
                "design": found.design(self.data),
                "period": found.period,
                "dates": found.dates,
                "exposure": self.reading.exposure,
                "notes": found.with_notes(self.data),
            }
        )

    def pilot(self, terms: Terms) -> int:
        return min(max(terms.pilot, _RELEASED), len(self.offered))

    def serve(self, request: Request, arrays: Arrays) -> Payload:
        match request:
            case Summarise():
                return self._summarise(request)
            case Evaluate(agreement=agreement):
                scores = self._rank(agreement, self._purchases(request, arrays))
                doubted = request.simulation and simulation.doubted_scores(scores, agreement)
                return Payload.of(Scores(scores=doubted or scores))
            case Assess():
                found = self._assess(request, self._purchases(request, arrays))[0]
                return Payload.of(simulation.doubted(found) if request.simulation else found)
            case Finish():
                record_sales(self.state, request.sales)
                return Payload.of(self._finish(request, arrays))
        raise RefusalError(f"a buyer does not answer '{request.kind}'")

    def _summarise(self, request: Summarise) -> Payload:
        terms, layout = request.agreement.terms, request.agreement.layout
        self.policy.check_release(terms.release)
        self.check_encoders(layout)
        if not self.regime(terms).tells_values:
            cost = terms.release.guarantee
            own_terms = terms.model_copy(update={"guarantee": cost, "period": None})
            key = keys.statistics(self.data.fingerprint, layout, own_terms)
            make = partial(noisy_statistics, self.data, layout, None)
            return Payload("{}", load(self.owner.noisy(terms, key, 0.5, self.pilot(terms), make)))
        rows, least = self._released(terms), max(self.policy.min_group, terms.release.group_size)
        own = features_of(self.data, rows, layout), labels_of(self.data, rows, layout)
        totals = simulation.pooled_totals(*own, layout, least, self.policy.fewest_alike)
        return Payload("{}", {"totals": totals, "scale": np.array([len(rows), 0.0])})

    def _released(self, terms: Terms) -> np.ndarray:
        return self.offered[: self.pilot(terms)]

    def _purchases(self, request: Evaluate | Assess, arrays: Arrays) -> Purchases:
        """Of the models that came, or of stand-ins from the statistics that came in their place."""
        agreement = request.agreement
        if request.simulation is not None:
            self.check_encoders(agreement.layout)
            features = features_of(self.data, self._released(agreement.terms), agreement.layout)
            learner, models = simulation.stand_ins(request.simulation, arrays, agreement, features)
            return partial(_estimates, [(learner, models)])
        return self._sent(agreement, arrays)

    def _sent(self, agreement: Agreement, arrays: Arrays) -> Purchases:
        count, learners = len(arrays.get(weights_name(0), ())), map(self.learner, agreement.parts)
        models = [
            (learner, stacked(arrays, weights_name(number), learner.size, count))
            for number, learner in enumerate(learners)
        ]
        return partial(_estimates, models)

    def _rank(self, agreement: Agreement, purchases: Purchases) -> list[Score | None]:
        rows = self.own_rows(agreement)
        own = rows.rank(_NO_PURCHASE) if agreement.own_rows else None
        return [
            scoring.trial_score(rows, purchase, own) if purchase else None
            for purchase in purchases(rows.examples.x[rows.ranking])
        ]

    def _assess(self, request: Assess, purchases: Purchases) -> tuple[Assessment, Answers, Answers]:
        """Also returns the answers of the own model and of the first purchase's blend."""
        rows = self.own_rows(request.agreement)
        every = [_NO_PURCHASE, *purchases(rows.examples.x)]
        own, chosen, *even_split = rows.judge(every, whole=True)
        neutral = chosen  # a blend that the buyer's rows did not help to choose
        if request.helped:
            neutral = even_split[0] if even_split else own
        return scoring.assess(rows, own, chosen, neutral), own, chosen

    def _finish(self, request: Finish, arrays: Arrays) -> Finished:
        agreement = request.agreement
        learners = [self.learner(part) for part in agreement.parts]
        models = [
            (each, stacked(arrays, weights_name(n), each.size, agreement.terms.trainings)[0])
            for n, each in enumerate(learners if arrays else [])
        ]
        if self.data.labels is None:
            self._keep(agreement, models, None)
            return Finished()
        rows = self.own_rows(agreement)
        examples = rows.examples
        purchases = self._sent(agreement, arrays)(examples.x) if arrays else [_NO_PURCHASE]
        purchase, judged = purchases[0], purchases[-1]
        if arrays and not (purchase and purchase.keys() == judged.keys()):
            raise RefusalError("the trained model's outputs overflow; try a lower training.lr")
        assessment, own = None, None
        if request.assess is not None:
            last = {name: weights[-1:] for name, weights in arrays.items()}
            assessment, own, answers = self._assess(request.assess, self._sent(agreement, last))
        elif agreement.own_rows:
            own, answers = rows.judge([_NO_PURCHASE, judged], whole=False)
        else:
            [answers] = rows.judge([judged], whole=False)
        if not models:
            y = tame_targets(examples.y, agreement.layout)
            alone = train_alone(learners[0], examples.x, y, agreement, examples.weights)
            models = [(learners[0], alone)]
        blend = rows.finish(purchase, judged)
        self._keep(agreement, models, blend if agreement.blended else None)
        delivered = rows.predictions(answers.outputs, rows.held_out)
        unaided = None if own is None else rows.predictions(own.outputs, rows.held_out)
        least = self.policy.min_group if self.regime(agreement.terms).tells_values else math.inf
        return Finished(
            achieved=scoring.score_on(rows, answers.outputs, rows.held_out),
            own=unaided and rows.metric.checked(unaided),
            context=scoring.context(rows.metric, delivered),
            weights={member.name: member.weight for member in blend.members},
            errors=error_groups(delivered, unaided, least),
            calibration=survivors(rows, at(judged, rows.ranking), delivered, least),
            assessment=assessment,
        )

    def _keep(self, agreement: Agreement, models: list[Model], blend: Blend | None) -> None:
        folder = self.folder(agreement.terms)
        if blend is not None:
            _set_aside(folder, blend.to_bytes())
        save_models(folder, models, self.reading, blended=blend is not None)
        if blend is not None:
            write_whole(folder / BLEND_FILE, blend.to_bytes())

    def own_rows(self, agreement: Agreement) -> OwnRows:
        if self.data.labels is None:
            raise RefusalError("it has no labels to finish a model on")
        wanted = [own for name, own in agreement if name not in ("model", "others", "sgd")]
        if self._rows is None or self._rows[0] != wanted:
            self.check_encoders(agreement.layout)
            layout = agreement.layout.widened(own_columns(self.data, agreement))
            slow = agreement.own_rows and math.prod(layout.input_shape) > _WIDE
            split = self._structure.split(self.data, agreement.terms.period)
            halves = self._halves(split, agreement, _SCORED_IF_WIDE if slow else _SCORED)
            kind = OwnRows if split.times is None else LaterRows
            self._rows = wanted, kind(self.data, split, halves, agreement)
        return self._rows[1]

    def _halves(self, split: Split, agreement: Agreement, most: int) -> Halves:
        """The selecting rows and the held-out ones. The metric must be able to score both."""
        assert self.data.labels is not None
        layout, labels = agreement.layout, self.data.labels.under(agreement.layout)
        metric = get_metric(agreement.metric).for_buyer(labels, layout)

        def guess(rows: np.ndarray) -> Predictions:
            return Predictions(np.zeros((len(rows), layout.outputs)), labels[rows], layout)

        if split.groups is not None:  # Half of the rows have a quarter of the pairs.
            most = min(most, int(split.rows / 2 * math.sqrt(_MOST_PAIRS / split.pairs)))
        selecting, held_out = split.halves(self.usable)
        halves = split.mended(
            (selecting[:most], held_out[:most]),
            task_of(layout).strata(labels),
            can_judge=lambda rows: len(rows) > 0 and not math.isnan(metric.measure(guess(rows))),
        )
        for half in halves:
            metric.checked(guess(half[split.later[half]]))
        return halves


def _estimates(models: list[Model], x: np.ndarray) -> list[Estimates]:
    """Each learner comes with the weights of all purchases. A model that overflows is left out."""
    purchases: list[dict[str, np.ndarray]] = [{} for _ in models[0][1]]
    for learner, stack in models:
        inputs = inputs_for(learner, x)
        for purchase, weights in zip(purchases, stack, strict=True):
            if np.isfinite(outputs := learner.predict(weights, inputs)).all():
                purchase[learner.spec.name] = learner.task.estimates_of(outputs)
    return list(purchases)


def _set_aside(folder: Path, blend: bytes) -> None:
    """The platform chooses a study's id, and this may be another model's only copy."""
    if (path := folder / BLEND_FILE).exists() and (old := path.read_bytes()) != blend:
        earlier = folder.with_name(f"{folder.name}-{hashlib.sha256(old).hexdigest()[:8]}")
        shutil.copytree(folder, earlier, dirs_exist_ok=True)
