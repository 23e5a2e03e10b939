"""Which of a seller's rows each buyer has had: its free sample, and those that it has bought.

The ledger knows rows by their cells, so both outlive a file that is sorted, extended or corrected.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from safetensors.numpy import load, save

from marketplace.config.limits import MOST_EXTRA_ROWS
from marketplace.config.reading import ReadOptions
from marketplace.data.dataset import Dataset
from marketplace.data.design import groups_of
from marketplace.data.people import people_in
from marketplace.errors import RuleError
from marketplace.federation.profile import Terms
from marketplace.party.ledger import Ledger
from marketplace.party.policy import Policy
from marketplace.schema import fold
from marketplace.seeds import key_of

_FEWEST_GROUPS = 5  # in a sample, if the stock has as many
_NONE = np.empty(0, np.int64)


def sold_out() -> RuleError:
    return RuleError("the buyer already owns its rows, or all but a few")


class Holdings:
    """Rows are given as their positions in the file. A study stands for its buyer."""

    def __init__(self, data: Dataset, offered: np.ndarray, policy: Policy, ledger: Ledger) -> None:
        self._data, self._offered, self._policy, self._ledger = data, offered, policy, ledger
        self._reading, self.size = policy.reading or ReadOptions(), len(offered)
        self._found: dict[bytes, np.ndarray] = {}

    def introduce(self, study: str, buyer: str) -> None:
        self._ledger.once(f"buyer/{study}", fold(buyer).encode)

    def buyer(self, study: str) -> str:
        return (self._ledger.recall(f"buyer/{study}") or b"").decode()

    def paid(self, buyer: str) -> int:
        """The rows of its sales. Unlike the rows that it owns now, that is a public number."""
        stored = self._ledger.recall_all(self._key("owned", buyer)).values()
        return sum(int(load(own)["paid"][0]) for own in stored)

    def seen(self, study: str) -> int:
        """The rows that have ever been in its buyer's sample."""
        return int(self._ledger.recall(self._key("seen", self.buyer(study))) or 0)

    def owned(self, study: str) -> np.ndarray:
        """The rows that its buyer had before this study."""
        earlier = [_NONE]
        for name, rows in self._purchases(study).items():
            if name == study:
                break
            earlier.append(rows)
        return pd.unique(np.concatenate(earlier))

    def bought(self, study: str) -> np.ndarray:
        """The rows that this study has bought."""
        return self._purchases(study).get(study, _NONE)

    def taken(self, study: str) -> np.ndarray:
        """The rows that its buyer has from any study."""
        return np.concatenate([_NONE, *self._purchases(study).values()])

    def record(self, study: str, rows: np.ndarray, paid: int) -> None:
        """Both are the study's totals, which a top-up raises."""
        content = save({"traits": self._traits[rows], "paid": np.array([paid])})
        with self._ledger.transaction():
            studies = list(self._purchases(study))
            place = studies.index(study) if study in studies else len(studies)
            self._ledger.keep(f"{self._key('owned', self.buyer(study))}{place:06}/{study}", content)

    def sample(self, terms: Terms, size: int) -> np.ndarray:
        """The buyer's free sample, of which it always gets the first rows.

        It is drawn by the lot of the buyer's first study, so the seller cannot prepare it. Rows
        that have left the file are replaced.
        """
        key, seen = (self._key(kind, self.buyer(terms.study)) for kind in ("sample", "seen"))
        with self._ledger.transaction():
            stored = self._ledger.recall(key)
            kept = known = self._rows(stored) if stored else _NONE
            if len(kept) >= (size := min(size, len(self._offered))):
                return kept[:size]
            if self._policy.min_update > 1:  # Trainings that differ by only a few rows show those.
                kept = kept[: max(size - MOST_EXTRA_ROWS, 0)]
            order = self._by_lot(terms)
            order = order[np.argsort(np.isin(order, known), kind="stable")]
            rows = pd.unique(np.append(kept, order))[:size]
            self._ledger.keep(key, save({"traits": self._traits[rows]}))
            more = np.count_nonzero(~np.isin(rows, known))
            self._ledger.keep(seen, str(self.seen(terms.study) + more).encode())
        return rows

    @cached_property
    def groups(self) -> np.ndarray | None:
        return groups_of(self._data, self._reading)

    def _by_lot(self, terms: Terms) -> np.ndarray:
        """People come whole, so that few are shown. Rows that a trial may not use come last."""
        rows, labels = self._offered, self._data.labels
        assert labels is not None
        if terms.draw is not None:
            rows = np.random.default_rng(terms.draw).permutation(rows)
        unfit = ~self._data.outside(terms.period)[rows]
        if labels.kind == "classes":
            unfit |= np.bincount(labels.codes)[labels.codes[rows]] < self._policy.fewest_alike
        if self.groups is None:
            return rows[np.argsort(unfit, kind="stable")]
        people = pd.factorize(self.groups[rows])[0]
        most = (self._policy.sample_rows or len(rows)) / _FEWEST_GROUPS
        turns = pd.Series(people).groupby(people).cumcount().to_numpy() // max(most, 1)
        return rows[np.lexsort((people, turns, unfit))]

    def _purchases(self, study: str) -> dict[str, np.ndarray]:
        """The rows of each study of the same buyer, the oldest first."""
        stored = sorted(self._ledger.recall_all(self._key("owned", self.buyer(study))).items())
        return {name.partition("/")[2]: self._rows(marks) for name, marks in stored}

    def _key(self, kind: str, buyer: str) -> str:
        """Rows that teach another label are other goods."""
        return f"{kind}/{key_of(fold(buyer), fold(self._reading.label_in_file))}/"

    @cached_property
    def _traits(self) -> np.ndarray:
        """For each row, its mark and then its likeness (rows, 1 + parts)."""
        rows = people_in(self._data, None)
        return np.column_stack([rows.marks, rows.likeness])[rows.of_row]

    def _rows(self, marks: bytes) -> np.ndarray:
        """Those that are still on offer, in their order. A row may have changed in a few cells."""
        if marks not in self._found:
            stored = load(marks)["traits"]
            rows = np.full(len(stored), -1)
            for wanted, present in zip(stored.T, self._traits.T, strict=True):
                lost, free = np.flatnonzero(rows < 0), self._offered[~np.isin(self._offered, rows)]
                places = _copies(present[free]).get_indexer(_copies(wanted[lost]))
                rows[lost[places >= 0]] = free[places[places >= 0]]
            self._found[marks] = rows[rows >= 0]
        return self._found[marks]


def _copies(values: np.ndarray) -> pd.MultiIndex:
    """Equal values are told apart by their turn."""
    return pd.MultiIndex.from_arrays([values, pd.Series(values).groupby(values).cumcount()])
