"""Everything that a party says about its rows, made so that asking again reveals nothing new."""

import json

import numpy as np
from safetensors.numpy import load, save

from marketplace.data.dataset import Dataset
from marketplace.data.encoder import distance_inputs
from marketplace.errors import RefusalError
from marketplace.federation.messages import Describe, Moments, Profile, Release, Terms
from marketplace.ot.measure import Measure, interpolate, shared_measure
from marketplace.party.ledger import Ledger, key_of
from marketplace.party.policy import Policy, broken
from marketplace.privacy.summaries import Grouping, group, in_own_units, summarise

DP_ROWS = 20_000  # a private release reads all the rows on offer, up to this many


class Releaser:
    """`offered` lists the rows that may be described, in the party's fixed order.

    Groups are made within blocks of that order, and the ledger keeps both. A larger pilot adds
    a block, and a smaller one is served from those there are, so no two groups ever overlap.
    """

    def __init__(self, data: Dataset, offered: np.ndarray, policy: Policy, ledger: Ledger) -> None:
        self.data, self.offered, self.policy, self.ledger = data, offered, policy, ledger

    def profile(self, asked: Describe, pilot: int) -> Profile:
        if not asked.parts:
            return Profile()
        if asked.terms.release.name == "dp":
            return self._private_profile(asked, pilot)
        rows = self.covered(asked.terms, pilot)
        least = max(self.policy.min_group, min(asked.terms.release.group_size, len(rows)))
        labels, categories, moments, target = self.data.labels, {}, [], Moments()
        for name in asked.categories:
            names, counts = np.unique(self.data.texts(name)[rows], return_counts=True)
            categories[name] = [n for n in names[counts >= least].tolist() if n]
        if asked.moments != "none":
            x = self.data.numbers(rows, asked.columns)
            moments = [_moments(c, least) for c in (x.T if asked.moments == "columns" else [x])]
        if asked.target and labels is not None and labels.numbers is not None:
            target = _moments(labels.numbers[rows], least)
        return Profile(
            labels=self._label_names(asked.labels),
            categories=categories,
            moments=moments,
            target=target,
        )

    def _label_names(self, wanted: bool) -> list[str]:
        labels = self.data.labels
        if not wanted or labels is None:
            return []
        if labels.kind != "classes" and len(labels.names) > max(20, self.data.rows / 2):
            raise RefusalError(
                "most rows have a label of their own, so they are no classes; "
                "check data.label and data.task"
            )
        return labels.names

    def covered(self, terms: Terms, pilot: int) -> np.ndarray:
        """The rows that a release under these terms describes."""
        if terms.release.name == "dp":
            return self.offered[:DP_ROWS]
        return self.offered[
            : pilot if terms.release.name == "rows" else self._cuts(terms, pilot)[-1]
        ]

    def release(self, asked: Release, pilot: int) -> Measure:
        """Eq. 6, applied to the rows, their groups, or their private summary."""
        release, rows = asked.terms.release, self.covered(asked.terms, pilot)
        if release.name == "dp":
            stored = self._private_summary(asked, rows)
            measure = Measure(stored["points"], stored["mass"])
        else:
            x = distance_inputs(self.data, rows, asked.layout)
            grouping = self._grouping(asked, pilot, x) if release.name == "groups" else None
            measure = summarise(x, self._labels(asked, rows), grouping)
        shared = shared_measure(asked.terms.seed, release.k, measure.points.shape[1], release.sigma)
        return interpolate(measure, shared, release.t)

    def points_of_rows(self, asked: Release, pilot: int) -> tuple[np.ndarray, np.ndarray]:
        """The covered rows, and the released point that stands for each, or -1 if none does."""
        rows, mode = self.covered(asked.terms, pilot), asked.terms.release.name
        if mode == "rows":
            return rows, np.arange(len(rows))
        if mode == "dp":
            return rows, self._private_summary(asked, rows)["point_of_row"]
        x = distance_inputs(self.data, rows, asked.layout)
        return rows, self._grouping(asked, pilot, x).groups

    def _labels(self, asked: Release, rows: np.ndarray) -> np.ndarray | None:
        if self.data.labels is None or not asked.terms.labelled:
            return None
        return self.data.labels.under(asked.layout)[rows]

    def _cuts(self, terms: Terms, pilot: int) -> list[int]:
        """The ends of the blocks that serve this pilot."""
        key, size = key_of("cuts", self.data.fingerprint), terms.release.group_size
        if pilot < size:
            raise broken("min_group", f"its {pilot} rows on offer make no group of {size}")
        with self.ledger.transaction():
            cuts = json.loads(self.ledger.recall(key) or b"[0]")
            if pilot - cuts[-1] >= size:
                cuts.append(pilot)
                self.ledger.keep(key, json.dumps(cuts).encode())
        cuts = [cut for cut in cuts if cut <= len(self.offered)]
        if len(cuts) < 2:
            raise broken("max_rows", "an earlier release covered more rows than are now on offer")
        return cuts[: np.searchsorted(cuts, pilot) + 1]

    def _grouping(self, asked: Release, pilot: int, x: np.ndarray) -> Grouping:
        cuts, size = self._cuts(asked.terms, pilot), asked.terms.release.group_size
        y = None if self.data.labels is None else self.data.labels.under(asked.layout)[self.offered]

        def block(start: int, end: int) -> dict[str, np.ndarray]:
            def make() -> bytes:
                part = None if y is None else y[start:end]
                own = in_own_units(x[start:end], part, by_column=len(asked.layout.scale) > 1)
                return save(vars(group(*own, min(size, end - start))))

            return load(self.ledger.once(key_of("groups", self.data.fingerprint, end), make))

        blocks = list(map(block, cuts, cuts[1:]))
        offsets = np.cumsum([0] + [b["groups"].max() + 1 for b in blocks[:-1]])
        groups = np.concatenate([b["groups"] + n for b, n in zip(blocks, offsets, strict=True)])
        return Grouping(groups, np.concatenate([b["classes"] for b in blocks])).at_least(size)

    def _private_key(self, asked: Describe) -> str:
        release, rows = asked.terms.release, len(self.offered[:DP_ROWS])
        question = asked.model_dump_json(exclude={"terms"})
        return key_of("dp", self.data.fingerprint, rows, release.epsilon, release.delta, question)

    def _private_profile(self, asked: Describe, pilot: int) -> Profile:
        from marketplace.privacy import private

        key, terms = self._private_key(asked), asked.terms

        def make() -> bytes:
            self.ledger.charge(terms.study, terms.release, self.policy, unused=key)
            budget = private.Budget(terms.release.epsilon, terms.release.delta)
            rows, share = self.covered(terms, pilot), budget.part(private.PROFILE_SHARE)
            profile = private.private_profile(self.data, rows, asked, share)
            return profile.model_dump_json().encode()

        return Profile.model_validate_json(self.ledger.once(key, make))

    def _private_summary(self, asked: Release, rows: np.ndarray) -> dict[str, np.ndarray]:
        from marketplace.privacy import private

        terms, layout = asked.terms, asked.layout
        # Under this request's own terms, so that it can redeem only what was paid at its price.
        paid = self._private_key(asked.described.model_copy(update={"terms": terms}))

        def make() -> bytes:
            if not self.ledger.redeem(paid):
                self.ledger.charge(terms.study, terms.release, self.policy)
            share = 1 - private.PROFILE_SHARE if asked.described.parts else 1
            budget = private.Budget(terms.release.epsilon, terms.release.delta, share)
            z, y = private.mapped(self.data, rows, layout), self._labels(asked, rows)
            measure, kept = private.private_summary(z, y, layout, budget)
            cells = private.cells_of(z, y, layout)[0]
            point_of_row = np.where(np.isin(cells, kept), np.searchsorted(kept, cells), -1)
            return save({**vars(measure), "point_of_row": point_of_row})

        key = key_of(paid, layout.model_dump_json(exclude={"head"}), terms.labelled)
        return load(self.ledger.once(key, make))


def _moments(values: np.ndarray, least: int) -> Moments:
    known = values[~np.isnan(values)]
    if len(known) < least:
        return Moments()
    return Moments(count=len(known), mean=known.mean(), variance=known.var())
