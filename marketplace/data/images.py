"""Folders of images. Only the list of files is kept in memory."""

import hashlib
import os
import statistics
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from marketplace.config.settings import ReadOptions
from marketplace.data.dataset import TABLE_SUFFIXES, Dataset, Labels
from marketplace.errors import InputError
from marketplace.schema import Schema, fold, label_key
from marketplace.seeds import derive

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_SAMPLE = 64  # images opened to learn the typical size
_HASHED = 1_000  # images whose bytes enter the fingerprint
_SUMMARY = 5_000  # images opened for `inspect`


def is_hidden(name: str) -> bool:
    """Files that systems and editors leave behind."""
    return name.startswith((".", "~$")) or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def open_image(path: Path) -> Image.Image:
    """The image upright, with 8 bits a channel, in mode L or RGB."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path) as file:
                image = ImageOps.exif_transpose(file)
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise InputError(f"{path} has over {Image.MAX_IMAGE_PIXELS} pixels; shrink it") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not a readable image ({error}); remove it") from None
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255
        scaled = np.asarray(image) * (255 if image.mode == "F" else 1 / 257)
        return Image.fromarray(scaled.clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        grey = image.mode in ("L", "LA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("L" if grey else "RGB")
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


class ImageData(Dataset):
    kind = "images"
    resizable = True

    def __init__(self, root: Path, files: list[str], labels: Labels | None) -> None:
        self.files = files
        super().__init__(root, len(files), (), labels)
        sample = [open_image(root / files[row]) for row in self.order("")[:_SAMPLE]]
        self.shape = (
            3 if any(image.mode == "RGB" for image in sample) else 1,
            statistics.median_low(image.height for image in sample),
            statistics.median_low(image.width for image in sample),
        )

    def order(self, party: str) -> np.ndarray:
        """By a hash of each file's own path, so that changing one image moves no other."""
        return np.argsort([derive("order", party, name) for name in self.files], kind="stable")

    def picture(self, row: int) -> Image.Image:
        return open_image(self.path / self.files[row]).convert("RGB")

    def _pixels(self, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        channels, height, width = shape
        pixels = np.empty((len(rows), height, width, channels), dtype=np.uint8)
        for number, row in enumerate(rows):
            image = open_image(self.path / self.files[row]).convert("RGB" if channels == 3 else "L")
            image = image.resize((width, height), Image.Resampling.BILINEAR)
            pixels[number] = np.asarray(image).reshape(height, width, channels)
        return pixels.transpose(0, 3, 1, 2)

    def features(self, rows: np.ndarray, layout: Schema) -> np.ndarray:
        if layout.kind != "images":
            raise InputError(f"{self.path} holds images, but rows of numbers are needed")
        return self._pixels(rows, layout.shape)

    def numbers(self, rows: np.ndarray, columns: list[str]) -> np.ndarray:
        thumbnail = (self.shape[0], *(min(side, 32) for side in self.shape[1:]))
        return self._pixels(rows, thumbnail).reshape(len(rows), -1).astype(np.float64)

    def content(self) -> list[bytes | memoryview]:
        """Names, sizes and a sample's bytes: reading all would cost as much as the whole stock."""
        sizes = (os.fsencode(f"{n}\0{(self.path / n).stat().st_size}\0") for n in self.files)
        sample = ((self.path / self.files[row]).read_bytes() for row in self.order("")[:_HASHED])
        return [*sizes, *(hashlib.sha256(content).digest() for content in sample)]

    def summary(self) -> dict[str, Any]:
        rows, mode = self.order("")[:_SUMMARY], "RGB" if self.shape[0] == 3 else "L"
        means = [
            np.asarray(open_image(self.path / self.files[r]).convert(mode)).mean() for r in rows
        ]
        return {"mean": float(np.mean(means)), "images_in_mean": len(rows)}


def _walk(root: Path) -> Iterator[str]:
    seen = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        folders[:] = [] if real in seen else [name for name in folders if not is_hidden(name)]
        if real not in seen:
            seen.add(real)
            prefix = Path(folder).relative_to(root).as_posix()
            yield from (n if prefix == "." else f"{prefix}/{n}" for n in files if not is_hidden(n))


def read_images(root: Path, options: ReadOptions, labelled: bool = True) -> ImageData:
    """CLASS/**/*.jpg; or images beside a table of their labels; or images alone, unlabelled."""
    everything = sorted(_walk(root))
    files = [name for name in everything if name.lower().endswith(IMAGE_SUFFIXES)]
    if not files:
        raise InputError(f"{root} holds no images ({', '.join(IMAGE_SUFFIXES)})")
    tables = [
        name
        for name in everything
        if "/" not in name and name.lower().endswith(TABLE_SUFFIXES) and name[-4:].lower() != ".txt"
    ]
    nested = [name for name in files if "/" in name]
    folders = np.array([name.partition("/")[0].strip() for name in nested])
    if not labelled:
        return ImageData(root, files, None)
    if len(tables) > 1:
        raise InputError(f"{root} holds the tables {tables}; leave only the one with the labels")
    if tables:
        return _with_table(root, files, root / tables[0], options)
    if not nested:
        return ImageData(root, files, None)
    if len(nested) < len(files):
        stray = next(name for name in files if "/" not in name)
        raise InputError(f"{root / stray} is in no class's folder; move or remove it")
    if {"train", "test"} <= set(map(fold, folders)) or {"train", "val"} <= set(map(fold, folders)):
        raise InputError(f"{root} holds splits, not classes; give the folder of one split")
    return ImageData(root, files, Labels(folders))


def _with_table(root: Path, files: list[str], table: Path, options: ReadOptions) -> ImageData:
    """The column that names the images is found by trying each: by path, name or stem."""
    from marketplace.data.rawtable import read_raw_table
    from marketplace.data.tables import read_labels

    raw, wanted = read_raw_table(table, options), options.label or "label"
    label = next((name for name in raw.cells if fold(name) == fold(wanted)), None)
    if label is None:
        raise InputError(
            f"{table} has no column '{wanted}'; name one of {list(raw.cells)} with data.label="
        )
    labels, lines = read_labels(table, raw, label, options)
    known: dict[str, str | None] = {}
    for name in files:
        for key in set(map(label_key, (name, Path(name).name, Path(name).stem))):
            known[key] = None if key in known else name
    matches = {
        column: [known.get(label_key(str(c).replace("\\", "/"))) for c in raw.cells[column][lines]]
        for column in raw.cells
        if column != label
    }
    if not matches:
        raise InputError(f"{table} needs a column with the images' file names")
    column = max(matches, key=lambda name: len(set(matches[name]) - {None}))
    if None in matches[column]:
        line = lines[matches[column].index(None)]
        raise InputError(
            f"{table}, line {line}: '{raw.cells[column][line]}' in column '{column}' does not "
            f"name exactly one image in {root}"
        )
    data = ImageData(root, [name for name in matches[column] if name], labels)
    if data.rows < len(files):
        data.notes.append("images that the table does not label are left out")
    return data
