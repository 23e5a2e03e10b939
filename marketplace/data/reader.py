"""The one way in for data."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from marketplace.config.reading import ReadOptions
from marketplace.data.arrays import read_npz
from marketplace.data.dataset import Dataset
from marketplace.data.forms import FORMS, TABLE_SUFFIXES, check_size, table_suffix
from marketplace.data.images import IMAGE_SUFFIXES, ImageData, read_images
from marketplace.errors import InputError
from marketplace.schema import Schema


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Turn the system's complaints about a file into the user's errors."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist") from None
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None


def read(path: Path, options: ReadOptions, expected: Schema | None = None) -> Dataset:
    """Read a party's data; with `expected`, rows for a trained model to predict."""
    with opening(path):
        if not (suffix := table_suffix(path)) and path.is_dir():
            return read_images(path, options, labelled=expected is None)
        check_size(path)
        if suffix == ".npz":
            return read_npz(path, options if expected is None else ReadOptions())
        if suffix in TABLE_SUFFIXES:
            from marketplace.data.tables import read_table

            return read_table(path, options, expected)
        if suffix in IMAGE_SUFFIXES:
            return ImageData(path.parent, [path.name], None)
    raise InputError(f"{path} is not in a form that can be read; use {FORMS}")
