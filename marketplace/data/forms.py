"""The forms in which a file can be read, and how large it may be."""

import os
import re
from pathlib import Path

from marketplace.errors import InputError

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
STATISTICS_SUFFIXES = (".sas7bdat", ".xpt", ".sav", ".zsav", ".por", ".dta")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".zip", ".xlsx", ".parquet", *STATISTICS_SUFFIXES)
FORMS = "npz, csv, tsv, xlsx, parquet, a file of SAS, SPSS or Stata, or a folder of images"
MAX_FILE_BYTES = 4 << 30
MAX_ARRAY_BYTES = 16 << 30
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 10_000_000, 20_000, 500_000_000  # of a table


def table_suffix(path: Path) -> str:
    """The ending that tells a table's form. A text table may be packed, as in rows.csv.gz."""
    if path.is_dir():
        return ".parquet" if parquet_parts(path) else ""
    suffix, inner = path.suffix.lower(), Path(path.stem).suffix.lower()
    return inner if suffix in (".gz", ".zip") and inner in TEXT_SUFFIXES else suffix


def parquet_parts(folder: Path) -> list[Path]:
    """In the order of their numbers. There are none if the folder holds other data too."""
    parts = []
    for root, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(("_", "."))]
        for path in (Path(root, name) for name in files if not name.startswith(("_", "."))):
            if path.suffix.lower() == ".parquet":
                parts.append(path)
            elif path.suffix.lower() not in (".md", ".txt", ".crc"):
                return []
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), str(part)))


def check_size(path: Path) -> None:
    size = sum(part.stat().st_size for part in (parquet_parts(path) or [path]))
    if size == 0:
        raise InputError(f"{path} is empty")
    limit = MAX_ARRAY_BYTES if path.suffix.lower() == ".npz" else MAX_FILE_BYTES
    if size > limit:
        raise InputError(f"{path} is larger than the limit of {limit >> 30} GiB; use a sample")


def check_unpacked(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} unpacks to over {MAX_FILE_BYTES >> 30} GiB; use a sample")


def check_extent(path: Path, rows: int, columns: int, noun: str = "rows") -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} {noun}; use a sample")
    if rows * columns > MAX_CELLS:
        raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} cells; use a sample")
