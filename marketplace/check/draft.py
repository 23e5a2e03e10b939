"""The dictionary of a party's own table."""

import math
from typing import TYPE_CHECKING

import numpy as np

from marketplace.check.relations import MOST_RELATED, Targets, entry_of, related
from marketplace.check.sketch import category_sketch, sketch
from marketplace.check.strays import find_strays
from marketplace.codes import code_key
from marketplace.config.reading import ReadOptions
from marketplace.data.people import person_column
from marketplace.dictionary import Code, Dictionary, Entries, Entry
from marketplace.errors import InputError
from marketplace.lineup.recoding import is_coded
from marketplace.schema import fold

if TYPE_CHECKING:
    from marketplace.data.dataset import Dataset
    from marketplace.data.table import TableData

LEAST = 10  # rows behind each code and each figure
MOST_ROWS = 20_000
_MOST_LABELS = 100


def draft(
    data: "Dataset", options: ReadOptions, rows: np.ndarray, least: int = LEAST
) -> Dictionary:
    """A summary of these rows that is coarse enough to publish. Without rows it has only names."""
    entries = {name: _coarse(own) for name, own in entries_of(table(data), rows, least).items()}
    if group := person_column(data, options):  # An id's values are not for others to see.
        entries.pop(group, None)
    if data.labels is None:
        return Dictionary(columns=entries)
    label = options.label or "label"
    return Dictionary(
        label=label,
        **table(data).outcomes,
        columns={label: _coarse(label_entry(table(data), label, rows, least))} | entries,
    )


def table(data: "Dataset") -> "TableData":
    if data.kind != "table":
        raise InputError(f"{data.path} is no table, so it has no columns for a dictionary")
    return data  # type: ignore[return-value]


def has_classes(data: "Dataset") -> bool:
    return data.labels is not None and data.labels.kind in ("text", "classes")


def entries_of(
    data: "TableData", rows: np.ndarray, least: int, targets: Targets | None = None
) -> Entries:
    """Of all columns but the label and the ids."""
    rows = rows[: MOST_ROWS * (len(data.columns) <= MOST_RELATED)]
    targets = targets or Targets.of(data.labels, rows, has_classes(data), least)
    found = {}
    for name in dict.fromkeys([*data.columns, *data.date_columns]):
        if name in data.date_columns or name in data.free_text:
            entry = Entry(kind="date" if name in data.date_columns else "text")
        else:
            entry = summary(data.column(name)[rows], targets, least)
        found[name] = _worded(data, name, entry)
    for role, name in data.outcomes.items() if data.labels else ():
        values = getattr(data.labels, f"{role}s")[rows]
        found[name] = _worded(data, name, summary(values, targets, least))
    return found


def label_entry(data: "TableData", name: str, rows: np.ndarray, least: int) -> Entry:
    assert data.labels is not None
    labels, rows = data.labels, rows[:MOST_ROWS]
    if labels.numbers is not None and not has_classes(data):
        entry = summary(labels.numbers[rows], Targets.of(None, rows, False, least), least)
        return _worded(data, name, entry)
    counts = np.bincount(labels.codes[rows], minlength=1)
    common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LABELS])
    codes = {
        labels.names[n]: Code(share=round(counts[n] / len(rows), 2))
        for n in common
        if counts[n] >= least
    }
    return _worded(data, name, Entry(kind="category", rows=len(rows), codes=codes))


def summary(values: np.ndarray, targets: Targets, least: int) -> Entry:
    numeric = values.dtype.kind == "f"
    own = (
        sketch(values, find_strays(values), least, least // 2)
        if numeric
        else category_sketch(values, least)
    )
    return entry_of(related(own, values, targets, least) if own.tame else own, numeric)


def _worded(data: "TableData", name: str, entry: Entry) -> Entry:
    """In the file's own words. A value label's meaning is the number behind it."""
    stored = {fold(n): own for n, own in data.value_labels.items()}.get(fold(name), {})
    numbers = {code_key(word): code for code, word in stored.items()}
    spelled = data.spellings.get(name, {})
    codes = {
        spelled.get(c, c): own.model_copy(update={"meaning": numbers.get(code_key(c), "")})
        for c, own in entry.codes.items()
    }
    meaning = {fold(n): own for n, own in data.meanings.items()}.get(fold(name), "")
    return entry.model_copy(update={"meaning": meaning[:1000], "codes": codes})


def _coarse(entry: Entry) -> Entry:
    """Percentiles go to a tenth of their range or finer, and correlations to 0.05."""

    def rounded(correlation: dict[str, float]) -> dict[str, float]:
        return {name: round(round(own * 20) / 20, 2) + 0.0 for name, own in correlation.items()}

    usual = None
    if entry.usual and not is_coded(entry) and (width := entry.usual[2] - entry.usual[0]) > 0:
        usual = tuple(round(own, -math.floor(math.log10(width / 10))) for own in entry.usual)
    codes = {
        c: own.model_copy(update={"correlation": rounded(own.correlation)})
        for c, own in entry.codes.items()
    }
    rows = int(float(f"{entry.rows:.2g}")) if entry.rows and entry.rows >= LEAST else None
    found = {
        "rows": rows,
        "usual": usual,
        "correlation": rounded(entry.correlation),
        "codes": codes,
    }
    return entry.model_copy(update=found)
