"""Replaces several files of a folder in one step.

The new ones are gathered in a hidden folder, which appears at once, and move on from there. Until
the last has moved, a reader finds them in either place. One writer at a time may use a folder.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from marketplace.files import sync_folder, whole_folder, write_whole

_NEXT, _GONE = ".next", ".gone"  # The second ends the name of a file that says to delete another.


def write_together(folder: Path, files: Mapping[str, bytes], delete: Iterable[str] = ()) -> None:
    """A crash or a full disk leaves all of the old files, or all of the new ones."""
    settle(folder)
    gone = {name + _GONE: b"" for name in delete if name not in files and (folder / name).exists()}
    with whole_folder(folder / _NEXT) as draft:
        for name, content in (gone | dict(files)).items():
            write_whole(draft / name, content)
        sync_folder(draft)
    sync_folder(folder)
    settle(folder)


def settle(folder: Path) -> None:
    """Finish the last write, if that was cut short."""
    if not (folder / _NEXT).is_dir():
        return
    for path in sorted((folder / _NEXT).iterdir()):
        if path.suffix == _GONE:
            (folder / path.stem).unlink(missing_ok=True)
            path.unlink()
        else:
            os.replace(path, folder / path.name)
    sync_folder(folder)
    (folder / _NEXT).rmdir()


def located(folder: Path) -> dict[str, Path]:
    """Where the present content of each of the folder's files is. This changes nothing."""
    waiting, settled = _listed(folder / _NEXT), _listed(folder)
    return {n: path for n, path in (settled | waiting).items() if n + _GONE not in waiting}


def stamp(folder: Path, ending: str) -> dict[Path, int | None]:
    """It changes whenever such a file is replaced or moves."""
    paths = [path for name, path in located(folder).items() if name.endswith(ending)]
    found: dict[Path, int | None] = dict.fromkeys(paths)
    for path in paths:
        with suppress(OSError):
            found[path] = path.stat().st_mtime_ns
    return found


def _listed(folder: Path) -> dict[str, Path]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return {name: folder / name for name in sorted(os.listdir(folder)) if name[0] != "."}
    return {}
