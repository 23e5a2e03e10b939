"""The buyer's labelled rows, and the blends that its side makes of them and a purchase."""

from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count, repeat

import numpy as np
from threadpoolctl import threadpool_limits

from buyer_client.shelf import Shelf, estimates
from marketplace.data.dataset import Dataset
from marketplace.data.encoder import model_inputs
from marketplace.data.table import TableData
from marketplace.federation.messages import Agreement
from marketplace.learning.blend.blender import Blender
from marketplace.learning.blend.model import Blend, Estimates, Member, at
from marketplace.learning.examples import Examples
from marketplace.learning.metrics import Predictions, get_metric
from marketplace.machine import cores
from marketplace.schema import Column, Schema, Text
from marketplace.seeds import derive
from marketplace.split import Halves, Split, picked
from marketplace.tasks import Task, task_of

# With more rows, or pairs of them within groups, the folds' own models are too large to keep.
_KEPT_ROWS, _KEPT_PAIRS = 2_000, 100_000
_MOST_CATEGORIES = 200  # of one column, since each becomes a feature


@dataclass(frozen=True)
class Answers:
    """A model's answers (n, outputs) on the rows that judge."""

    estimates: np.ndarray
    outputs: np.ndarray  # with the offsets that suit the metric
    blends: Iterable[tuple[np.ndarray, Blend]] = ()  # the rows of each fold, and what answered them

    @classmethod
    def of(cls, task: Task, outputs: np.ndarray, offsets: np.ndarray | float = 0.0) -> "Answers":
        return cls(task.estimates_of(outputs), outputs + offsets)


class OwnRows:
    """`examples` has the rows that guide the selection, then those that are `held_out`.

    Those two kinds judge. Any rows after them only teach. A purchase's estimates are for all.
    """

    def __init__(
        self, data: Dataset, split: Split, halves: Halves, agreement: Agreement, owned: Shelf
    ) -> None:
        """`split` and `halves` are of all rows in `data`. Every blend has the `owned` models."""
        assert data.labels is not None
        self.agreement, layout, later = agreement, agreement.layout, split.later
        parts = [half[later[half] == judges] for judges in (True, False) for half in halves]
        rows, ends = np.concatenate(parts), np.cumsum([len(part) for part in parts])
        self.positions = rows  # in the file
        self.task, labels = task_of(layout), data.labels.under(layout)
        self._columns = own_columns(data, agreement)
        wider = layout.widened(self._columns)
        weights = picked(data.weights, rows) if layout.weighted else None
        x = model_inputs(data, rows, wider, missing=True)
        self.examples = Examples(x, labels[rows], split[rows], wider, weights)
        self._owned, self._owned_judged = estimates(owned, x)
        self.metric = get_metric(agreement.metric).for_buyer(labels, layout)
        self.selecting, self.held_out, earlier, *_ = np.split(np.arange(len(rows)), ends)
        self.judges = np.arange(ends[1])
        self.ranking = np.append(self.selecting, earlier)  # all rows of the first half
        self._kept: dict[tuple[str, int], Blender] = {}  # by the folds' purpose and place
        self._keeps = len(rows) <= _KEPT_ROWS and self.examples.split.pairs <= _KEPT_PAIRS

    def predictions(self, outputs: np.ndarray, rows: np.ndarray) -> Predictions:
        """`outputs` begins with the rows that judge, of which `rows` are taken."""
        return self.examples.predictions(outputs)[rows]

    def held(self, sample: np.ndarray) -> np.ndarray:
        """The held-out rows in a sample."""
        return sample[sample >= len(self.selecting)]

    def rank(self, purchase: Estimates) -> np.ndarray:
        """Outputs for the selecting rows, from estimates for the `ranking` ones.

        The held-out rows have no part in them.
        """
        return self._ranked({**at(self._owned_judged, self.ranking), **purchase})

    def unblended(self, purchase: Estimates) -> np.ndarray:
        """The best purchased model's outputs for the selecting rows."""
        return self.task.outputs_of(purchase[self._best(purchase)][self.selecting])

    def judge(self, purchases: Sequence[Estimates], whole: bool) -> list[Answers]:
        """Each purchase's answers. Unless `whole`, those for the selecting rows may be void.

        No row has a part in the blend that predicts it, neither in its members nor in its weights.
        """
        if not self.agreement.own_rows:
            best = [(own[self._best(own)][self.judges], self.finish(own, own)) for own in purchases]
            return [Answers(own, self.task.outputs_of(own), [(self.judges, b)]) for own, b in best]
        return self._judged([{**self._owned_judged, **own} for own in purchases], whole)

    def finish(self, purchase: Estimates, judged: Estimates) -> Blend:
        """The model to deliver, which learns from all rows. `judged` is what `judge` was given."""
        if not self.agreement.own_rows:
            best = Member(purchased=self._best(judged), weight=1)
            return Blend([best], np.zeros(self.task.outputs))
        purchase, judged = {**self._owned, **purchase}, {**self._owned_judged, **judged}
        blend, outputs = self._finished(purchase, judged)
        calibration = self.calibration(outputs, self.judges)
        return replace(blend, columns=self._columns, calibration=calibration)

    def calibration(self, outputs: np.ndarray, rows: np.ndarray) -> list[float]:
        own = self.predictions(outputs, rows)
        return self.task.calibration(own.outputs, own.y, own.row_weights)

    def _ranked(self, purchase: Estimates) -> np.ndarray:
        blend, outputs = self._blender(self.selecting, ("rank", 0)).blend(
            at(purchase, self.selecting)
        )
        return outputs + blend.offsets

    def _judged(self, purchases: Sequence[Estimates], whole: bool) -> list[Answers]:
        task, examples = self.task, self.examples
        found = np.zeros((len(purchases), len(self.judges), task.outputs))
        offsets, levels = np.zeros(found.shape), np.full(found.shape, np.nan)
        blends: list[list[tuple[np.ndarray, Blend]]] = [[] for _ in purchases]
        parts = [self.held_out, self.selecting] if whole else [self.held_out]
        folds = list(examples.split.folds(task.sort_key(examples.y), *parts))
        self._prepare([rest for rest, _ in folds])
        for place, (rest, fold) in enumerate(folds):
            blender = self._blender(rest, ("judge", place))
            for number, purchase in enumerate(purchases):
                blend, usual = blender.blend(at(purchase, rest))
                found[number, fold] = blend.outputs(examples.x[fold], at(purchase, fold), task)
                offsets[number, fold] = blend.offsets
                blends[number].append((fold, blend))
                levels[number, fold] = task.outputs_of(task.estimates_of(usual).mean(axis=0)[None])
        if self.metric.by_rank:
            # A fold with more of a class leaves less of it to learn from, and so gets lower
            # probabilities. Ranked among the other folds, a weak model would lose to chance.
            found -= np.nan_to_num(levels - np.nanmean(levels, axis=1, keepdims=True))
        return [
            replace(Answers.of(task, outputs, shifts), blends=own)
            for outputs, shifts, own in zip(found, offsets, blends, strict=True)
        ]

    def _finished(self, purchase: Estimates, judged: Estimates) -> tuple[Blend, np.ndarray]:
        """Also returns outputs for the rows that judge, from members that did not see them."""
        return self._blender(self.judges).blend(purchase)

    def _prepare(self, teaching: list[np.ndarray]) -> None:
        """Make the own models of the folds that judge side by side, if they can be kept."""
        if self._keeps and ("judge", len(teaching) - 1) not in self._kept:
            with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as pool:
                list(pool.map(self._blender, teaching, zip(repeat("judge"), count())))

    def _blender(self, rows: np.ndarray, place: tuple[str, int] | None = None) -> Blender:
        """It is kept under its `place`, if there is room."""
        if place in self._kept:
            return self._kept[place]
        seed = derive(self.agreement.terms.seed, "blend")
        blender = Blender(self.examples[rows], self.metric, seed, self.agreement.noise_ratio)
        if place and (place[0] == "rank" or self._keeps):
            self._kept[place] = blender
        return blender

    def _best(self, purchase: Estimates) -> str:
        """Where the buyer's rows only validate, they choose one of the purchased models."""

        def utility(model: str) -> float:
            predictions = self.predictions(self.task.outputs_of(purchase[model]), self.selecting)
            return float(self.metric.link.utility(self.metric.checked(predictions)))

        return max(purchase, key=utility)


def own_columns(data: Dataset, agreement: Agreement) -> list[Column]:
    """What the buyer's own models read beyond the schema, so that no seller's limit is theirs."""
    layout = agreement.layout
    return _own_categories(data, layout) + _own_texts(layout) if agreement.own_rows else []


def _own_texts(layout: Schema) -> list[Column]:
    """Hashed text at its full width, where the study has narrowed it to spare noise."""
    hashed = {c.name: c.width for c in layout.columns if c.text and c.text.encoder is None}
    full = Text.hashed(len(hashed) or 1)
    return [Column(name=name, text=full) for name, width in hashed.items() if width < full.width]


def _own_categories(data: Dataset, layout: Schema) -> list[Column]:
    """The values that recur at the buyer, and are too rare for the schema that all parties see."""
    found = []
    for column in layout.columns:
        if column.categories is not None and isinstance(data, TableData):
            counts = Counter(data.texts(column.name).tolist()).most_common()
            known = {"", *column.categories}
            values = [value for value, count in counts if count > 1 and value not in known]
            if values:
                found.append(Column(name=column.name, categories=values[:_MOST_CATEGORIES]))
    return found
