"""Folders of images. Only the list of files is kept in memory."""

import copy
import hashlib
import logging
import math
import os
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from marketplace.codes import code_key, find_codes
from marketplace.config.reading import ReadOptions
from marketplace.data.dataset import Dataset, Labels
from marketplace.data.forms import TABLE_SUFFIXES, table_suffix
from marketplace.data.imagefile import IMAGE_SUFFIXES, NOMINAL, Picture, open_image, peek, through
from marketplace.errors import InputError
from marketplace.notes import Note, note
from marketplace.schema import Depth, Schema, Windows, fold
from marketplace.seeds import derive
from marketplace.wording.files import endings
from marketplace.wording.notes import sentence

_log = logging.getLogger("fedmarket")
_SAMPLE = 64  # images opened to learn the typical size, or the range of values
_HASHED = 1_000  # images whose bytes enter the fingerprint, and whose headers are read at the start
_SUMMARY = 5_000  # images opened for `inspect`
_DARK = 16  # No pixel reaches this in a 12-bit image that is taken for a 16-bit one.


def is_hidden(name: str) -> bool:
    """Files that systems and editors leave behind."""
    return name.startswith((".", "~$")) or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


class ImageData(Dataset):
    kind = "images"
    resizable = True

    def __init__(self, root: Path, files: list[str], labels: Labels | None) -> None:
        self.files = files
        super().__init__(root, len(files), (), labels)
        self._windows: Windows | None = None  # for `numbers`
        self._warned: set[str] = set()  # the codes of notes
        self._stored = {row: peek(root / files[row]) for row in self.order("")[:_HASHED].tolist()}
        losses = {loss.code: loss for storage in self._stored.values() for loss in storage.losses}
        self.notes += [losses[code] for code in sorted(losses)]
        sample = (open_image(root / files[row]).nominal for row in list(self._stored)[:_SAMPLE])
        modes, heights, widths = zip(*((i.mode, i.height, i.width) for i in sample), strict=True)
        sides = map(statistics.median_low, (heights, widths))
        self.shape = (3 if "RGB" in modes else 1, *sides)

    def order(self, party: str) -> np.ndarray:
        """By a hash of each file's own path, so that changing one image moves no other."""
        return np.argsort([derive("order", party, name) for name in self.files], kind="stable")

    def stored_depths(self) -> list[Depth]:
        """Of a fixed sample."""
        return [storage.depth for storage in self._stored.values()]

    def commonest_depth(self) -> Depth:
        return statistics.mode(self.stored_depths())

    def depths(self, fewest: int = 1) -> dict[Depth, tuple[float, float] | None]:
        """How the images store their values, with a rough range wherever `fewest` show one."""
        found: dict[Depth, tuple[float, float] | None] = {}
        for depth in sorted({storage.depth for storage in self._stored.values()}):
            rows = [row for row, s in self._stored.items() if s.depth == depth != "bytes"]
            pictures = (open_image(self.path / self.files[row]) for row in rows[:_SAMPLE])
            extremes = [pair for picture in pictures if (pair := picture.extremes())]
            found[depth] = _rough_range(extremes) if len(extremes) >= fewest else None
        return found

    def windowed(self, windows: Windows | None) -> "ImageData":
        data = copy.copy(self)
        data._windows = windows
        return data

    def picture(self, row: int, windows: Windows | None) -> Image.Image:
        return self._open(row, windows).rgb(windows)

    def _open(self, row: int, windows: Windows | None) -> Picture:
        """The owner's log names the first file that is read in part, or misses its window."""
        picture = open_image(path := self.path / self.files[row])
        faults = list(picture.storage.losses)
        if extremes := picture.extremes():
            black, white = window = (windows or NOMINAL)[picture.storage.depth]
            low, high = through(np.array(extremes), window)
            if (high != 0 and high < _DARK) or (low + high) / 2 > 256:
                faults.append(note("outside_window", black=black, white=white))
        for fault in faults:
            if fault.code not in self._warned:
                self._warned.add(fault.code)
                _log.warning("%s, and perhaps others: %s", path, sentence(fault))
        return picture

    def _pixels(
        self, rows: np.ndarray, shape: tuple[int, ...], windows: Windows | None
    ) -> np.ndarray:
        pixels = np.empty((len(rows), *shape), dtype=np.float32 if windows else np.uint8)
        for number, row in enumerate(rows):
            pixels[number] = self._open(row, windows).pixels(windows, shape)
        return pixels

    def features(self, rows: np.ndarray, layout: Schema) -> np.ndarray:
        if layout.kind != "images":
            raise InputError(f"{self.path} holds images, but rows of numbers are needed")
        return self._pixels(rows, layout.shape, layout.windows)

    def numbers(self, rows: np.ndarray, columns: list[str]) -> np.ndarray:
        thumbnail = (self.shape[0], *(min(side, 32) for side in self.shape[1:]))
        pixels = self._pixels(rows, thumbnail, self._windows)
        return pixels.reshape(len(rows), -1).astype(np.float64)

    def items(self) -> Iterator[bytes]:
        """Only files of the same size are opened."""
        sizes = [(self.path / name).stat().st_size for name in self.files]
        shared = Counter(sizes)
        for name, size in zip(self.files, sizes, strict=True):
            yield (self.path / name).read_bytes() if shared[size] > 1 else b"%d" % size

    def traits(self) -> dict[str, np.ndarray]:
        sizes = [(self.path / name).stat().st_size for name in self.files]
        return {"name": np.array([Path(n).name for n in self.files]), "size": np.array(sizes)}

    def content(self) -> list[bytes | memoryview]:
        """Names, sizes and a sample's bytes: reading all would cost as much as the whole stock."""
        sizes = (os.fsencode(f"{n}\0{(self.path / n).stat().st_size}\0") for n in self.files)
        sample = ((self.path / self.files[row]).read_bytes() for row in self._stored)
        try:
            return [*sizes, *(hashlib.sha256(content).digest() for content in sample)]
        except OSError as error:  # such as a link to a file that has moved
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None

    def summary(self) -> dict[str, Any]:
        """The mean is of the stored values, unless some images have 8 bits and others more."""
        rows, mode = self.order("")[:_SUMMARY], "RGB" if self.shape[0] == 3 else "L"
        depths, means = self.depths(), []
        for row in rows:
            picture = open_image(self.path / self.files[row])
            if picture.values is None or len(depths) > 1:
                means.append(np.asarray(picture.nominal.convert(mode)).mean())
            elif picture.extremes():
                means.append(np.nanmean(picture.values[:, :, :3], dtype=np.float64))
        found = {"mean": float(np.mean(means)) if means else None, "images_in_mean": len(means)}
        return found if list(depths) == ["bytes"] else found | {"ranges": depths}


def _rough_range(extremes: list[tuple[float, float]]) -> tuple[float, float]:
    """From each image's lowest and highest value, without the outermost tenth of the images.

    The ends are rounded outwards to a step of about a quarter of the range.
    """
    lows, highs = map(sorted, zip(*extremes, strict=True))
    low, high = lows[len(lows) // 10], highs[-1 - len(highs) // 10]
    step = 2.0 ** math.floor(math.log2((high - low or abs(high) or 1) / 4))
    first = math.floor(low / step)
    return first * step, max(math.ceil(high / step), first + 1) * step


def _walk(root: Path, notes: list[Note]) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    seen, repeats = set(), False
    for folder, folders, files in os.walk(root, onerror=fail, followlinks=True):
        real = os.path.realpath(folder)
        repeats |= real in seen
        folders[:] = [] if real in seen else [name for name in folders if not is_hidden(name)]
        if real not in seen:
            seen.add(real)
            prefix = Path(folder).relative_to(root).as_posix()
            yield from (n if prefix == "." else f"{prefix}/{n}" for n in files if not is_hidden(n))
    if repeats:
        notes.append(note("folder_linked_twice"))


def _endings(names: list[str]) -> dict[str, int]:
    """Anything unlike an ending may be part of a person's name, and is not quoted."""
    suffixes = (Path(name).suffix.lower() for name in names)
    counts = Counter(s if re.fullmatch(r"\.[a-z][a-z0-9]{0,3}", s) else "other" for s in suffixes)
    return dict(counts.most_common(8))


def read_images(root: Path, options: ReadOptions, labelled: bool = True) -> ImageData:
    """CLASS/**/*.jpg; or images beside a table of their labels; or images alone, unlabelled."""
    files, tables, others, notes = [], [], [], list[Note]()
    for name in sorted(_walk(root, notes)):
        suffix = "" if "/" in name else table_suffix(Path(name))
        if name.lower().endswith(IMAGE_SUFFIXES):
            files.append(name)
        elif suffix in TABLE_SUFFIXES and suffix not in (".txt", ".zip"):
            tables.append(name)
        elif suffix not in (".txt", ".md"):  # such as a README
            others.append(name)
    if not files:
        found = f", only other files ({endings(_endings(others))})" if others else ""
        raise InputError(f"{root} holds no images in a form such as JPEG, PNG or TIFF{found}")
    if others:
        notes.append(note("other_files_left_out", endings=_endings(others)))
    if labelled:
        data = _with_labels(root, files, tables, options)
    else:
        data = ImageData(root, files, None)
        for said in notes:  # No study is there to show them.
            _log.warning("%s: %s", root, sentence(said))
    data.notes += notes
    return data


def _with_labels(
    root: Path, files: list[str], tables: list[str], options: ReadOptions
) -> ImageData:
    nested = [name for name in files if "/" in name]
    folders = np.array([name.partition("/")[0].strip() for name in nested])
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
    known = ~Labels(folders).among(options.missing)
    data = ImageData(root, list(compress(files, known)), Labels(folders[known]))
    data.notes += [note("unlabelled_rows_left_out")] * (not known.all())
    return data


def _with_table(root: Path, files: list[str], table: Path, options: ReadOptions) -> ImageData:
    """The column that names the images is found by trying each: by path, name or stem."""
    from marketplace.data.tables import read_labels, read_raw_table  # It loads pandas.

    raw, wanted = read_raw_table(table, options), options.label or "label"
    label = next((name for name in raw.cells if fold(name) == fold(wanted)), None)
    if label is None:
        raise InputError(
            f"{table} has no column '{wanted}'; name one of {list(raw.cells)} with data.label="
        )
    labels, lines = read_labels(table, raw, label, options)
    known: dict[str, str | None] = {}
    for name in files:
        for key in set(map(code_key, (name, Path(name).name, Path(name).stem))):
            known[key] = None if key in known else name
    keys, named = list(known), [*known.values(), None]
    paths = {n: raw.cells[n][lines].astype(str).str.replace("\\", "/") for n in raw.cells}
    matches = {
        column: [named[at] for at in find_codes(paths[column].fillna(""), keys)]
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
        data.notes.append(note("unlabelled_images_left_out"))
    return data
