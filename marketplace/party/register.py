"""What each person has spent. The ledger keeps it, and it outlives any version of the file.

A person gets a place by lot when first seen. Which people an answer reads follows from those places
and from what was spent before, and so from no value in any row.
"""

import logging
import secrets
from functools import cached_property

import numpy as np
import pandas as pd
from safetensors.numpy import load, save

from marketplace.config.reading import ReadOptions
from marketplace.config.settings import USUAL_DELTA
from marketplace.data.dataset import Dataset
from marketplace.data.people import People, people_in, person_column
from marketplace.errors import broken
from marketplace.party.ledger import WORST, Ledger
from marketplace.party.policy import Policy
from marketplace.privacy.guarantee import NAMING_SHARE, precision_of
from marketplace.privacy.mechanisms import Lot

_KNOWN, _SPENT = "people", "people's spending"  # in the ledger


def spending_of_people(ledger: Ledger) -> np.ndarray:
    """The precision that each person has spent who was in the file when it was last read."""
    if (known := ledger.recall(_KNOWN)) is None:
        return np.empty(0)
    return np.frombuffer(ledger.recall(_SPENT) or b"")[load(known)["here"]]


class Register:
    """People are numbered as the ledger has them. `offered` lists the rows that may be read."""

    def __init__(self, data: Dataset, offered: np.ndarray, policy: Policy, ledger: Ledger) -> None:
        self._data, self._offered, self._policy, self._ledger = data, offered, policy, ledger

    @property
    def limit(self) -> float:
        """The precision that one person may ever spend."""
        return precision_of(self._policy.max_epsilon, self._delta)

    @cached_property
    def people(self) -> np.ndarray:
        """Those with rows on offer, in the order of their places."""
        return np.unique(self._owners)

    @property
    def rows_each(self) -> float:
        """Of all counts of rows, only this mean is ever used."""
        return len(self._offered) / len(self.people)

    def left(self) -> np.ndarray:
        """The precision that each of `people` may still spend."""
        people = self.people
        return np.maximum(self.limit - self._spent()[people], 0)

    def have(self, rows: np.ndarray) -> np.ndarray:
        """Which of `people` have any of these rows."""
        return np.isin(self.people, self._owners[np.isin(self._offered, rows)])

    def lot(self, people: np.ndarray, weights: np.ndarray) -> Lot:
        """Each person's weight is shared among their rows."""
        owners, by_person = self._owners, np.zeros(len(self._spent()))
        by_person[people] = weights
        chosen = np.flatnonzero(by_person[owners])
        chosen = chosen[np.argsort(self._offered[chosen])]
        own, rows = owners[chosen], self._offered[chosen]
        firsts = rows[np.unique(own, return_index=True)[1]]
        return Lot(rows, by_person[own] / np.bincount(own)[own], firsts)

    def charge(self, study: str, people: np.ndarray, costs: np.ndarray, failure: float = 0) -> None:
        """`failure` is a chance beyond the delta at which all precisions are stated."""
        ledger = self._ledger
        with ledger.transaction():
            spent, delta = self._spent().copy(), ledger.delta()
            more = failure + max((1 - NAMING_SHARE) * self._delta - delta, 0)
            if delta + more > (most := self._policy.max_delta) * (1 + 1e-9):
                raise broken("max_delta", f"{delta:g} of {most:g} is spent")
            spent[people] += costs
            assert spent[people].max() <= self.limit * (1 + 1e-9)
            ledger.keep(_SPENT, spent.tobytes())
            ledger.keep(WORST, repr(float(spent.max())).encode())
            ledger.record(study, float(costs.max()), more)

    @property
    def _delta(self) -> float:
        return min(USUAL_DELTA, self._policy.max_delta) or USUAL_DELTA

    def _spent(self) -> np.ndarray:
        return np.frombuffer(self._ledger.recall(_SPENT) or b"")

    @cached_property
    def _owners(self) -> np.ndarray:
        """The person (offered,) of each row on offer. It must not be asked within a transaction."""
        options = self._policy.reading or ReadOptions()
        found = people_in(self._data, person_column(self._data, options))
        with self._ledger.transaction():
            return self._enrolled(found)[found.of_row[self._offered]]

    def _enrolled(self, found: People) -> np.ndarray:
        """The ledger's number for each of these people. Newcomers are added, in an order by lot."""
        ledger, spent = self._ledger, self._spent()
        nobody = {
            "marks": found.marks[:0],
            "likeness": found.likeness[:0],
            "here": np.ones(0, bool),
        }
        known = load(content) if (content := ledger.recall(_KNOWN)) else nobody
        here = np.isin(known["marks"], found.marks)
        in_file = pd.unique(found.of_row)
        new = in_file[~np.isin(found.marks[in_file], known["marks"])]
        new = np.random.default_rng(secrets.randbits(128)).permutation(new)
        marks = np.concatenate([known["marks"], found.marks[new]])
        if len(new) or (here != known["here"]).any():
            start = np.full(len(new), ledger.worst())  # by a ledger that knew only the whole file
            if content:
                start = self._inherited(known, ~here, spent, found.likeness[new])
            likeness = np.vstack([known["likeness"], found.likeness[new]])
            present = np.append(here, np.ones(len(new), bool))
            ledger.keep(_KNOWN, save({"marks": marks, "likeness": likeness, "here": present}))
            ledger.keep(_SPENT, np.append(spent, start).tobytes())
        return pd.Index(marks).get_indexer(found.marks)

    def _inherited(
        self, known: dict[str, np.ndarray], gone: np.ndarray, spent: np.ndarray, new: np.ndarray
    ) -> np.ndarray:
        """What newcomers of this likeness (n, parts) start from, since they may be those `gone`."""
        likeness = known["likeness"][gone]
        dearest = (
            pd.Series(np.repeat(spent[gone], likeness.shape[1])).groupby(likeness.ravel()).max()
        )
        start = dearest.reindex(new.ravel(), fill_value=0).to_numpy().reshape(new.shape)
        lost = known["here"] & gone & ~np.isin(known["likeness"], new).any(axis=1)
        floor = spent[lost].max() if 2 * lost.sum() > known["here"].sum() else 0.0
        if floor and len(new):
            logging.getLogger("fedmarket").warning(
                "%s has lost most of the people that its ledger knows. The new ones may be the "
                "same under other ids or values, so they start from what those had spent.",
                self._data.path,
            )
        return start.max(axis=1, initial=floor)
