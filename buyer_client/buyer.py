import math
from collections.abc import Callable
from functools import partial
from itertools import chain, groupby
from pathlib import Path

import numpy as np
from safetensors.numpy import load

from buyer_client import card, scoring, shelf, simulation
from buyer_client.errors import error_groups, survivors
from buyer_client.later_rows import LaterRows
from buyer_client.own_rows import Answers, OwnRows, own_columns
from buyer_client.shelf import Shelf
from marketplace.card import CARD_FILE, CARD_PAGE, Evaluation, ModelCard, Provenance, Subject
from marketplace.card.page import card_page
from marketplace.check.draft import LEAST, draft
from marketplace.check.strays import tame_targets
from marketplace.config.reading import Remembered
from marketplace.data.design import structure_of
from marketplace.data.table import TableData
from marketplace.dictionary import Dictionary
from marketplace.errors import InputError, RefusalError
from marketplace.federation.messages import (
    Agreement,
    Arrays,
    Assess,
    Assessment,
    Define,
    Defined,
    Evaluate,
    Finish,
    Finished,
    Header,
    Hello,
    Payload,
    Score,
    Scores,
)
from marketplace.federation.private import Summarise
from marketplace.federation.profile import Terms
from marketplace.federation.requests import Request
from marketplace.learning.alone import train_alone
from marketplace.learning.blend.model import Blend, Estimates, at
from marketplace.learning.delivered import Model, estimates_by_purchase
from marketplace.learning.kinship import kinship
from marketplace.learning.metrics import Predictions, get_metric
from marketplace.learning.modelfolder import Bought, Files, check, id_of, model_files
from marketplace.party import study_folder
from marketplace.party.policy import Policy
from marketplace.party.private import features_of, labels_of, noisy_statistics
from marketplace.party.worker import Worker
from marketplace.privacy import keys
from marketplace.privacy.releases import get_release
from marketplace.records import now
from marketplace.sales import record_sales
from marketplace.schema import fold
from marketplace.split import Halves, Split
from marketplace.tasks import task_of

_RELEASED = 2_000  # rows in the buyer's release, unless the sellers' pilots are larger
_SCORED = 10_000  # rows in each half; more would add time and little precision
# A ridge regression's time grows with the cube of its rows or columns, whichever are fewer.
_WIDE, _SCORED_IF_WIDE = 4_096, 2_000
_MOST_ESTIMATES = 1_000_000  # rows times classes in each half, with which the blend's memory grows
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
        self.reading = Remembered.of(self.reading, self.data.conventions)  # for its models
        self._structure = structure_of(self.data, self.reading)
        self.period = self._structure.period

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
        read = {*map(fold, chain(columns, *found.dates.values(), [self.reading.exposure or ""]))}
        filed = self.data.file_order if isinstance(self.data, TableData) else []
        return header.model_copy(
            update={
                "columns": columns | found.calendar,
                "file_order": [name for name in filed if fold(name) in read],
                "left_out": [*header.left_out, *found.left_out],
                "design": found.design(self.data),
                "groups": Split(self.data.rows, found.groups).group_count,
                "period": found.period,
                "dates": found.dates,
                "exposure": self.reading.exposure,
                "earlier": shelf.last_purchase(self.state, hello.study, self.reading),
                "notes": found.with_notes(self.data),
            }
        )

    def pilot(self, terms: Terms) -> int:
        return min(max(terms.pilot, _RELEASED), len(self.offered))

    def serve(self, request: Request, arrays: Arrays) -> Payload:
        match request:
            case Define():
                self.policy.check_release(request.release)
                self.policy.forbidden_models(request.model)
                return Payload.of(Defined(dictionary=self.dictionary() or self._draft(request)))
            case Summarise():
                return self._summarise(request)
            case Evaluate(agreement=agreement):
                scores = self._rank(agreement, self.purchases(request, arrays), request.alone)
                doubted = request.simulation and simulation.doubted_scores(scores, agreement)
                return Payload.of(Scores(scores=doubted or scores))
            case Assess(agreement=agreement):
                purchases = self.purchases(request, arrays)(self.own_rows(agreement).examples.x)
                found = self._assess(agreement, purchases, request.helped)[0]
                return Payload.of(simulation.doubted(found) if request.simulation else found)
            case Finish(agreement=agreement):
                for _, parts in groupby(request.sales, lambda sale: sale.sale):
                    record_sales(self.state, list(parts))
                bought = self._bought(agreement, arrays)
                alone = None if bought or self.data.labels is None else self._alone(agreement)
                source = card.provenance_of(self.state, self.name, agreement)
                told, files = self.finish(agreement, bought, source, alone, request.assess)
                shelf.keep(self.folder(agreement.terms), files)
                return Payload.of(told)
        raise RefusalError(f"a buyer does not answer '{request.kind}'")

    def _draft(self, request: Define) -> Dictionary | None:
        """Of the rows that its releases describe."""
        if self.data.kind != "table":
            return None
        rows = self.offered[: 0 if get_release(request.release).private else None]
        return draft(self.data, self.reading, rows, max(self.policy.min_group, LEAST))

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

    def purchases(self, request: Evaluate | Assess, arrays: Arrays) -> Purchases:
        """Of the models that came, or of stand-ins from the statistics that came in their place."""
        agreement = request.agreement
        if request.simulation is not None:
            self.check_encoders(agreement.layout)
            features = features_of(self.data, self._released(agreement.terms), agreement.layout)
            learner, models = simulation.stand_ins(request.simulation, arrays, agreement, features)
            return partial(estimates_by_purchase, [(learner, models)])
        return partial(estimates_by_purchase, self.models(agreement, arrays))

    def _rank(self, agreement: Agreement, purchases: Purchases, alone: bool) -> list[Score | None]:
        rows = self.own_rows(agreement)
        own = rows.rank(_NO_PURCHASE) if agreement.own_rows and not alone else None
        return [
            scoring.trial_score(rows, purchase, own) if purchase else None
            for purchase in purchases(rows.examples.x[rows.ranking])
        ]

    def _assess(
        self, agreement: Agreement, purchases: list[Estimates], helped: bool
    ) -> tuple[Assessment, Answers, Answers]:
        """Also returns the answers of the own model and of the first purchase's blend."""
        rows = self.own_rows(agreement)
        own, chosen, *even_split = rows.judge([_NO_PURCHASE, *purchases], whole=True)
        neutral = chosen  # a blend that the buyer's rows did not help to choose
        if helped:
            neutral = even_split[0] if even_split else own
        found = scoring.assess(rows, own, chosen, neutral)
        related = kinship(rows.examples, purchases[0]) if purchases[0] else None
        return found.model_copy(update={"kinship": related}), own, chosen

    def _bought(self, agreement: Agreement, arrays: Arrays) -> Shelf:
        """The models that came. Those from before a top-up get numbers."""
        found: Shelf = {}
        step, owned = agreement.terms.trainings, self._owned(agreement)
        models = self.models(agreement, arrays) if arrays else []
        for start in range(0, len(models[0][1]) if models else 0, step):
            if any(len(stack) < start + step for _, stack in models):
                raise RefusalError("the request's 'weights' do not fit the model")
            own = {
                learner.spec.name: Bought(learner, stack[start], stack[start + step - 1])
                for learner, stack in models
            }
            found |= shelf.numbered(own, found | owned) if start else own
        return found

    def _owned(self, agreement: Agreement) -> Shelf:
        """The models of earlier studies."""
        if agreement.earlier is None:
            return {}
        try:
            found = check(study_folder(self.state, agreement.earlier), to_predict=False)
        except InputError:
            raise RefusalError(
                f"it no longer has the models of study {agreement.earlier} whole; `fedmarket "
                "accept` on that study's folder repairs them"
            ) from None
        return shelf.numbered(shelf.shelf_of(found), {})

    def finish(
        self,
        agreement: Agreement,
        bought: Shelf,
        source: Provenance,
        alone: Model | None = None,
        assess: Assess | None = None,
    ) -> tuple[Finished, Files]:
        """Blend the models with its rows. `alone` stands in if none is bought.

        Returns what the platform is told, and the files of the model and of its card.
        """
        if self.data.labels is None:
            members = {f"purchased {name}": 1.0 for name in list(bought)[:1]}
            return Finished(), self._files(agreement, bought, None, source, members, None)
        rows = self.own_rows(agreement)
        purchase, judged = shelf.estimates(bought, rows.examples.x)
        if not all(np.isfinite(own).all() for own in (*purchase.values(), *judged.values())):
            raise RefusalError("the trained model's outputs overflow; try a lower training.lr")
        assessment, own = None, None
        if assess is not None:
            assessment, own, answers = self._assess(agreement, [judged], assess.helped)
        elif agreement.own_rows:
            own, answers = rows.judge([_NO_PURCHASE, judged], whole=False)
        else:
            [answers] = rows.judge([judged], whole=False)
        blend, every = rows.finish(purchase, judged), bought | self._owned(agreement)
        delivered = rows.predictions(answers.outputs, rows.held_out)
        unaided = None if own is None else rows.predictions(own.outputs, rows.held_out)
        least = self.policy.min_group if self.regime(agreement.terms).tells_values else math.inf
        fewest = max(self.policy.min_group, card.FEWEST_ROWS)
        found = Finished(
            achieved=scoring.score_on(rows, answers.outputs, rows.held_out),
            own=unaided and rows.metric.checked(unaided),
            context=scoring.context(rows.metric, delivered),
            weights={member.name: member.weight for member in blend.members},
            errors=error_groups(delivered, unaided, least),
            calibration=survivors(rows, at(judged, rows.ranking), delivered, fewest),
            assessment=assessment,
        )
        design = self._structure.design(self.data)
        judgement = card.evaluation(self.data, rows, answers, every, found, design, fewest)
        kept = blend if agreement.blended or len(every) > 1 else None
        if alone is not None:
            every = {alone[0].spec.name: Bought(*alone, alone[1])} | every
        files = self._files(agreement, every, kept, source, found.weights, judgement)
        return found if least < math.inf else found.model_copy(update={"calibration": []}), files

    def _files(
        self,
        agreement: Agreement,
        models: Shelf,
        blend: Blend | None,
        source: Provenance,
        members: dict[str, float],
        judgement: Evaluation | None,
    ) -> Files:
        if not models:
            raise RefusalError("the request has no model, and it has no labels to train one on")
        files, words = model_files(models, self.reading, blend), self.dictionary()
        learned = agreement.own_rows or not source.sources
        made = ModelCard(
            model=id_of(files),
            time=now(),
            subject=Subject.of(agreement.layout, self.reading, words.predicts if words else ""),
            inputs=card.inputs_of(agreement.layout),
            provenance=source,
            own_rows=self.own_rows(agreement).examples.split.rows if learned and judgement else 0,
            members=members,
            evaluation=judgement,
        )
        record = made.model_dump_json(indent=2) + "\n"
        return files | {CARD_FILE: record.encode(), CARD_PAGE: card_page(made).encode()}

    def _alone(self, agreement: Agreement) -> Model:
        """The study's first model, from its own rows."""
        examples, learner = self.own_rows(agreement).examples, self.learner(agreement.parts[0])
        y = tame_targets(examples.y, agreement.layout)
        return learner, train_alone(learner, examples.x, y, agreement, examples.weights)

    def own_rows(self, agreement: Agreement) -> OwnRows:
        if self.data.labels is None:
            raise RefusalError("it has no labels to finish a model on")
        wanted = [own for name, own in agreement if name not in ("model", "others", "sgd")]
        if self._rows is None or self._rows[0] != wanted:
            self.check_encoders(agreement.layout)
            layout = agreement.layout.widened(own_columns(self.data, agreement))
            slow = agreement.own_rows and math.prod(layout.input_shape) > _WIDE
            split = self._structure.split(self.data, agreement.terms.period)
            most = min(_SCORED_IF_WIDE if slow else _SCORED, _MOST_ESTIMATES // layout.outputs)
            halves = self._halves(split, agreement, most)
            kind = OwnRows if split.times is None else LaterRows
            self._rows = wanted, kind(self.data, split, halves, agreement, self._owned(agreement))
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
