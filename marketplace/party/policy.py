"""The owner's rules. The worker enforces them, and no request can change them."""

import math
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from marketplace.config.reading import ReadOptions
from marketplace.config.settings import Guarantee, ModelSettings, ReleaseSettings
from marketplace.errors import broken
from marketplace.federation.messages import PublicKey
from marketplace.files import read_model
from marketplace.formats import upgraded
from marketplace.formats.records import POLICY
from marketplace.plugins import plugin_names
from marketplace.privacy.releases import Release, get_release
from marketplace.records import Frozen
from marketplace.schema import fold

ANY = "*"


class Policy(Frozen):
    format: Literal[6] = 6
    releases: list[str] = ["groups", "dp"]
    min_group: int = Field(10, ge=2)
    max_epsilon: NonNegativeFloat = 8.0  # for any one person, over all studies
    max_delta: NonNegativeFloat = 1e-4
    min_rows: PositiveInt = 10
    min_update: PositiveInt = 50  # rows behind an exact update
    min_bin: PositiveInt = 5  # rows in one bin of a histogram
    max_rows: PositiveInt | None = None
    models: list[str] = ["linear", "mlp", "cnn", "resnet18"]
    encoders: list[str] = []
    price: float | None = Field(None, ge=0, le=1e100)  # of one row
    # Whether rows without any price are given away unasked.
    unpriced: Literal["approval", "free"] = "approval"
    buyers: list[str] | Literal["*"] = "*"
    trusted: list[str] | Literal["*"] = []  # the buyers that get exact studies without approval
    approval: Literal["auto", "manual"] = "auto"
    max_pilot: PositiveInt | None = None
    # The most rows behind all that one buyer gets of exact studies before it pays.
    free_rows: PositiveInt | Literal["all"] = 50
    checks: bool = True  # whether it takes part in the checks against cheating
    require_epsilon: bool = False  # whether a seller joins only studies under a guarantee
    secure_sum: bool = False  # whether it trains only under one
    # The only sellers with which it joins a secure sum, and their keys. Otherwise it keeps each
    # name's first key.
    peers: dict[str, PublicKey] | None = None
    share_noise: bool = False  # whether those peers may add part of its noise
    # The owner's, not the study's: whoever picks the label column learns its values.
    reading: ReadOptions | None = None

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, rules: Any) -> Any:
        return upgraded(rules, POLICY)

    @field_validator("releases")
    @classmethod
    def _known(cls, releases: list[str]) -> list[str]:
        if not set(releases) <= set(known := plugin_names(Release.__module__)):
            raise ValueError(f"choose from {', '.join(known)}")
        return releases

    @model_validator(mode="after")
    def _pilot_can_be_used(self) -> Self:
        if (self.max_pilot or self.min_rows) < self.min_rows:
            raise ValueError("max_pilot is below min_rows, so no trial could be trained")
        if self.share_noise and not self.peers:
            raise ValueError("share_noise needs the other sellers' keys under 'peers'")
        return self

    @property
    def open(self) -> bool:
        """Whether the owner hides nothing from anybody, as where one user holds all the files."""
        return ANY in self.trusted and not self.require_epsilon

    @property
    def fewest_alike(self) -> int:
        """The rows that must share a label, or depart from a usual value, before that shows."""
        return 1 if self.open else min(self.min_group, 3)

    def trusts(self, buyer: str) -> bool:
        return ANY in self.trusted or fold(buyer) in map(fold, self.trusted)

    def selective(self, exact: bool) -> bool:
        """Whether a study needs a request on file, beyond keeping to the other rules."""
        return self.approval == "manual" or ANY not in self.buyers or (exact and not self.open)

    def asks_owner(self, buyer: str, exact: bool) -> bool:
        return self.approval == "manual" or (exact and not self.trusts(buyer))

    @property
    def sample_rows(self) -> int | None:
        """Where the file is silent on `free_rows`, a sample is as large as a training must be."""
        if self.free_rows == "all":
            return None
        if "free_rows" in self.model_fields_set:
            return self.free_rows
        return max(self.free_rows, self.fewest_rows(exact=True))

    def check_sample(self) -> None:
        if (self.sample_rows or math.inf) < (fewest := self.fewest_rows(exact=True)):
            detail = f"it lends {self.free_rows} rows, and its other rules ask {fewest} for a trial"
            raise broken("free_rows", detail)

    def is_gift(self, listed: float | None) -> bool:
        """Whether a sale would be free without the owner having said so. The platform may list."""
        return self.price is None and not listed and self.unpriced == "approval"

    def fewest_rows(self, exact: bool) -> int:
        return max(self.min_rows, self.min_update * exact)

    def check_guarantee(self, guarantee: Guarantee) -> None:
        for name, most in ("epsilon", self.max_epsilon), ("delta", self.max_delta):
            if (asked := getattr(guarantee, name)) > most:
                raise broken(f"max_{name}", f"it allows {most:g}, and {asked:g} is asked")

    def check_buyer(self, buyer: str) -> None:
        if ANY not in self.buyers and fold(buyer) not in map(fold, self.buyers):
            raise broken("buyers", f"it does not sell to '{buyer}'")

    def check_release(self, release: ReleaseSettings) -> None:
        if release.name not in self.releases:
            raise broken("releases", f"release={release.name} is not among {self.releases}")
        get_release(release).check_policy(self)

    def allows(self, model: ModelSettings) -> bool:
        return bool({model.listed_as, ANY} & set(self.models))

    def check_model(self, model: ModelSettings) -> None:
        if not self.allows(model):
            cure = "choose another model=, or ask the owner to add it to that list"
            raise broken("models", f"{model.listed_as} is not among {self.models}; {cure}")

    def forbidden_models(self, wanted: ModelSettings | None) -> list[str]:
        """Among those that a study may train. It refuses one that has no other."""
        candidates = wanted.candidates if wanted else []
        forbids = [model.name for model in candidates if not self.allows(model)]
        if forbids and len(forbids) == len(candidates):
            self.check_model(candidates[0])
        return forbids

    def check_encoder(self, encoder: str | None) -> None:
        if encoder is not None and not {encoder, ANY} & set(self.encoders):
            raise broken("encoders", f"{encoder} is not listed")

    def check_update(self, rows: int) -> None:
        """Of the rows behind an exact update or histogram."""
        self.check_rows(rows)
        if rows < self.min_update:
            raise broken("min_update", f"an exact update needs {self.min_update} rows, not {rows}")

    def check_rows(self, rows: int) -> None:
        if rows < self.min_rows:
            raise broken("min_rows", f"a training needs at least {self.min_rows} rows, not {rows}")
        if self.max_rows is not None and rows > self.max_rows:
            raise broken("max_rows", f"at most {self.max_rows} rows are for sale, not {rows}")


# What a policy on one machine comes to, as far as its file is silent.
ONE_MACHINE = {"trusted": ANY, "min_update": 1, "free_rows": "all", "unpriced": "free"}


def kit_policy() -> Policy:
    """What a new kit starts with. A file that lists no models allows only the networks."""
    return Policy(models=[*Policy().models, "trees"])


def on_one_machine(policy: Policy, free_rows: int | None = None) -> Policy:
    usual = ONE_MACHINE | ({"free_rows": free_rows} if free_rows else {})
    silent = {rule: own for rule, own in usual.items() if rule not in policy.model_fields_set}
    return policy.model_copy(update=silent)


def local_policy(path: Path | None, reading: ReadOptions, free_rows: int | None = None) -> Policy:
    """Where one user holds all the data, nothing is forbidden unless a policy file says so.

    A file that only says how the data is read does not.
    """
    stated = policy = read_model(path, Policy) if path else Policy()
    if path is None or stated.model_fields_set - {"format"} == {"reading"}:
        modes = plugin_names(Release.__module__)
        policy = Policy(releases=modes, min_group=2, min_bin=1, models=[ANY], encoders=[ANY])
    own = stated.reading.model_dump(exclude_unset=True) if stated.reading else {}
    return on_one_machine(policy, free_rows).model_copy(update={"reading": reading.updated(own)})
