"""npz files with the arrays x and y."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from marketplace.config.reading import ReadOptions
from marketplace.data.dataset import LARGEST, Dataset, Labels
from marketplace.data.forms import MAX_ARRAY_BYTES
from marketplace.data.imagefile import Picture, Storage, depth_of, through
from marketplace.errors import InputError
from marketplace.notes import note
from marketplace.schema import Schema, Windows, fold


class ArrayData(Dataset):
    def __init__(self, path: Path, x: np.ndarray, labels: Labels | None) -> None:
        self.stored_shape = x.shape[1:]
        if x.ndim == 3:
            x = x[:, None]
        elif x.ndim == 4 and x.shape[3] in (1, 3, 4) and x.shape[1] not in (1, 3):
            x = x.transpose(0, 3, 1, 2)
        super().__init__(path, len(x), x.shape[1:], labels)
        self.x = x
        pictures = x.ndim == 4 and x.shape[1] in (1, 3) and x.dtype == np.uint8
        self.kind = "images" if pictures else "array"

    def features(self, rows: np.ndarray, layout: Schema) -> np.ndarray:
        x, wanted = self.x[rows], layout.shape
        if layout.array_order and self.shape == wanted:
            position = {fold(name): number for number, name in enumerate(layout.array_order)}
            return x[:, [position[fold(column.name)] for column in layout.columns]]
        if layout.columns or (self.shape != wanted and self.shape != (np.prod(wanted),)):
            raise InputError(
                f"{self.path} has rows of shape {self.stored_shape}, but "
                + ("a table with named columns" if layout.columns else f"shape {wanted}")
                + " is needed"
            )
        x = through(x, layout.windows[depth_of(x)]) if layout.windows else x
        return x.reshape(len(rows), *wanted)

    def numbers(self, rows: np.ndarray, columns: list[str]) -> np.ndarray:
        return self.x[rows].reshape(len(rows), -1).astype(np.float64)

    def picture(self, row: int, windows: Windows | None) -> Image.Image:
        x = self.x[row].transpose(1, 2, 0)
        image = Image.fromarray(x[:, :, 0] if x.shape[2] == 1 else x)
        return Picture(Storage("bytes"), image).rgb(windows)

    def content(self) -> list[bytes | memoryview]:
        stored = (
            self.x if self.x.ndim < 4 or self.x.flags.c_contiguous else np.moveaxis(self.x, 1, 3)
        )
        return [repr(self.shape).encode(), np.ascontiguousarray(stored).data.cast("B")]

    def summary(self) -> dict[str, Any]:
        return {"shape": list(self.stored_shape), "mean": float(self.x.mean(dtype=np.float64))}


def read_npz(path: Path, options: ReadOptions) -> ArrayData:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARRAY_BYTES:
                raise InputError(
                    f"{path} unpacks to over {MAX_ARRAY_BYTES >> 30} GiB; use a sample"
                )
        with np.load(path, allow_pickle=False) as file:
            names = {fold(name): name for name in file.files}
            if "x" not in names:
                raise InputError(f"{path} holds {file.files}; save it as np.savez(file, x=x, y=y)")
            x, y = (file[names[name]] if name in names else None for name in "xy")
    except ValueError:
        raise InputError(
            f"{path} holds Python objects or a damaged array; save x as numbers, and y as numbers "
            "or y.astype(str)"
        ) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError) as error:
        raise InputError(f"{path} is not a readable npz file: {error}") from None
    assert x is not None
    data = from_arrays(path, x, y)
    if data.labels is None or y is None or not (lost := data.labels.among(options.missing)).any():
        return data
    data = from_arrays(path, x[~lost], y[~lost])
    data.positions = np.flatnonzero(~lost)
    data.notes.append(note("unlabelled_rows_left_out"))
    return data


def from_arrays(path: Path, x: np.ndarray, y: np.ndarray | None) -> ArrayData:
    if x.dtype.kind not in "biuf" or x.ndim == 0:
        raise InputError(f"{path}: x must be an array of numbers, with one row for each example")
    if x.size == 0:
        raise InputError(f"{path} has no rows, or no features")
    x = x[:, None] if x.ndim == 1 else x
    if x.dtype.kind == "f" and not -LARGEST < float(x.min()) <= float(x.max()) < LARGEST:
        row = np.argwhere(~(np.abs(x.astype(np.float64)) < LARGEST))[0, 0]
        raise InputError(
            f"{path}: x has NaN or infinite features, first in row {row}; remove or fill them"
        )
    return ArrayData(path, x, None if y is None else _labels(path, y, len(x)))


def _labels(path: Path, y: np.ndarray, rows: int) -> Labels:
    y = y[:, 0] if y.shape == (rows, 1) else y
    if y.shape != (rows,):
        raise InputError(f"{path}: x has {rows} rows, so y needs shape ({rows},), not {y.shape}")
    if y.dtype.kind in "iu":
        labels = Labels.of_numbers(y)
        if labels.kind == "unclear" or len(labels.names) * 3 < rows:
            labels.kind = "classes"
        return labels
    if y.dtype.kind == "f":
        if not np.isfinite(y).all():
            row = np.flatnonzero(~np.isfinite(y))[0]
            raise InputError(f"{path}: y has NaN or infinite labels, first in row {row}")
        return Labels.of_numbers(y)
    texts = np.char.decode(y, "utf-8", "replace") if y.dtype.kind == "S" else y.astype(str)
    return Labels(np.char.strip(texts))
