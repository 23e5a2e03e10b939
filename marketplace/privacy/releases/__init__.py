"""What a party tells the platform about its rows. The file NAME.py here defines `release=NAME`.

A release has two parts. The *profile* gives the names and scales from which the parties agree on
one schema. The *summary* is a set of weighted points, from which the platform measures distances.

Both sides load these files, so they import no reader: rows come in through `Owner`.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from marketplace.check.survey import Survey
from marketplace.config.settings import DataSettings, ReleaseSettings
from marketplace.federation.messages import ReleaseRequest
from marketplace.federation.profile import Describe, Profile, Question
from marketplace.ot.measure import Measure
from marketplace.plugins import load_plugin
from marketplace.privacy.releases._owner import Owner, Policy
from marketplace.schema import Schema


class Release(ABC):
    # What the report says that each party released. It is formatted with `parameters()`.
    description: str
    warning: str | None = None  # a note for the buyer
    # Whether it spends epsilon. Its profile is then noisy, so the platform asks for as little of
    # it as it can, and a local party's ledger is kept from one study to the next.
    private = False
    # Added to the spread of the buyer's points, which is the unit of the charges for wrong names.
    hidden_spread = 0.0

    def __init__(self, settings: ReleaseSettings) -> None:
        self.settings = settings

    # These run at the party.

    def check_policy(self, policy: Policy) -> None:  # noqa: B027
        """Raise `broken(rule, detail)` if the owner's policy forbids these settings."""

    def covered(self, owner: Owner, pilot: int) -> np.ndarray:
        """The rows that the release describes."""
        return owner.offered[:pilot]

    @abstractmethod
    def summary(
        self, owner: Owner, request: ReleaseRequest, rows: np.ndarray
    ) -> tuple[Measure, np.ndarray]:
        """The points to send, and for each of `rows` the point that stands for it, or -1."""

    def profile(self, owner: Owner, asked: Describe, rows: np.ndarray) -> Profile:
        least = max(owner.policy.min_group, min(self.settings.group_size, len(rows)))
        return exact_profile(owner, asked, rows, least)

    # These run at the platform.

    def check_data(self, data: DataSettings) -> None:  # noqa: B027
        """Raise `InputError` if the release cannot work with these settings."""

    def width(self, layout: Schema, labelled: bool) -> int:
        """The number of coordinates of a point that `summarise` makes."""
        if not labelled:
            return layout.feature_width
        return 3 * layout.feature_width if layout.discrete else layout.feature_width + 1

    def names_classes(self, layout: Schema, labelled: bool) -> bool:
        """Whether each point is sent with its class, as one coordinate beyond `width`."""
        return self.settings.by_name and labelled and layout.discrete

    def most_points(self, layout: Schema, stock: int) -> int:
        return stock

    def parameters(self) -> dict[str, Any]:
        """Its `group_size`, `epsilon` and `delta` in result.json, as far as they apply."""
        return {}

    def as_rows(self, points: np.ndarray, layout: Schema) -> np.ndarray:
        """The rows (n, features) that the audit takes these points to stand for."""
        return points[:, : layout.feature_width]


def exact_profile(owner: Owner, asked: Question, rows: np.ndarray, least: int) -> Profile:
    """Exact figures of the columns, and the categories that `least` of these rows share."""
    categories = {}
    for name in asked.categories:
        names, counts = np.unique(owner.data.texts(name)[rows], return_counts=True)
        categories[name] = [n for n in names[counts >= least].tolist() if n]
    classes = owner.class_names() if asked.labels else []
    survey = Survey(owner.data, owner.offered, asked, least, owner.policy.min_group)
    return survey.profile(rows).model_copy(update={"labels": classes, "categories": categories})


def release_class(name: str) -> type[Release]:
    return load_plugin(Release, "release", name)


def get_release(settings: ReleaseSettings) -> Release:
    return release_class(settings.name)(settings)
