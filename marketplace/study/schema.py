"""One schema for all parties, from their headers and profiles and without any of their rows."""

import math
from collections import Counter

import numpy as np

from marketplace.config.settings import DataSettings, Settings
from marketplace.errors import InputError
from marketplace.federation.messages import Describe, Header, Moments, Profile, Terms
from marketplace.federation.replies import refuse
from marketplace.learning.metrics import get_metric, metric_names
from marketplace.privacy.releases import release_class
from marketplace.records import Task
from marketplace.schema import Column, Schema, fold, label_key, label_order

_WIDE = 256  # unnamed features beyond which they are taken to share one unit, as pixels do
_PIXELS = (90.0, 80.0)  # the centre and scale of 8-bit images where none may be measured
_LARGEST_SIDE = 64  # of images whose size no setting and no array fixes


def outline(settings: Settings, headers: list[Header]) -> Schema:
    """The schema without its statistics. The buyer's header comes first."""
    tables = [header for header in headers if header.kind == "table"]
    columns = _columns(tables) if tables else []
    arrays = [header for header in headers if header.kind != "table"]
    if tables and arrays and any(column.categories is not None for column in columns):
        raise InputError(
            f"'{arrays[0].name}' has an array without column names, but '{tables[0].name}' has "
            "columns of text; give every party a table"
        )
    shape = _shape(settings.data, headers, len(columns))
    images = all(header.kind == "images" for header in headers)
    encoder = settings.features.encoder
    if encoder is not None and not images:
        raise InputError("features=encoder needs 8-bit images from every party")
    if len({header.encoder_width for header in headers}) > 1:
        raise InputError(f"the parties hold different models under the name {encoder}")
    return Schema(
        kind="table" if tables else "images" if images else "array",
        shape=shape,
        task=_task(settings, headers),
        columns=columns,
        array_order=[c.name for c in columns if all(c.categories is None for c in columns)],
        encoder=encoder,
        encoder_width=headers[0].encoder_width,
        head=encoder is not None and settings.model.dense,
    )


def _columns(tables: list[Header]) -> list[Column]:
    """A column that any party takes for an id is left out by all."""
    left_out = {fold(name) for table in tables for name in table.left_out}
    kinds = {t.name: {fold(name): kind for name, kind in t.columns.items()} for t in tables}
    names: dict[str, tuple[str, str]] = {}
    for table in tables:
        for name in table.columns:
            if fold(name) not in left_out:
                names.setdefault(fold(name), (name, table.name))
    columns = []
    for key, (name, owner) in names.items():
        if lacking := [party for party, own in kinds.items() if key not in own]:
            cure = f"add it, or leave it out with data.ignore=[{name}]"
            if any(table.name == owner and table.labels == "none" for table in tables):
                cure = f"if that is its label, name it as the sellers do; else {cure}"
            raise InputError(f"'{lacking[0]}' has no column '{name}', which '{owner}' has; {cure}")
        by_kind = {own[key]: party for party, own in kinds.items()}
        if True in by_kind and False in by_kind:
            raise InputError(
                f"column '{name}' holds numbers at '{by_kind[True]}' but text at "
                f"'{by_kind[False]}'; correct it, or set data.categorical=[{name}]"
            )
        columns.append(Column(name=name, categories=[] if False in by_kind else None))
    if not columns:
        raise InputError("no feature columns are left once ids are set aside; see data.keep")
    return columns


def _shape(data: DataSettings, headers: list[Header], columns: int) -> tuple[int, ...]:
    fixed = {
        h.name: (columns,) if h.kind == "table" else h.shape for h in headers if not h.resizable
    }
    folders = [header for header in headers if header.resizable]
    if not fixed:
        height, width = folders[0].shape[1:]
        shrink = min(1, _LARGEST_SIDE / max(height, width))
        sides = [data.image_size or max(round(side * shrink), 1) for side in (height, width)]
        return (max(header.shape[0] for header in folders), *sides)
    common = Counter(fixed.values()).most_common(1)[0][0]
    example = next(name for name, shape in fixed.items() if shape == common)
    for name, shape in fixed.items():
        if shape != common:
            raise InputError(
                f"the rows of '{name}' have shape {shape}, but those of '{example}' have shape "
                f"{common}; all parties need the same features"
            )
    eight_bit = [header for header in headers if header.kind == "images"]
    if eight_bit and (other := next((h for h in headers if h.kind != "images"), None)):
        raise InputError(
            f"'{eight_bit[0].name}' has 8-bit images, but '{other.name}' has other numbers; "
            "save all parties' rows in one type"
        )
    return common


def _task(settings: Settings, headers: list[Header]) -> Task:
    labelled = [header for header in headers if header.labels != "none"]
    kinds = {header.labels for header in labelled}
    by_metric = get_metric(settings.metric).task if settings.metric else None
    task = settings.data.task or by_metric
    doubtful = {"scattered", "classes"} <= kinds or (
        "unclear" in kinds and "scattered" not in kinds
    )
    if task is None and doubtful and not kinds & {"numbers", "text"}:
        raise InputError(
            "the labels are many whole numbers, which may be classes or quantities; "
            "set data.task=classification or data.task=regression"
        )
    task = task or ("regression" if kinds & {"numbers", "scattered"} else "classification")
    if by_metric not in (None, task):
        raise InputError(f"metric={settings.metric} does not apply to {task}; {_metrics_for(task)}")
    if task == "regression" and (odd := [h.name for h in labelled if h.labels == "text"]):
        fault = f"regression needs numbers as labels, but those of '{odd[0]}' are text"
        if by_metric:
            fault = f"metric={settings.metric} is for quantities: {fault}"
            fault += f"; {_metrics_for('classification')}"
        raise InputError(fault)
    return task


def _metrics_for(task: Task) -> str:
    return f"choose from {', '.join(metric_names(task))}"


def _bounds(data: DataSettings, layout: Schema) -> list[tuple[float, float]] | None:
    """The public bounds of the numeric features, if every one has them."""
    given = {fold(name): bound for name, bound in (data.bounds or {}).items()}
    names = [fold(c.name) for c in layout.columns if c.categories is None] or ["features"]
    found = [given.get(name) or given.get("features") for name in names]
    return [bound for bound in found if bound] if all(found) else None


def question(data: DataSettings, layout: Schema, terms: Terms, rows: int) -> Describe:
    """What must be asked of the parties. Under dp, nothing that the settings already say.

    `rows` is the largest party's, which decides what can be found under noise.
    """
    private = release_class(terms.release.name).private
    numeric = [column.name for column in layout.columns if column.categories is None]
    scaled = data.scaling != "none" and (numeric or not layout.columns)
    alike = len(layout.shape) > 1 or (layout.kind == "array" and layout.shape[0] >= _WIDE)
    shared = len(layout.shape) > 1 or data.scaling == "shared" or (data.scaling == "auto" and alike)
    asked = scaled and not (private and (layout.kind == "images" or _bounds(data, layout)))
    wanted = Describe(
        terms=terms,
        task=layout.task,
        labels=layout.task == "classification" and not (private and data.labels),
        categories=[column.name for column in layout.columns if column.categories is not None],
        moments=("shared" if shared else "columns") if asked else "none",
        columns=numeric,
        target=layout.task == "regression" and not (private and "label" in (data.bounds or {})),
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


def _pooled(parts: list[Moments], what: str, private: bool) -> tuple[float, float]:
    """The mean and standard deviation of all parties' values together."""
    count = sum(part.count for part in parts)
    if not count:
        if private:
            raise InputError(
                f"too few rows to find the scale of {what} at this epsilon; give its public "
                "range in data.bounds"
            )
        return 0.0, 1.0
    mean = sum(part.count * part.mean for part in parts) / count
    variance = sum(part.count * (part.variance + (part.mean - mean) ** 2) for part in parts) / count
    deviation = math.sqrt(variance)
    return mean, deviation if deviation > 1e-9 * abs(mean) else abs(mean) or 1.0


def _from_bound(bound: tuple[float, float]) -> tuple[float, float]:
    return (bound[0] + bound[1]) / 2, (bound[1] - bound[0]) / 4


def _scaling(
    data: DataSettings, layout: Schema, asked: Describe, profiles: dict[str, Profile]
) -> list[tuple[float, float]]:
    """(centre, scale): one pair for all numeric features, or one for each."""
    private = release_class(asked.terms.release.name).private
    if data.scaling == "none":
        return [(0.0, 1.0)]
    if layout.kind == "images" and private:
        return [_PIXELS]
    if asked.moments == "none":
        return [_from_bound(bound) for bound in _bounds(data, layout) or []] or [(0.0, 1.0)]
    count = 1 if asked.moments == "shared" else len(asked.columns) or layout.shape[0]
    for party, profile in profiles.items():
        if len(profile.moments) != count:
            raise refuse(party, f"it describes {len(profile.moments)} features, not {count}")
    names = [f"column '{name}'" for name in asked.columns] or ["the features"] * count
    return [
        _pooled([profile.moments[n] for profile in profiles.values()], names[n], private)
        for n in range(count)
    ]


def complete(
    data: DataSettings, layout: Schema, asked: Describe, profiles: dict[str, Profile]
) -> Schema:
    """Add one vocabulary and one scaling. The buyer's profile comes first, so its spelling wins."""
    private = release_class(asked.terms.release.name).private
    pairs = _scaling(data, layout, asked, profiles)
    update: dict[str, object] = {}
    if layout.columns:
        scaling = dict(zip(asked.columns, pairs * len(asked.columns), strict=False))
        columns, pairs = [], []
        for column in sorted(layout.columns, key=lambda column: fold(column.name)):
            if column.categories is None:
                pairs.append(scaling[column.name])
            else:
                seen = {c for p in profiles.values() for c in p.categories.get(column.name, [])}
                column = Column(name=column.name, categories=sorted(seen))
                pairs += [(0.0, 1.0)] * len(seen)
            columns.append(column)
        if not pairs:
            raise InputError("no column has numbers, or a category common enough to be named")
        update = {"columns": columns, "shape": (len(pairs),)}
    update["centre"], update["scale"] = np.array(pairs).T.tolist()
    if layout.task == "classification":
        named = [label for profile in profiles.values() for label in profile.labels]
        spelling = {label_key(label): label for label in reversed([*named, *(data.labels or [])])}
        if len(spelling) < 2:
            cure = "list them in data.labels" if private else "check data.label"
            raise InputError(f"the parties name fewer than two classes; {cure}")
        update["labels"] = sorted(spelling.values(), key=label_order)
    else:
        targets = [profile.target for profile in profiles.values()]
        update["target_centre"], update["target_scale"] = (
            _pooled(targets, "'label'", private)
            if asked.target
            else _from_bound((data.bounds or {})["label"])
        )
    return layout.model_copy(update=update)
