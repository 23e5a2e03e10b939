"""What is asked of each party's values, and the vocabulary and scaling that follow from it."""

import math
from typing import NamedTuple

from marketplace.config.settings import DataSettings
from marketplace.errors import InputError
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
from marketplace.privacy.releases import release_class
from marketplace.schema import Column, Schema, Squash, fold, label_key, label_order
from marketplace.study.scaling import centre_and_scale, pooled, squash_for, squashed_scaling

_PIXELS = (90.0, 80.0)  # the centre and scale of 8-bit images where none may be measured
_LIMIT = 10.0  # scales from the centre, within which training and the distance hold a value


class _Scaled(NamedTuple):
    """How one feature is scaled."""

    centre: float = 0.0
    scale: float = 1.0
    squash: Squash | None = None
    limit: float | None = None


def _bounds(data: DataSettings, layout: Schema) -> list[tuple[float, float]] | None:
    """The public bounds of the numeric features, if every one has them."""
    given = {fold(name): bound for name, bound in (data.bounds or {}).items()}
    names = [fold(c.name) for c in layout.columns if c.numeric] or ["features"]
    found = [given.get(name) or given.get("features") for name in names]
    return [bound for bound in found if bound] if all(found) else None


def question(data: DataSettings, layout: Schema, terms: Terms, rows: int) -> Describe:
    """What must be asked of the parties. Under dp, nothing that the settings already say.

    `rows` is the largest party's, which decides what can be found under noise.
    """
    private = release_class(terms.release.name).private
    numeric = [column.name for column in layout.columns if column.numeric]
    scaled = data.scaling != "none" and (numeric or not layout.columns)
    uniform = alike(layout.kind, layout.shape)
    shared = (
        len(layout.shape) > 1 or data.scaling == "shared" or (data.scaling == "auto" and uniform)
    )
    asked = scaled and not (private and (layout.kind == "images" or _bounds(data, layout)))
    sketched = not private and layout.kind != "images" and (numeric or not layout.columns)
    by_column = not uniform or (asked and not shared)
    wanted = Describe(
        terms=terms,
        task=layout.task,
        labels=layout.task == "classification" and not (private and data.labels),
        categories=[column.name for column in layout.columns if column.categories is not None],
        moments=("shared" if shared else "columns") if asked else "none",
        columns=numeric,
        windows=layout.windows,
        target=layout.task == "regression" and not (private and "label" in (data.bounds or {})),
        sketches=("columns" if by_column else "rows") if sketched else None,
    )
    if private and wanted.moments == "columns" and not _visible(wanted, rows, layout.shape[0]):
        wanted = wanted.model_copy(update={"moments": "shared"})
    if private and (wanted.moments != "none" or wanted.target) and not _visible(wanted, rows, 1):
        raise InputError(
            "too few rows to find the data's scale at this epsilon; give public ranges, as in "
            "'data.bounds={features:[0,10]}' (and label:[LOW,HIGH] for a regression)"
        )
    return wanted


def _visible(asked: Describe, rows: int, histograms: int) -> bool:
    """Roughly, whether a bucket with a third of the rows would stand out. Asking costs epsilon."""
    release = asked.terms.release
    multiplier = math.sqrt(1.4 * math.log(1 / release.delta)) / release.epsilon
    return rows / 3 > 4.5 * multiplier * math.sqrt(4 * histograms * asked.parts)


def _from_bound(bound: tuple[float, float]) -> _Scaled:
    return _Scaled((bound[0] + bound[1]) / 2, (bound[1] - bound[0]) / 4)


def _check_counts(layout: Schema, asked: Describe, profiles: dict[str, Profile]) -> None:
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


def _scaling(
    data: DataSettings, layout: Schema, asked: Describe, profiles: list[Profile]
) -> list[_Scaled]:
    """One for all numeric features, or one for each."""
    private = release_class(asked.terms.release.name).private
    if data.scaling == "none":
        return [_Scaled()]
    if layout.kind == "images" and private:
        return [_Scaled(*_PIXELS)]
    if asked.moments == "none":
        return [_from_bound(bound) for bound in _bounds(data, layout) or []] or [_Scaled()]
    parts = [list(own) for own in zip(*(profile.moments for profile in profiles), strict=True)]
    if private:
        names = [f"column '{name}'" for name in asked.columns] or ["the features"] * len(parts)
        return list(map(_under_noise, parts, names))
    if layout.kind == "images":  # Pixels have a fixed range, so none is wild.
        return [_Scaled(*pooled(own)) for own in parts]
    if asked.moments == "shared":
        return [_column(parts[0], [Sketch()] * len(profiles))]
    return [_column(own, [p.sketches[n] for p in profiles]) for n, own in enumerate(parts)]


def _target(data: DataSettings, asked: Describe, profiles: list[Profile]) -> _Scaled:
    if not asked.target:
        return _from_bound((data.bounds or {})["label"])
    parts = [profile.target for profile in profiles]
    if release_class(asked.terms.release.name).private:
        return _under_noise(parts, "'label'")
    return _Scaled(*centre_and_scale(parts, [p.target_sketch or Sketch() for p in profiles]))


def _limit(data: DataSettings, layout: Schema, scaled: list[_Scaled]) -> float | None:
    """Where features share one scale, a single one may honestly hold all of their variance."""
    if data.scaling == "none" or layout.kind == "images":
        return None
    numeric = sum(c.numeric for c in layout.columns) if layout.columns else math.prod(layout.shape)
    return _LIMIT * max(math.sqrt(numeric / len(scaled)) / 2, 1) if numeric else None


def complete(
    data: DataSettings, layout: Schema, asked: Describe, profiles: dict[str, Profile]
) -> Schema:
    """Add one vocabulary and one scaling. The buyer's profile comes first, so its spelling wins."""
    private = release_class(asked.terms.release.name).private
    _check_counts(layout, asked, profiles)
    scaled = _scaling(data, layout, asked, list(profiles.values()))
    update: dict[str, object] = {"limit": _limit(data, layout, scaled)}
    if layout.columns:
        scaling = dict(zip(asked.columns, scaled * len(asked.columns), strict=False))
        columns, scaled = [], []
        for column in sorted(layout.columns, key=lambda c: (c.text is not None, fold(c.name))):
            if column.numeric:
                scaled.append(scaling[column.name])
            elif column.text is not None:
                scaled += [_Scaled()] * column.text.width
            else:
                seen = {c for p in profiles.values() for c in p.categories.get(column.name, [])}
                column = Column(name=column.name, categories=sorted(seen))
                scaled += [_Scaled()] * len(seen)
            columns.append(column)
        if not scaled:
            raise InputError("no column has numbers, or a category common enough to be named")
        update |= {"columns": columns, "shape": (len(scaled),)}
    update |= {
        "centre": [own.centre for own in scaled],
        "scale": [own.scale for own in scaled],
        "squashed": {number: own.squash for number, own in enumerate(scaled) if own.squash},
        "clipped": {number: own.limit for number, own in enumerate(scaled) if own.limit},
    }
    if layout.task == "classification":
        named = [label for profile in profiles.values() for label in profile.labels]
        spelling = {label_key(label): label for label in reversed([*named, *(data.labels or [])])}
        if len(spelling) < 2:
            cure = "list them in data.labels" if private else "check data.label"
            raise InputError(f"the parties name fewer than two classes; {cure}")
        update["labels"] = sorted(spelling.values(), key=label_order)
    else:
        centre, scale, *_ = _target(data, asked, list(profiles.values()))
        update |= {"target_centre": centre, "target_scale": scale, "target_limit": _LIMIT}
    return layout.model_copy(update=update)
