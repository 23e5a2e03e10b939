"""A party's rows, rules and records, as a release sees them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from marketplace.config.limits import MOST_CLASSES, too_many_classes
from marketplace.config.reading import ReadOptions
from marketplace.config.settings import Guarantee
from marketplace.data.dataset import Dataset
from marketplace.data.encoder import distance_inputs
from marketplace.errors import RefusalError, RuleError
from marketplace.federation.messages import ReleaseRequest
from marketplace.federation.profile import Describe, Profile, Terms
from marketplace.ot.measure import Measure, interpolate, shared_measure
from marketplace.party.account import Account, Make
from marketplace.party.holdings import Holdings
from marketplace.party.ledger import Ledger
from marketplace.party.policy import Policy
from marketplace.party.reading import FixedReading, fixed_reading, settle_reading
from marketplace.party.register import Register
from marketplace.privacy.releases import get_release
from marketplace.schema import Schema, held
from marketplace.seeds import key_of


@dataclass(frozen=True)
class Owner:
    """`offered` lists the rows that may be described, in the party's fixed order."""

    data: Dataset
    offered: np.ndarray
    policy: Policy
    ledger: Ledger
    scope: str = ""  # of its fixed reading, if that is under a buyer's own rules

    def profile(self, asked: Describe, pilot: int) -> Profile:
        if not asked.parts:
            return Profile()
        release = get_release(asked.terms.release)
        owner = replace(self, data=self.data.windowed(asked.windows)) if asked.windows else self
        return release.profile(owner, asked, release.covered(self, pilot))

    def release(self, request: ReleaseRequest, pilot: int) -> Measure:
        """The release's summary, moved towards the shared measure (eq. 6), as it travels."""
        settings, release = request.terms.release, get_release(request.terms.release)
        measure, _ = release.summary(self, request, release.covered(self, pilot))
        width = measure.points.shape[1]
        shared = shared_measure(request.terms.seed, settings.k, width, settings.sigma)
        moved = interpolate(measure, shared, settings.t)
        if release.names_classes(request.layout, request.terms.labelled):
            return moved.packed()
        return Measure(moved.points, moved.mass)

    def features(self, rows: np.ndarray, layout: Schema) -> np.ndarray:
        """The scaled features (n, d) on which distances are measured."""
        return held(distance_inputs(self.data, rows, layout), layout.limit)

    def labels(self, rows: np.ndarray, request: ReleaseRequest) -> np.ndarray | None:
        """Class numbers or standardised targets (n,), or None if the buyer has no labels."""
        if self.data.labels is None or not request.terms.labelled:
            return None
        return self.data.labels.positions(request.layout)[rows]

    def class_names(self) -> list[str]:
        """A name that hardly any rows share would give those rows' labels away."""
        if (labels := self.data.labels) is None:
            return []
        if labels.kind != "classes" and len(labels.names) > max(20, self.data.rows / 2):
            raise RefusalError(
                "most rows have a label of their own, so they are no classes; "
                "check data.label, data.task and metric"
            )
        names = list(compress(labels.names, np.bincount(labels.codes) >= self.policy.fewest_alike))
        if len(names) > MOST_CLASSES:
            raise RefusalError(f"it has {too_many_classes(len(names))}")
        return names

    @cached_property
    def register(self) -> Register:
        return Register(self.data, self.offered, self.policy, self.ledger)

    @cached_property
    def holdings(self) -> Holdings:
        return Holdings(self.data, self.offered, self.policy, self.ledger)

    def account(self, study: str, guarantee: Guarantee) -> Account:
        """No noisy answer comes from a reading that one person's rows could tip."""
        if self.doubts():
            raise RuleError("its owner has yet to check how its file is read: `fedmarket confirm`")
        return Account(self.register, self.holdings, self.ledger, self.policy, study, guarantee)

    def doubts(self) -> list[str]:
        """The owner may confirm the reading while the worker runs."""
        reading = self._reading
        return (
            (reading.doubts and fixed_reading(self.ledger.folder, self.scope)) or reading
        ).doubts

    @cached_property
    def _reading(self) -> FixedReading:
        return settle_reading(
            self.ledger.folder, self.data, self.policy.reading or ReadOptions(), self.scope
        )

    def noisy(self, terms: Terms, key: str, share: float, most: int, make: Make) -> bytes:
        """An answer of a private release, on at most so many people. It is paid for only once."""
        return self.account(terms.study, terms.release.guarantee).release(key, share, most, make)

    def key(self, kind: str, *parts: Any) -> str:
        """A key in the ledger for something that was made from this very data."""
        return key_of(kind, self.data.fingerprint, *parts)
