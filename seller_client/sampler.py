"""Draws the rows of each training, and keeps in memory only the rows in use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marketplace.data.dataset import Dataset
from marketplace.errors import RefusalError
from marketplace.federation.messages import Agreement, Sample
from marketplace.federation.profile import Terms
from marketplace.learning.learners import get_learner
from marketplace.party.ledger import Ledger
from marketplace.party.policy import Policy
from marketplace.schema import Schema
from marketplace.seeds import key_of
from marketplace.split import picked
from marketplace.tasks import task_of
from seller_client.guard import Guard, NoGuard
from seller_client.taming import training_inputs, training_targets

_USABLE = 0.9  # of the rows asked for; with fewer, the buyer would not get what it pays for


def ranking_key(data: Dataset, study: str) -> str:
    return key_of("ranking", data.fingerprint, study)


class Drawn(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    samples: list[np.ndarray]  # each job's rows, as positions in the above


class RowSampler:
    def __init__(self, data: Dataset, stock: np.ndarray, ledger: Ledger, policy: Policy) -> None:
        self._data, self._stock, self._ledger = data, stock, ledger
        self._min_rows, fewest = policy.fewest_rows(exact=True), policy.min_update
        self.guard = Guard(data, ledger, fewest) if fewest > 1 else NoGuard()
        self._form: tuple[Schema, bool] | None = None
        self._rows = self._x = self._y = np.empty(0, dtype=np.int64)

    def take(self, agreement: Agreement, jobs: Sequence[Sample], pilot: int) -> Drawn:
        layout, missing = form = agreement.layout, get_learner(agreement.model).reads_missing
        if form != self._form:
            assert self._data.labels is not None
            self._form, self._rows = form, self._rows[:0]
            self._y = training_targets(self._data.labels, layout)
        samples = [self.guard.apart(self._draw(job, agreement, pilot)) for job in jobs]
        needed = np.unique(np.concatenate(samples))
        if not np.isin(needed, self._rows).all():
            self._x = training_inputs(self._data, needed, self._stock, layout, missing)
            self._rows = needed
        weights = picked(self._data.weights, self._rows) if layout.weighted else None
        places = [np.searchsorted(self._rows, own) for own in samples]
        return Drawn(self._x, self._y[self._rows], weights, places)

    def _pilot(self, terms: Terms, size: int) -> np.ndarray:
        if terms.draw is None:
            return self._stock[:size]
        drawn = np.random.default_rng(terms.draw).choice(len(self._stock), size, replace=False)
        return self._stock[np.sort(drawn)]

    def _draw(self, job: Sample, agreement: Agreement, pilot: int) -> np.ndarray:
        if job.source == "best":
            ranking = self._ledger.recall(ranking_key(self._data, agreement.terms.study))
            rows, count = np.frombuffer(ranking or b"", dtype=np.int64), job.rows
        else:
            rows = self._pilot(agreement.terms, pilot) if job.source == "pilot" else self._stock
            rows, count = self.guard.drawn(rows, job)
        if job.rows > len(rows):
            raise RefusalError(f"it has {len(rows)} rows for this purpose, not {job.rows}")
        # Under a private release, the agreed labels may lack a rare one.
        rows = rows[task_of(agreement.layout).known(self._y[rows])]
        if len(rows) < _USABLE * job.rows:
            raise RefusalError(
                "many of its labels are not in the study's list; give data.labels in full"
            )
        if not job.judged or agreement.terms.period is None:
            return rows[:count]
        spared = self._data.outside(agreement.terms.period)[rows]
        return rows[spared][: max(spared[:count].sum(), self._min_rows)]
