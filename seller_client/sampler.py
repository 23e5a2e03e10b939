"""Draws the rows of each training, and keeps in memory only the rows in use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marketplace.data.dataset import Dataset
from marketplace.errors import RefusalError, broken
from marketplace.federation.messages import Agreement, Sample
from marketplace.federation.profile import Terms
from marketplace.learning.learners import get_learner
from marketplace.party.owner import Owner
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
    def __init__(self, owner: Owner) -> None:
        data, ledger, policy = owner.data, owner.ledger, owner.policy
        self._data, self._stock, self._ledger = data, owner.offered, ledger
        self._holdings, self._free_rows = owner.holdings, policy.sample_rows
        self._min_rows, fewest = policy.fewest_rows(exact=True), policy.min_update
        self.guard = Guard(data, ledger, fewest) if fewest > 1 else NoGuard()
        self._last: dict[object, np.ndarray] = {}  # the draws of the last request
        self._taken: tuple[object, Drawn] | None = None  # after what was asked for
        self._form: tuple[Schema, bool] | None = None
        self._rows = self._x = self._y = np.empty(0, dtype=np.int64)

    def take(self, agreement: Agreement, jobs: Sequence[Sample], pilot: int) -> Drawn:
        layout, missing = form = agreement.layout, get_learner(agreement.model).reads_missing
        if form != self._form:
            assert self._data.labels is not None
            self._form, self._rows, self._last = form, self._rows[:0], {}
            self._taken = None
            self._y = training_targets(self._data.labels, layout)
        terms = agreement.terms.model_dump_json()
        asked = [(terms, pilot, job.rows, job.sample_seed, job.source, job.judged) for job in jobs]
        if self._taken is not None and self._taken[0] == asked:  # Each round asks for the same.
            return self._taken[1]
        samples = [
            self._last[key]
            if key in self._last
            else self.guard.apart(self._draw(job, agreement, pilot))
            for key, job in zip(asked, jobs, strict=True)
        ]
        self._last = dict(zip(asked, samples, strict=True))
        needed = np.unique(np.concatenate(samples))
        if not np.isin(needed, self._rows).all():
            self._x = training_inputs(self._data, needed, self._stock, layout, missing)
            self._rows = needed
        weights = picked(self._data.weights, self._rows) if layout.weighted else None
        places = [np.searchsorted(self._rows, own) for own in samples]
        self._taken = asked, Drawn(self._x, self._y[self._rows], weights, places)
        return self._taken[1]

    def bought(self, terms: Terms, job: Sample) -> np.ndarray:
        """The rows of a formal training that the buyer did not own before."""
        rows, count = self._pool(job, terms, terms.pilot)
        return rows[len(self._holdings.owned(terms.study)) : count]

    def _pilot(self, terms: Terms, size: int, owned: np.ndarray) -> np.ndarray:
        """The rows that the buyer may see for nothing, beside those that it owns."""
        if self._free_rows is not None:
            return self._holdings.sample(terms, min(self._free_rows, size))
        rest = self._stock[~np.isin(self._stock, owned)]
        if terms.draw is None or size >= len(rest):
            return rest[:size]
        drawn = np.random.default_rng(terms.draw).choice(len(rest), size, replace=False)
        return rest[np.sort(drawn)]

    def _pool(self, job: Sample, terms: Terms, pilot: int) -> tuple[np.ndarray, int]:
        """Rows in the order in which the job takes them, and how many it takes.

        What the buyer owns comes first, so that it pays for no row twice.
        """
        holdings, study = self._holdings, terms.study
        if job.source == "rehearsal":
            return self.guard.drawn(self._stock, job)
        first = holdings.owned(study)
        if job.source == "pilot":
            pool = self._pilot(terms, pilot, first)
            if job.rows > len(first) + len(pool) and self._free_rows is not None:
                raise broken("free_rows", f"it lends {len(pool)} rows for trials, not {job.rows}")
            job = job.model_copy(update={"rows": min(job.rows, len(np.union1d(first, pool)))})
            taken = first
        else:
            first, taken = np.append(first, holdings.bought(study)), holdings.taken(study)
            pool = self._stock
            if job.source == "best":
                ranking = self._ledger.recall(ranking_key(self._data, study))
                pool = np.frombuffer(ranking or b"", dtype=np.int64)
        pool, more = pool[~np.isin(pool, taken)], job.rows - len(first)
        if job.source != "best" and more > 0:
            pool, more = self.guard.drawn(pool, job.model_copy(update={"rows": more}))
        return np.append(first, pool), len(first) + more

    def _draw(self, job: Sample, agreement: Agreement, pilot: int) -> np.ndarray:
        rows, count = self._pool(job, agreement.terms, pilot)
        lent = len(self._holdings.owned(agreement.terms.study)) + pilot
        if job.rows > (most := lent if job.source == "pilot" else len(rows)):
            raise RefusalError(f"it has {most} rows for this purpose, not {job.rows}")
        # Under a private release, the agreed labels may lack a rare one.
        rows = rows[task_of(agreement.layout).known(self._y[rows])]
        if len(rows) < _USABLE * min(count, job.rows):
            raise RefusalError(
                "many of its labels are not in the study's list; give data.labels in full"
            )
        if not job.judged or agreement.terms.period is None:
            return rows[:count]
        spared = self._data.outside(agreement.terms.period)[rows]
        if job.source == "pilot" and spared.sum() < self._min_rows:  # A sample is never replaced.
            return rows[:count]
        return rows[spared][: max(spared[:count].sum(), self._min_rows)]
