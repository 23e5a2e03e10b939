"""The buyer's labelled rows, and the blends that its side makes of them and a purchase."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from marketplace.data.dataset import Dataset
from marketplace.data.encoder import model_inputs
from marketplace.data.table import TableData
from marketplace.federation.messages import Agreement
from marketplace.learning.blend.blender import Blender
from marketplace.learning.blend.model import Blend, Estimates, Member
from marketplace.learning.metrics import Predictions, get_metric
from marketplace.schema import Column, Schema, Text
from marketplace.seeds import derive
from marketplace.split import Halves, Split
from marketplace.tasks import Task, task_of

_KEPT_ROWS = 2_000  # With more, the folds' own models take too much memory to keep.
_MOST_CATEGORIES = 200  # of one column, since each becomes a feature


@dataclass(frozen=True)
class Answers:
    """A model's answers (n, outputs) on all the buyer's rows."""

    estimates: np.ndarray
    outputs: np.ndarray  # with the offsets that suit the metric

    @classmethod
    def of(cls, task: Task, outputs: np.ndarray, offsets: np.ndarray | float = 0.0) -> "Answers":
        return cls(task.estimates_of(outputs), outputs + offsets)


class OwnRows:
    """The rows that guide the selection come first, and then those that are `held_out`."""

    def __init__(self, data: Dataset, split: Split, halves: Halves, agreement: Agreement) -> None:
        """`split` and `halves` are of all the rows in `data`."""
        assert data.labels is not None
        self.agreement, layout, rows = agreement, agreement.layout, np.concatenate(halves)
        self.task, labels = task_of(layout), data.labels.under(layout)
        self._columns = own_columns(data, agreement)
        self._layout = layout.widened(self._columns)
        self.x = model_inputs(data, rows, self._layout, missing=True)
        self.y, self.split = labels[rows], split[rows]
        self.metric = get_metric(agreement.metric).for_buyer(labels, layout)
        self.selecting, self.held_out = np.split(np.arange(len(rows)), [len(halves[0])])
        self._kept: dict[int, Blender] = {}  # by the fold's place

    def predictions(self, outputs: np.ndarray, rows: np.ndarray) -> Predictions:
        """`outputs` has all rows, of which `rows` are taken."""
        return Predictions(outputs, self.y, self.agreement.layout)[rows]

    def held(self, sample: np.ndarray) -> np.ndarray:
        """The held-out rows in a sample."""
        return sample[sample >= len(self.selecting)]

    def rank(self, purchase: Estimates) -> np.ndarray:
        """Outputs for the selecting rows, in which the held-out rows have no part."""
        if not self.agreement.own_rows:
            return self.unblended(purchase)
        blend, outputs = self._selecting.blend(_at(purchase, self.selecting))
        return outputs + blend.offsets

    def unblended(self, purchase: Estimates) -> np.ndarray:
        """The best purchased model's outputs for the selecting rows."""
        return self.task.outputs_of(purchase[self._best(purchase)][self.selecting])

    def judge(self, purchases: Sequence[Estimates], whole: bool) -> list[Answers]:
        """Each purchase's answers for the held-out rows, or for all if `whole`. The rest are void.

        No row has a part in the blend that predicts it, neither in its members nor in its weights.
        """
        task = self.task
        if not self.agreement.own_rows:
            return [Answers.of(task, task.outputs_of(each[self._best(each)])) for each in purchases]
        found = np.zeros((len(purchases), len(self.y), task.outputs))
        offsets, levels = np.zeros(found.shape), np.full(found.shape, np.nan)
        judges = [self.held_out, self.selecting] if whole else [self.held_out]
        for place, (rest, fold) in enumerate(self.split.folds(task.sort_key(self.y), *judges)):
            blender = self._kept.get(place) or self._blender(rest)
            if len(self.y) <= _KEPT_ROWS:
                self._kept[place] = blender
            for number, purchase in enumerate(purchases):
                blend, usual = blender.blend(_at(purchase, rest))
                found[number, fold] = blend.outputs(self.x[fold], _at(purchase, fold), task)
                offsets[number, fold] = blend.offsets
                levels[number, fold] = task.outputs_of(task.estimates_of(usual).mean(axis=0)[None])
        if self.metric.by_rank:
            # A fold with more of a class leaves less of it to learn from, and so gets lower
            # probabilities. Ranked among the other folds, a weak model would lose to chance.
            found -= np.nan_to_num(levels - np.nanmean(levels, axis=1, keepdims=True))
        return [Answers.of(task, *each) for each in zip(found, offsets, strict=True)]

    def finish(self, purchase: Estimates) -> Blend:
        """The model to deliver, which learns from all rows."""
        if not self.agreement.own_rows:
            best = Member(purchased=self._best(purchase), weight=1)
            return Blend([best], np.zeros(self.task.outputs))
        blend, _ = self._blender(np.arange(len(self.y))).blend(purchase)
        return replace(blend, columns=self._columns)

    @cached_property
    def _selecting(self) -> Blender:
        return self._blender(self.selecting)

    def _blender(self, rows: np.ndarray) -> Blender:
        seed = derive(self.agreement.terms.seed, "blend")
        return Blender(
            self.x[rows], self.y[rows], self.split[rows], self._layout, self.metric, seed
        )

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


def _at(purchase: Estimates, rows: np.ndarray) -> Estimates:
    return {model: estimates[rows] for model, estimates in purchase.items()}
