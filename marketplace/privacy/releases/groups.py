import json
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from marketplace.errors import broken
from marketplace.federation.messages import ReleaseRequest
from marketplace.ot.measure import Measure
from marketplace.privacy.releases import Release
from marketplace.privacy.releases._owner import Owner, Policy
from marketplace.privacy.summaries import Grouping, group, in_own_units, summarise, without_rarities
from marketplace.schema import Schema


class Groups(Release):
    """The means of groups of similar rows, made so that asking again reveals nothing new.

    Groups are made within blocks of the owner's fixed order of rows, and the ledger keeps both.
    A larger pilot adds a block, and a smaller one is served from the blocks that exist, so no two
    groups ever overlap in part.
    """

    description = (
        "averages of groups of at least {group_size} similar rows. "
        "That carries no formal guarantee."
    )

    def parameters(self) -> dict[str, Any]:
        return {"group_size": self.settings.group_size}

    def check_policy(self, policy: Policy) -> None:
        if self.settings.group_size < policy.min_group:
            raise broken("min_group", f"set release.group_size to {policy.min_group} or more")

    def covered(self, owner: Owner, pilot: int) -> np.ndarray:
        return owner.offered[: self._cuts(owner, pilot)[-1]]

    def summary(
        self, owner: Owner, request: ReleaseRequest, rows: np.ndarray
    ) -> tuple[Measure, np.ndarray]:
        x = owner.features(rows, request.layout)
        grouping = self._grouping(owner, request.layout, x)
        x = without_rarities(x, grouping.groups, owner.policy.fewest_alike)
        return summarise(x, owner.labels(rows, request), grouping), grouping.groups

    def _cuts(self, owner: Owner, pilot: int) -> list[int]:
        """The ends of the blocks that serve this pilot, after a leading 0."""
        size = self.settings.group_size
        if pilot < size:
            raise broken("min_group", f"its {pilot} rows on offer make no group of {size}")
        with owner.ledger.transaction():
            cuts = _kept_cuts(owner)
            if pilot - cuts[-1] >= size:
                cuts.append(pilot)
                owner.ledger.keep(owner.key("cuts"), json.dumps(cuts).encode())
        cuts = [cut for cut in cuts if cut <= len(owner.offered)]
        if len(cuts) < 2:
            raise broken("max_rows", "an earlier release covered more rows than are now on offer")
        return cuts[: np.searchsorted(cuts, pilot) + 1]

    def _grouping(self, owner: Owner, layout: Schema, x: np.ndarray) -> Grouping:
        cuts = [cut for cut in _kept_cuts(owner) if cut <= len(x)]
        labels, size = owner.data.labels, self.settings.group_size
        y = None if labels is None else labels.positions(layout)

        def block(start: int, end: int) -> dict[str, np.ndarray]:
            def make() -> bytes:
                part = None if y is None else y[owner.offered[start:end]]
                own = in_own_units(x[start:end], part, by_column=len(layout.scale) > 1)
                return save(vars(group(*own, min(size, end - start))))

            return load(owner.ledger.once(owner.key("groups", end), make))

        blocks = list(map(block, cuts, cuts[1:]))
        offsets = np.cumsum([0] + [b["groups"].max() + 1 for b in blocks[:-1]])
        groups = np.concatenate([b["groups"] + n for b, n in zip(blocks, offsets, strict=True)])
        return Grouping(groups, np.concatenate([b["classes"] for b in blocks])).at_least(size)


def _kept_cuts(owner: Owner) -> list[int]:
    return json.loads(owner.ledger.recall(owner.key("cuts")) or b"[0]")
