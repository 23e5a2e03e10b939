"""What spoils the cheap attacks on an exact study: updates whose rows differ by only a few.

It is no guarantee. Crafted weights or bins can still single out a row.
"""

import hashlib
import hmac
from functools import cached_property

import numpy as np

from marketplace.config.limits import MOST_EXTRA_ROWS
from marketplace.data.dataset import Dataset
from marketplace.data.people import people_in
from marketplace.errors import broken
from marketplace.federation.messages import Job, Sample
from marketplace.learning.learners import draw_batches
from marketplace.party.ledger import Ledger

_KEPT = 0.7  # the least share of its rows that a training keeps


class NoGuard:
    """Draws follow the study's seed alone, so that a study can be repeated anywhere."""

    def drawn(self, pool: np.ndarray, job: Sample) -> tuple[np.ndarray, int]:
        """The pool in the order in which the job takes it, and how many rows it takes."""
        return np.random.default_rng(job.sample_seed).permutation(pool), job.rows

    def apart(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def batches(
        self, rows: np.ndarray, job: Job, size: int, weights: np.ndarray | None
    ) -> np.ndarray:
        return draw_batches(rows, job.steps, size, job.order_seed, weights)


class Guard(NoGuard):
    """Each draw is secret, and unrelated to that of any other request."""

    def __init__(self, data: Dataset, ledger: Ledger, fewest: int) -> None:
        self._data, self._ledger, self._fewest = data, ledger, fewest
        self._gap = min(fewest, MOST_EXTRA_ROWS)  # by which two trainings differ, if they do

    def drawn(self, pool: np.ndarray, job: Sample) -> tuple[np.ndarray, int]:
        """A job that would leave only a few rows of the pool gets them all."""
        count = len(pool) if 0 < len(pool) - job.rows < self._gap else job.rows
        return self._secret(job.sample_seed, job.rows).permutation(pool), count

    def apart(self, rows: np.ndarray) -> np.ndarray:
        """These rows, or fewer if an earlier training had nearly the same, in any study."""
        least, order = max(self._fewest, _KEPT * len(rows)), np.sort(rows)
        order = self._secret(_digest(self._marks[rows])).permutation(order)
        while not self._admit(np.sort(self._marks[order])):
            if len(order := order[self._gap :]) < least:
                detail = f"its rows would differ from an earlier training's by under {self._gap}"
                raise broken("min_update", detail)
        return rows[np.isin(rows, order)]

    def batches(
        self, rows: np.ndarray, job: Job, size: int, weights: np.ndarray | None
    ) -> np.ndarray:
        """With replacement, since a pass that is one row longer would show that row."""
        rng = self._secret(job.sample_seed, job.order_seed, job.steps, size, len(rows))
        return rng.choice(
            rows, (job.steps, size), p=None if weights is None else weights / weights.sum()
        )

    def _admit(self, marks: np.ndarray) -> bool:
        ledger, size = self._ledger, len(marks)
        if ledger.recall(key := f"row set/{size:012}/{_digest(marks)}") is not None:
            return True
        ends = (f"row set/{max(size + way * self._gap, 0):012}" for way in (-1, 1))
        with ledger.transaction():
            for earlier in ledger.recall_between(*ends):
                if len(np.setxor1d(marks, np.frombuffer(earlier, np.uint64), True)) < self._gap:
                    return False
            ledger.keep(key, marks.tobytes())
        return True

    @cached_property
    def _marks(self) -> np.ndarray:
        """Each row's, by which it is known in other versions of the file too."""
        rows = people_in(self._data, None)
        return rows.marks[rows.of_row]

    def _secret(self, *parts: object) -> np.random.Generator:
        seed = hmac.digest(self._ledger.secret, f"draw {parts}".encode(), "sha256")
        return np.random.default_rng(int.from_bytes(seed))


def _digest(marks: np.ndarray) -> str:
    return hashlib.sha256(np.sort(marks).tobytes()).hexdigest()
