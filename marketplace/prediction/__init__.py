"""A study's model at work on new rows: for `predict`, for a table, and for scikit-learn."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from marketplace.config.reading import ReadOptions
from marketplace.data.dataset import Dataset
from marketplace.data.drift import Drift, warn
from marketplace.data.encoder import model_inputs
from marketplace.data.table import TableData
from marketplace.data.unseen import BATCH, Part, streamed
from marketplace.errors import InputError
from marketplace.learning.delivered import Delivered, open_delivered
from marketplace.machine import cores
from marketplace.schema import Schema
from marketplace.wording import harmless

_OF_A_FILE = [
    f"data.{name}"
    for name in (
        "decimal",
        "date_order",
        "encoding",
        "sheet",
        "missing",
        "rename",
        "recode",
        "convert",
    )
]
_SHARED = {"linear", "mlp", "trees", "additive"}  # the models that several threads can use at once
_MOST_THREADS = 8  # Reading keeps no more of them busy.
_WAITING = 48  # batches of up to 16 outputs, which keep the threads busy while a part is read
T = TypeVar("T")


@dataclass(frozen=True)
class Batch:
    """Some rows, with what a model makes of them."""

    outputs: np.ndarray  # the task's (n, outputs)
    answers: list[str] | list[float]  # labels as text, or numbers in the label's own unit
    ids: dict[str, list[str]]


def opened(study: Path, overrides: Sequence[str]) -> tuple[Delivered, ReadOptions]:
    """The model, and how its study's file was read, unless a setting says that this one differs."""
    stated = _stated(overrides) if overrides else {}
    model = open_delivered(study)
    return model, model.card.reading.amended(stated)


def _stated(overrides: Sequence[str]) -> dict[str, Any]:
    from marketplace.config.compose import configure

    settings = configure(overrides)
    if others := [key for key in settings.typed if key not in _OF_A_FILE]:
        raise InputError(f"predict takes no {others[0]}; it takes {', '.join(_OF_A_FILE)}")
    names = {key.removeprefix("data.") for key in settings.typed}
    return settings.data.model_dump(include=names)


def predict_file(
    model: Delivered,
    reading: ReadOptions,
    path: Path,
    use: Callable[[Iterator[Batch]], T],
    id_column: str | None = None,
) -> T:
    """What `use` makes of all the batches. It must start afresh if it is called again."""

    def watched(parts: Iterator[Part]) -> T:
        drift = drift_of(model, reading)
        made = use(batches(model, parts, drift))
        warn(path, drift.findings())
        return made

    return streamed(path, reading, model.card.layout, id_column, watched)


def drift_of(model: Delivered, reading: ReadOptions) -> Drift:
    return Drift(model.layout, model.blend.scaling if model.blend else None, reading)


def batches(model: Delivered, parts: Iterable[Part], drift: Drift) -> Iterator[Batch]:
    layout = model.layout

    def jobs() -> Iterator[tuple[Part, slice, np.ndarray | None]]:
        for part in parts:
            exposures = _exposures(model, part.data)
            drift.add(part.data)
            for start in range(0, part.data.rows, BATCH):
                yield part, slice(start, min(start + BATCH, part.data.rows)), exposures

    def predicted(part: Part, rows: slice, exposures: np.ndarray | None) -> Batch:
        x = model_inputs(part.data, np.arange(rows.start, rows.stop), layout, missing=True)
        outputs = model.outputs(x).astype(np.float64)
        found = model.task.answers(model.with_offsets(outputs))
        found = found if exposures is None else (exposures[rows] * found).tolist()
        return Batch(outputs, found, {name: ids[rows] for name, ids in part.ids.items()})

    plain = layout.kind != "images" and not any(column.text for column in layout.columns)
    shared = plain and {learner.spec.name for learner, _ in model.models.values()} <= _SHARED
    threads = min(cores(), _MOST_THREADS) if shared else 1
    return _in_order(predicted, jobs(), threads, max(_WAITING // -(-layout.outputs // 16), threads))


def _in_order(
    work: Callable[..., T], jobs: Iterator[tuple[Any, ...]], threads: int, ahead: int
) -> Iterator[T]:
    """Threads cost more than they save on a few batches."""
    first = list(islice(jobs, 3 if threads > 1 else 0))
    if len(first) < 3:
        yield from (work(*job) for job in chain(first, jobs))
        return
    from threadpoolctl import threadpool_limits

    waiting = deque[Future[T]]()
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        for job in chain((first.pop(0) for _ in range(3)), jobs):
            waiting.append(pool.submit(work, *job))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _exposures(model: Delivered, data: Dataset) -> np.ndarray | None:
    """Each row's exposure (n,), if the model's answers grow with one."""
    if (name := model.layout.exposure) is None:
        return None
    if not isinstance(data, TableData) or data.exposures is None:
        raise InputError(f"{data.path} has no column '{name}'")
    if (gaps := np.isnan(data.exposures)).any():
        raise InputError(
            f"{data.path}, line {data.positions[gaps.argmax()]}: column '{name}' is empty, and a "
            "count needs its exposure; write 1 to get the rate"
        )
    return data.exposures


def as_texts(values: Sequence[Any], layout: Schema) -> list[str]:
    """Labels or numbers, as text that a spreadsheet will not run.

    A model's float32 holds eight digits of the labels' spread, however far from 0 they lie.
    """
    if isinstance(values[0], str):
        return list(map({label: harmless(label) for label in set(values)}.__getitem__, values))
    digits = 8 + min(int(math.log10(max(abs(layout.target_centre) / layout.target_scale, 1))), 9)
    texts = list(map(f"%.{digits}g".__mod__, values))
    sizes = np.abs(values)
    for place in np.flatnonzero((sizes >= 10**digits) & (sizes < 1e17)).tolist():
        texts[place] = f"{values[place]:.0f}"  # written out, as a spreadsheet would not round it
    return texts
