import numpy as np

from marketplace.federation.messages import ReleaseRequest
from marketplace.ot.measure import Measure
from marketplace.privacy.releases import Release
from marketplace.privacy.releases._owner import Owner
from marketplace.privacy.summaries import summarise


class Rows(Release):
    """The paper's release: one point for each row of the pilot."""

    description = "single rows, shifted in a way that the platform can undo."
    warning = "release=rows was used: the platform can rebuild every released row."

    def summary(
        self, owner: Owner, request: ReleaseRequest, rows: np.ndarray
    ) -> tuple[Measure, np.ndarray]:
        x, y = owner.features(rows, request.layout), owner.labels(rows, request)
        return summarise(x, y), np.arange(len(rows))
