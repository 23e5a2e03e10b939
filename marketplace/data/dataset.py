"""What every reader returns."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from marketplace.codes import code_key, find_codes, label_order
from marketplace.config.reading import Conventions
from marketplace.design import Period
from marketplace.errors import InputError, RefusalError
from marketplace.notes import Note, note
from marketplace.records import LabelKind, Task
from marketplace.schema import Kind, Schema, Windows, held
from marketplace.seeds import generator
from marketplace.tasks import task_of
from marketplace.tasks._rates import Rates

LARGEST = 1e30  # float32 overflows not far beyond


class Labels:
    """One label for each row, as a code into `names`. Spellings of one label are merged.

    Labels of the kind "times" come with `events`, and those of the kind "counts" with `exposures`.
    """

    events: np.ndarray | None = None
    exposures: np.ndarray | None = None
    hashed: "Labels | None" = None  # stands in for it in the fingerprint

    def __init__(
        self, texts: np.ndarray, numbers: np.ndarray | None = None, kind: LabelKind | None = None
    ) -> None:
        self.texts, self.numbers = texts, numbers
        self.kind: LabelKind = kind or _kind(numbers)

    @cached_property
    def spellings(self) -> list[str]:
        """The commonest come first."""
        spellings, counts = np.unique(self.texts, return_counts=True)
        return spellings[np.argsort(-counts, kind="stable")].tolist()

    @cached_property
    def names(self) -> list[str]:
        commonest: dict[str, str] = {}
        for spelling in self.spellings:
            commonest.setdefault(code_key(spelling), spelling)
        return sorted(commonest.values(), key=label_order)

    @property
    def spelled(self) -> np.ndarray:
        """As `texts`, but no label's spelling depends on another's, as 1.0 does on 0.5."""
        if self.numbers is None:
            return self.texts
        return np.array([text.removesuffix(".0") for text in self.texts.tolist()])

    @cached_property
    def codes(self) -> np.ndarray:
        spellings = np.sort(self.spellings)
        index = spellings.searchsorted(self.texts)
        code = {code_key(name): number for number, name in enumerate(self.names)}
        return np.array([code[code_key(s)] for s in spellings.tolist()])[index]

    @classmethod
    def of_numbers(cls, values: np.ndarray, kind: LabelKind | None = None) -> "Labels":
        whole = values.dtype.kind != "f" or (
            (values == values.round()).all() and np.abs(values).max() < 2**53
        )
        texts = values.astype(np.int64) if whole and values.dtype.kind == "f" else values
        # numpy would give every whole number the room of the longest that there is.
        width = max(len(str(texts.min(initial=0))), len(str(texts.max(initial=0)))) if whole else ""
        return cls(texts.astype(f"U{width}"), values.astype(np.float64), kind)

    def take_for(self, task: Task | None) -> None:
        """Numbers may be classes or quantities, and a task that is stated settles it."""
        if task and self.kind in ("classes", "numbers", "scattered", "unclear"):
            self.kind = (
                "classes"
                if task == "classification"
                else "counts"
                if task == "counts"
                else "numbers"
            )

    def among(self, codes: list[str] | None) -> np.ndarray:
        """Which rows (rows,) have one of these."""
        if not codes:
            return np.zeros(len(self.texts), bool)
        return np.isin(list(map(code_key, self.names)), list(map(code_key, codes)))[self.codes]

    def under(self, layout: Schema, strict: bool = True) -> np.ndarray:
        """The task's y. Among class numbers, -1 is a label that the schema lacks.

        Unless `strict`, no single label is a reason to refuse.
        """
        if isinstance(task := task_of(layout), Rates):
            return task.encoded(*self.outcomes(strict))
        if not task.discrete:
            assert self.numbers is not None
            return ((self.numbers - layout.target_centre) / layout.target_scale).astype(np.float32)
        return np.array(find_codes(self.names, layout.labels))[self.codes]

    def positions(self, layout: Schema) -> np.ndarray:
        """What a distance compares (rows,): class numbers, or floats within the schema's limit."""
        return held(task_of(layout).position(self.under(layout)), layout.target_limit)

    def outcomes(self, strict: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Each row's events, and the exposure or the time in which they came."""
        assert self.numbers is not None
        if self.events is not None:
            return self.events, self.numbers
        if strict and (self.numbers < 0).any():
            raise RefusalError(
                "some of its labels are below 0, so they are no counts; if that stands for "
                "missing, list it in data.missing"
            )
        counts = self.numbers.clip(0)
        return counts, np.ones(len(counts)) if self.exposures is None else self.exposures


def _kind(numbers: np.ndarray | None) -> LabelKind:
    """Many whole numbers are quantities if they have gaps, and might be either if they do not."""
    if numbers is None:
        return "text"
    values = np.unique(numbers)
    if (values != values.round()).any():
        return "numbers"
    if len(values) <= 20:
        return "classes"
    return "unclear" if len(values) > 0.9 * (np.ptp(values) + 1) else "scattered"


class Dataset(ABC):
    """A party's rows. `shape` is one row's, with channels first for images."""

    kind: Kind
    resizable = False

    def __init__(
        self, path: Path, rows: int, shape: tuple[int, ...], labels: Labels | None
    ) -> None:
        if rows == 0:
            raise InputError(f"{path} has no rows")
        self.path, self.rows, self.shape, self.labels = path, rows, shape, labels
        self.columns: dict[str, bool | None] = {}
        self.positions = np.arange(rows)  # in the file: an array's index, or a table's line
        self.weights: np.ndarray | None = None  # of the rows, with a mean of 1
        self.times: np.ndarray | None = None  # when each row happened, or NaN
        self.left_out: list[str] = []
        self.free_text: list[str] = []  # of `columns`
        self.notes: list[Note] = []  # shared with the platform, so they quote no cell
        self.conventions = Conventions()
        classes = labels is not None and labels.kind in ("text", "classes")
        if labels and classes and len(labels.spellings) > len(labels.names):
            self.notes.append(note("label_spellings_merged"))

    @abstractmethod
    def features(self, rows: np.ndarray, layout: Schema) -> np.ndarray:
        """The rows in the schema's shape, unscaled. NaN marks a missing cell."""

    @abstractmethod
    def numbers(self, rows: np.ndarray, columns: list[str]) -> np.ndarray:
        """The values (n, d) from which a scaling is estimated."""

    def texts(self, name: str) -> np.ndarray:
        """A column's cells as categories, with '' where missing."""
        raise InputError(f"{self.path} has no named columns")

    def items(self) -> Iterator[bytes]:
        """Bytes for each row, which are equal for its copies."""
        return (
            self.numbers(np.array([row]), list(self.columns)).tobytes() for row in range(self.rows)
        )

    def traits(self) -> dict[str, np.ndarray]:
        """Values (rows,) by which a row is known again in a later version of the file."""
        return {"row": np.array([hashlib.sha256(item).hexdigest() for item in self.items()])}

    def label_trait(self) -> np.ndarray | None:
        if (labels := self.labels) is None:
            return None
        return labels.texts if labels.numbers is None else labels.numbers

    @abstractmethod
    def content(self) -> list[bytes | memoryview]:
        """Bytes that change when the features do."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The `mean` of all feature values, and whatever else was understood."""

    def windowed(self, windows: Windows | None) -> "Dataset":
        """The same rows, whose `numbers` are pixels under these windows if they are images."""
        return self

    def outside(self, period: Period | None) -> np.ndarray:
        """Which rows (rows,) lie outside it. Without any dates, all are taken to."""
        if period is None or self.times is None:
            return np.ones(self.rows, bool)
        return period.spares(self.times)

    def order(self, party: str) -> np.ndarray:
        """A fixed shuffle of the rows that does not depend on their values."""
        return generator("order", party).permutation(self.rows)

    @cached_property
    def fingerprint(self) -> str:
        """It keys the privacy ledger, so the same file must always keep the same one."""
        digest = hashlib.sha256()
        for part in self.content():
            digest.update(part)
        if self.labels is not None:
            own = self.labels.hashed or self.labels
            digest.update(repr(own.names).encode() + own.codes.tobytes())
            for further in self.labels.events, self.labels.exposures, self.weights:
                digest.update(b"" if further is None else further.tobytes())
        return digest.hexdigest()

    @property
    def version(self) -> str:
        """It changes with anything that a study reads, of which the fingerprint may lack some."""
        return self.fingerprint

    def inputs(self, rows: np.ndarray, layout: Schema, missing: bool = False) -> np.ndarray:
        """What a model reads: scaled float32. A missing cell is NaN if `missing`, else 0."""
        x = self.features(rows, layout)
        wide = np.float64 if x.dtype.itemsize > 2 else np.float32
        x = x.astype(wide)
        for number, squash in layout.squashed.items():
            x[:, number] = squash(x[:, number])
        x -= np.array(layout.centre, dtype=wide)
        x /= np.array(layout.scale, dtype=wide)
        for number, limit in layout.clipped.items():
            x[:, number] = held(x[:, number], limit)
        if self.kind == "table" and not missing:
            x[np.isnan(x)] = 0
        return np.ascontiguousarray(x, dtype=np.float32)
