"""The outline of one schema for all parties, from their headers and without any of their rows."""

from collections import Counter
from collections.abc import Mapping

from marketplace.config.settings import DataSettings, Settings
from marketplace.errors import InputError, quoted
from marketplace.federation.messages import Header
from marketplace.learning.metrics import get_metric, metric_names
from marketplace.records import USUAL_TASKS, LabelKind, Task
from marketplace.schema import Schema, Windows
from marketplace.study.layout.columns import common_columns

_LARGEST_SIDE = 64  # of images whose size no setting and no array fixes
_SETTINGS: dict[LabelKind, str] = {"times": "event", "counts": "exposure"}


def outline(
    settings: Settings, headers: list[Header], text_widths: int, windows: Windows | None
) -> Schema:
    """The schema without its statistics. The buyer's header comes first."""
    tables = [header for header in headers if header.kind == "table"]
    columns = common_columns(settings, tables, text_widths) if tables else []
    arrays = [header for header in headers if header.kind != "table"]
    if tables and arrays and not all(column.numeric for column in columns):
        raise InputError(
            f"'{arrays[0].name}' has an array without column names, but '{tables[0].name}' has "
            "columns of text; give every party a table"
        )
    shape = _shape(settings.data, headers, len(columns))
    images = all(header.kind == "images" for header in headers)
    encoder = settings.features.encoder
    if encoder is not None and not images:
        raise InputError(
            "features=encoder needs images from every party, as files or as an array of uint8, "
            f"and '{next(h.name for h in headers if h.kind != 'images')}' has other numbers"
        )
    _check_copies(encoder, {h.name: (h.encoder_width, h.encoder_digest) for h in headers})
    _check_copies(settings.features.text_encoder, {table.name: table.text for table in tables})
    task = _task(settings, headers)
    plain = all(column.numeric for column in columns) and not (
        headers[0].dates or headers[0].exposure
    )
    return Schema(
        kind="table" if tables else "images" if images else "array",
        shape=shape,
        task=task,
        columns=columns,
        array_order=[c.name for c in columns] if plain else [],
        file_order=[] if plain else headers[0].file_order or [c.name for c in columns],
        exposure=headers[0].exposure if headers[0].exposure and task == "counts" else None,
        weighted=any(header.weighted for header in headers),
        dates=tables[0].dates if tables else {},
        encoder=encoder,
        encoder_width=headers[0].encoder_width,
        encoder_digest=headers[0].encoder_digest,
        windows=windows,
        head=encoder is not None and settings.model.dense,
    )


def _check_copies(encoder: str | None, copies: Mapping[str, object]) -> None:
    """The odd ones out are those that differ from most parties, or in a tie from the buyer."""
    if len(counts := Counter(copies.values())) > 1:
        common = counts.most_common(1)[0][0]
        odd = [name for name, copy in copies.items() if copy != common]
        example = next(name for name in copies if name not in odd)
        raise InputError(
            f"the encoder '{encoder}' has other weights or preprocessing at {quoted(odd)} than at "
            f"'{example}'; give every party the same copy of it, and the same version of fedmarket"
        )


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
    images = [header for header in headers if header.kind == "images"]
    if images and (other := next((h for h in headers if h.kind != "images"), None)):
        raise InputError(
            f"'{images[0].name}' has images, as files or as uint8, but '{other.name}' has other "
            "numbers; save all parties' rows in one type"
        )
    return common


def _task(settings: Settings, headers: list[Header]) -> Task:
    labelled = [header for header in headers if header.labels != "none"]
    kinds = {header.labels for header in labelled}
    by_metric = get_metric(settings.metric).task if settings.metric else None
    task = _stated_task(labelled, settings.data.task) or by_metric
    doubtful = {"scattered", "classes"} <= kinds or (
        "unclear" in kinds and "scattered" not in kinds
    )
    if task is None and doubtful and not kinds & {"numbers", "text"}:
        raise InputError(
            "the labels are many whole numbers, which may be classes or quantities; "
            "set data.task=classification or data.task=regression, or data.task=counts"
        )
    task = task or ("regression" if kinds & {"numbers", "scattered"} else "classification")
    if by_metric not in (None, task):
        raise InputError(f"metric={settings.metric} does not apply to {task}; {_metrics_for(task)}")
    if task == "survival" and "times" not in kinds:
        raise InputError(
            "survival needs data.event, the column that says whether each time ended in the event"
        )
    if task != "classification" and (odd := [h.name for h in labelled if h.labels == "text"]):
        fault = f"{task} needs numbers as labels, but those of '{odd[0]}' are text"
        if by_metric:
            fault = f"metric={settings.metric} is for quantities: {fault}"
            fault += f"; {_metrics_for('classification')}"
        raise InputError(fault)
    return task


def _stated_task(labelled: list[Header], task: Task | None) -> Task | None:
    """The one that events or exposures imply. All parties must have those, or none."""
    for kind, setting in _SETTINGS.items():
        if having := [header.name for header in labelled if header.labels == kind]:
            if lacking := [header.name for header in labelled if header.labels != kind]:
                raise InputError(
                    f"'{having[0]}' names a column for {setting}, but '{lacking[0]}' does not; "
                    f"set '{setting}' under 'reading' in its policy too"
                )
            if task not in (None, USUAL_TASKS[kind]):
                raise InputError(f"data.{setting} does not go with data.task={task}; leave one out")
            return USUAL_TASKS[kind]
    return task


def _metrics_for(task: Task) -> str:
    return f"choose from {', '.join(metric_names(task))}"
