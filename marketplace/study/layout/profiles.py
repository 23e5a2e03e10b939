"""What is asked of each party's values, and the vocabulary and scaling that follow from it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from marketplace.check.rare import real_spread
from marketplace.codes import agreed_codes, label_order
from marketplace.config.limits import MOST_CLASSES, too_many_classes
from marketplace.config.settings import DataSettings
from marketplace.errors import InputError, some
from marketplace.federation.messages import Header, ReleaseRequest
from marketplace.federation.profile import (
    ROUGH_ZERO,
    Describe,
    Moments,
    Profile,
    Sketch,
    Terms,
    alike,
)
from marketplace.federation.replies import refuse
from marketplace.notes import Note, note
from marketplace.schema import Column, Schema, Squash, Windows, fold
from marketplace.study.layout.scaling import centre_and_scale, pooled, squash_for, squashed_scaling
from marketplace.study.layout.windows import deep_parties, found_windows, stated_windows
from marketplace.tasks import task_of
from marketplace.tasks._rates import Rates

_PIXELS = (90.0, 80.0)  # the centre and scale of 8-bit images where none may be measured
_LIMIT = 10.0  # scales from the centre, within which training and the distance hold a value


class _Scaled(NamedTuple):
    """How one feature is scaled."""

    centre: float = 0.0
    scale: float = 1.0
    squash: Squash | None = None
    limit: float | None = None


class Profiles(ABC):
    """The buyer comes first in all `headers` and `profiles`."""

    _label_cure: str
    _unnamed: str  # the code of the note on columns in which no category could be named

    def windows(self, data: DataSettings, headers: list[Header]) -> Windows | None:
        """None if all images have 8 bits."""
        return (stated_windows(data) or self._windows(headers)) if deep_parties(headers) else None

    def question(self, data: DataSettings, layout: Schema, terms: Terms, rows: int) -> Describe:
        """What must be asked of the parties. `rows` is the largest party's."""
        numeric = [column.name for column in layout.columns if column.numeric]
        uniform = data.scaling == "auto" and alike(layout.kind, layout.shape)
        shared = len(layout.shape) > 1 or data.scaling == "shared" or uniform
        scaled = data.scaling != "none" and (numeric or not layout.columns)
        return Describe(
            terms=terms,
            task=layout.task,
            labels=layout.discrete,
            categories=[column.name for column in layout.columns if column.categories is not None],
            moments=("shared" if shared else "columns") if scaled else "none",
            columns=numeric,
            windows=layout.windows,
            target=not layout.discrete,
        )

    def complete(
        self, data: DataSettings, layout: Schema, asked: Describe, profiles: dict[str, Profile]
    ) -> Schema:
        """Add one vocabulary and one scaling. The buyer's spelling wins."""
        every = list(profiles.values())
        scaled = (
            [_Scaled()] if data.scaling == "none" else self._scaling(data, layout, asked, every)
        )
        update: dict[str, object] = {"limit": _limit(data, layout, scaled)}
        if layout.columns:
            columns, scaled = _by_column(layout, asked, every, scaled)
            update |= {"columns": columns, "shape": (len(scaled),)}
        update |= {
            "centre": [own.centre for own in scaled],
            "scale": [own.scale for own in scaled],
            "squashed": {number: own.squash for number, own in enumerate(scaled) if own.squash},
            "clipped": {number: own.limit for number, own in enumerate(scaled) if own.limit},
        }
        if layout.discrete:
            labels = agreed_codes([*(own.labels for own in every), data.labels or []])
            if len(labels) > MOST_CLASSES:
                raise InputError(f"the parties name {too_many_classes(len(labels))}")
            if len(labels) < 2:
                raise InputError(f"the parties name fewer than two classes; {self._label_cure}")
            update["labels"] = sorted(labels, key=label_order)
        else:
            centre, scale, *_ = self._target(data, asked, every)
            update |= {"target_centre": centre, "target_scale": scale, "target_limit": _LIMIT}
            if (real := real_spread(every)) and real[0] > scale:
                update |= {"rare_targets": True, "target_scale": real[0], "target_limit": real[1]}
            if isinstance(task_of(layout), Rates):
                update |= _rates(profiles)
        return layout.model_copy(update=update)

    def notes(self, data: DataSettings, release: ReleaseRequest) -> Iterator[Note]:
        """What the profiles could not show."""
        if lost := [column.name for column in release.layout.columns if column.categories == []]:
            yield note(self._unnamed, columns=lost)

    @abstractmethod
    def _windows(self, headers: list[Header]) -> Windows: ...

    @abstractmethod
    def _scaling(
        self, data: DataSettings, layout: Schema, asked: Describe, profiles: list[Profile]
    ) -> list[_Scaled]:
        """One for all numeric features, or one for each."""

    @abstractmethod
    def _target(self, data: DataSettings, asked: Describe, profiles: list[Profile]) -> _Scaled: ...


class ExactProfiles(Profiles):
    """They come with sketches, by which no single cell or seller can spoil a scale."""

    _label_cure, _unnamed = "check data.label", "rare_categories"

    def question(self, data: DataSettings, layout: Schema, terms: Terms, rows: int) -> Describe:
        asked = super().question(data, layout, terms, rows)
        if layout.kind == "images" or (layout.columns and not asked.columns):
            return asked
        by_column = asked.moments == "columns" or not alike(layout.kind, layout.shape)
        return asked.model_copy(update={"sketches": "columns" if by_column else "rows"})

    def _windows(self, headers: list[Header]) -> Windows:
        return found_windows(headers)

    def _scaling(
        self, data: DataSettings, layout: Schema, asked: Describe, profiles: list[Profile]
    ) -> list[_Scaled]:
        parts = _by_feature(profiles)
        if layout.kind == "images":  # Pixels have a fixed range, so none is wild.
            return [_Scaled(*pooled(own)) for own in parts]
        if asked.moments == "shared":
            return [_column(parts[0], [Sketch()] * len(profiles))]
        scaled = [_column(own, [p.sketches[n] for p in profiles]) for n, own in enumerate(parts)]
        return scaled or [_Scaled()]

    def _target(self, data: DataSettings, asked: Describe, profiles: list[Profile]) -> _Scaled:
        sketches = [own.target_sketch or Sketch() for own in profiles]
        return _Scaled(*centre_and_scale([own.target for own in profiles], sketches))


class NoisyProfiles(Profiles):
    """Asking costs epsilon, so nothing is asked that the settings already say."""

    _label_cure, _unnamed = "list them in data.labels", "hidden_categories"

    def question(self, data: DataSettings, layout: Schema, terms: Terms, rows: int) -> Describe:
        asked = super().question(data, layout, terms, rows)
        public = {
            "labels": asked.labels and not data.labels,
            "moments": "none"
            if layout.kind == "images" or _bounds(data, layout)
            else asked.moments,
            "target": asked.target and "label" not in (data.bounds or {}),
        }
        asked = asked.model_copy(update=public)
        if asked.moments == "columns" and not _visible(asked, rows, layout.shape[0]):
            asked = asked.model_copy(update={"moments": "shared"})
        if (asked.moments != "none" or asked.target) and not _visible(asked, rows, 1):
            raise InputError(
                "too few rows to find the data's scale at this epsilon; give public ranges, as in "
                "'data.bounds={features:[0,10]}' (and label:[LOW,HIGH] for a regression)"
            )
        return asked

    def notes(self, data: DataSettings, release: ReleaseRequest) -> Iterator[Note]:
        if release.described.labels:
            yield note("noisy_labels")
        shared = release.described.moments == "shared" and data.scaling != "shared"
        if shared and len(release.layout.shape) == 1:
            yield note("shared_scale")
        yield from super().notes(data, release)

    def _windows(self, headers: list[Header]) -> Windows:
        raise InputError(
            f"the images of {some(deep_parties(headers))} have over 8 bits, and a private release "
            "does not reveal their range; state it with 'data.bounds={features:[BLACK,WHITE]}', "
            "such as [0,4095] for 12 bits"
        )

    def _scaling(
        self, data: DataSettings, layout: Schema, asked: Describe, profiles: list[Profile]
    ) -> list[_Scaled]:
        if layout.kind == "images":
            return [_Scaled(*_PIXELS)]
        if asked.moments == "none":
            return [_from_bound(bound) for bound in _bounds(data, layout) or []] or [_Scaled()]
        parts = _by_feature(profiles)
        names = [f"column '{name}'" for name in asked.columns] or ["the features"] * len(parts)
        return list(map(_under_noise, parts, names))

    def _target(self, data: DataSettings, asked: Describe, profiles: list[Profile]) -> _Scaled:
        if not asked.target:
            return _from_bound((data.bounds or {})["label"])
        return _under_noise([profile.target for profile in profiles], "'label'")


def continued(layout: Schema, earlier: Schema) -> Schema | None:
    """An earlier study's schema if it is for the same task, so that its models read these rows."""

    def task(own: Schema) -> object:
        columns = [(fold(column.name), column.numeric, column.text) for column in own.columns]
        same = {"kind", "task", "labels", "dates", "weighted", "head", "encoder", "encoder_digest"}
        return own.model_dump(include=same), columns or own.shape

    if task(layout) != task(earlier):
        return None
    limit = layout.target_limit and max(layout.target_limit, _LIMIT)
    update = {"limit": layout.limit, "target_limit": limit, "file_order": layout.file_order}
    return earlier.model_copy(update=update)


def with_limits(layout: Schema) -> Schema:
    """A model's file may lack the limit beyond which a label is wild."""
    if layout.discrete or layout.rare_targets or layout.target_limit:
        return layout
    return layout.model_copy(update={"target_limit": _LIMIT})


def _rates(profiles: dict[str, Profile]) -> dict[str, object]:
    """The buyer's baseline, since the model is for its rows; without one, the first seller's."""
    for party, own in profiles.items():
        if own.baseline:
            if (np.diff([(0, 0), *own.baseline], axis=0) <= 0).any():
                raise refuse(party, "its baseline does not rise")
            return {"baseline": own.baseline, "target_centre": 0.0, "target_scale": own.mean_events}
    raise InputError("no party has enough rows with a time above 0 to give a usual rate")


def _by_feature(profiles: list[Profile]) -> list[list[Moments]]:
    return [list(own) for own in zip(*(profile.moments for profile in profiles), strict=True)]


def _by_column(
    layout: Schema, asked: Describe, profiles: list[Profile], numeric: list[_Scaled]
) -> tuple[list[Column], list[_Scaled]]:
    """A table's columns in their order, with their categories, and each feature's scaling."""
    scaling = dict(zip(asked.columns, numeric * len(asked.columns), strict=False))
    columns, scaled = [], []
    for column in sorted(layout.columns, key=lambda c: (c.text is not None, fold(c.name))):
        if column.categories is not None:
            seen = agreed_codes([own.categories.get(column.name, []) for own in profiles])
            column = Column(name=column.name, categories=sorted(seen))
        scaled += [scaling[column.name]] if column.numeric else [_Scaled()] * column.width
        columns.append(column)
    if not scaled:
        raise InputError("no column has numbers, or a category common enough to be named")
    return columns, scaled


def _bounds(data: DataSettings, layout: Schema) -> list[tuple[float, float]] | None:
    """The public bounds of the numeric features, if every one has them."""
    given = {fold(name): bound for name, bound in (data.bounds or {}).items()}
    names = [fold(c.name) for c in layout.columns if c.numeric] or ["features"]
    found = [given.get(name) or given.get("features") for name in names]
    return [bound for bound in found if bound] if all(found) else None


def _visible(asked: Describe, rows: int, histograms: int) -> bool:
    """Roughly, whether a bucket with a third of the rows would stand out. Asking costs epsilon."""
    release = asked.terms.release
    multiplier = math.sqrt(1.4 * math.log(1 / release.delta)) / release.epsilon
    return rows / 3 > 4.5 * multiplier * math.sqrt(4 * histograms * asked.parts)


def _from_bound(bound: tuple[float, float]) -> _Scaled:
    return _Scaled((bound[0] + bound[1]) / 2, (bound[1] - bound[0]) / 4)


def check_counts(layout: Schema, asked: Describe, profiles: dict[str, Profile]) -> None:
    columns = len(asked.columns) or layout.shape[0]
    counts = {"columns": columns, "shared": 1, "rows": 1, "none": 0, None: 0}
    for party, profile in profiles.items():
        for found, wanted in (profile.moments, asked.moments), (profile.sketches, asked.sketches):
            if len(found) != counts[wanted]:
                raise refuse(party, f"it describes {len(found)} features, not {counts[wanted]}")


def _under_noise(parts: list[Moments], what: str) -> _Scaled:
    """Noise hides rare values, so a column that showed only zeros may hold anything."""
    if not any(part.count for part in parts):
        raise InputError(
            f"too few rows to find the scale of {what} at this epsilon; give its public "
            "range in data.bounds"
        )
    seen = [part for part in parts if part.count and part.mean**2 + part.variance > ROUGH_ZERO**2]
    if not seen:
        return _Scaled(limit=_LIMIT)
    return _Scaled(*centre_and_scale(seen, [Sketch()] * len(seen)))


def _column(parts: list[Moments], sketches: list[Sketch]) -> _Scaled:
    """A model must cope with strays where the buyer has them, since its new rows will too."""
    limit = _LIMIT if 0 < sketches[0].tame < sketches[0].known else None
    if squash := squash_for(sketches):
        return _Scaled(*squashed_scaling(squash, sketches), squash, limit)
    return _Scaled(*centre_and_scale(parts, sketches), None, limit)


def _limit(data: DataSettings, layout: Schema, scaled: list[_Scaled]) -> float | None:
    """Where features share one scale, a single one may honestly hold all of their variance."""
    if data.scaling == "none" or layout.kind == "images":
        return None
    numeric = sum(c.numeric for c in layout.columns) if layout.columns else math.prod(layout.shape)
    return _LIMIT * max(math.sqrt(numeric / len(scaled)) / 2, 1) if numeric else None
