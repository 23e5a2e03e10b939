"""Which line of a text table or a sheet holds the column names, and which rows lie under it."""

from collections import Counter
from pathlib import Path
from statistics import median_low

import numpy as np
import pandas as pd

from marketplace.data.forms import MAX_COLUMNS
from marketplace.data.numbers import looks_numeric
from marketplace.data.rawtable import TEXT, RawTable
from marketplace.data.survey import Facts
from marketplace.errors import InputError
from marketplace.schema import fold

HEAD = 100  # lines in which the header is looked for
Row = list[str]
_TOTALS = ("total", "totals", "sum", "grand total", "subtotal", "average")


def extent(row: Row) -> int:
    """The number of cells up to the last one that is filled."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1]), 0)


def header_line(path: Path, head: dict[int, Row], label: str) -> int:
    """The first line that is as wide as the table, unless that is part of a title."""
    head = {line: row for line, row in head.items() if any(row)}
    if len(head) < 2:
        raise no_rows(path)
    filled = {line: sum(map(bool, row)) for line, row in head.items()}
    several = [n for n, row in head.items() if filled[n] > 1 and not row[0].startswith("# ")]
    if not several:
        return next((n for n, row in head.items() if not row[0].startswith("# ")), min(head))
    fewest = median_low(filled[line] for line in several) - 1
    width = median_low(extent(head[line]) for line in several)
    lines = [line for line in several if filled[line] >= fewest and extent(head[line]) >= width]
    rows = [head[line] for line in lines]
    named = [n for n, row in enumerate(rows) if fold(label) in map(fold, row)][:1]
    for n in [n for n in named if _ends_a_title(rows, n)] or [0, 1, 2][: len(rows)]:
        if n in named or _holds_names(rows[n], rows[n + 1 :]):
            check_names(path, [name for name in rows[n] if name])
            return lines[n]
        if not _ends_a_title(rows, n + 1):
            break
    raise InputError(f"{path}, line {lines[0]}: values where column names belong; add a header row")


def _numeric(row: Row) -> set[int]:
    return {n for n, cell in enumerate(row) if looks_numeric(cell)}


def _ends_a_title(rows: list[Row], n: int) -> bool:
    """Whether the rows above row `n` are too short for the table, or the numbers start below it."""
    if n < len(rows) and all(extent(row) < extent(rows[n]) for row in rows[:n]):
        return True
    below = set().union(*map(_numeric, rows[n + 1 : n + 4]))
    return bool(below) and not _numeric(rows[n]) and not any(below <= _numeric(r) for r in rows[:n])


def _holds_names(row: Row, below: list[Row]) -> bool:
    """Numbers are names only where they count up, as in 0, 1, 2 or in a list of years."""
    below, numeric = [other for other in below if other != row], _numeric(row)
    words = {n for n, cell in enumerate(row) if cell and n not in numeric}
    recurring = {n for n in words if any(other[n : n + 1] == [row[n]] for other in below)}
    if not numeric:
        return len(recurring) < len(words)
    if not words:
        return [cell for cell in row if cell] == [str(n) for n in range(len(numeric))]
    values = pd.to_numeric(pd.Series([row[n] for n in sorted(numeric)]), errors="coerce")
    rising = values.is_monotonic_increasing and values.is_unique
    counting = rising and (len(values) > 2 or values.isin([0, 1, *range(1900, 2100)]).all())
    above_numbers = any(all(n in _numeric(other) for other in below[:5]) for n in words)
    return not recurring and (counting or above_numbers)


def check_names(path: Path, names: Row) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS:,} columns; save such data as npz")
    if twice := [name for name, count in Counter(map(fold, names)).items() if count > 1]:
        raise InputError(f"{path} has two columns named '{twice[0]}'; rename one")


def misfit(path: Path, line: int, cells: int, names: Row) -> InputError:
    return InputError(
        f"{path}, line {line}: {cells} cells under a header of {extent(names)}; "
        "remove notes and totals, and quote cells that contain the separator"
    )


def refuse_overhang(path: Path, names: Row, body: pd.DataFrame) -> None:
    if (beyond := (body.iloc[:, extent(names) :] != "").any(axis=1)).any():
        raise misfit(path, beyond.idxmax(), extent(body.loc[beyond.idxmax()].tolist()), names)


def no_rows(path: Path) -> InputError:
    return InputError(f"{path} has no rows under a header")


def named_rows(names: Row, body: pd.DataFrame, keep_empty: bool) -> pd.DataFrame:
    """The cells by name, without comments and repeats of the header."""
    body = body.iloc[:, : (width := extent(names))]
    unwanted = np.zeros(len(body), bool) if keep_empty else rows_equal(body, [""] * width)
    if width > 1:
        comment = body.iloc[:, 0].astype(str).str.startswith("# " if keep_empty else "#")
        unwanted |= rows_equal(body, names) | (comment & rows_equal(body.iloc[:, 1:], [""] * width))
    body = body[~unwanted] if unwanted.any() else body
    return body.set_axis([names[n] or f"Unnamed: {n}" for n in range(width)], axis=1)


def used_columns(names: Row, cells: pd.DataFrame) -> list[bool]:
    """Those that have a name or a cell."""
    return [bool(names[n]) or bool((cells.iloc[:, n] != "").any()) for n in range(cells.shape[1])]


def under_header(path: Path, names: Row, body: pd.DataFrame, keep_empty: bool) -> pd.DataFrame:
    """The `named_rows` of a whole table, without the columns that are blank."""
    refuse_overhang(path, names, body)
    if (cells := named_rows(names, body, keep_empty)).empty:
        raise no_rows(path)
    return cells.loc[:, used_columns(names, cells)]


def rows_equal(body: pd.DataFrame, cells: Row) -> np.ndarray:
    same = np.ones(len(body), bool)
    for (_, column), cell in zip(body.items(), cells, strict=False):
        same &= (column.isna() if column.dtype == float and not cell else column == cell).to_numpy()
        if not same.any():
            break
    return same


def refuse_totals(path: Path, raw: RawTable) -> None:
    """A last row that starts with a word such as Total or Average may yet be an ordinary one."""
    cells, end = raw.cells, None
    if raw.at_end and len(cells) and _first_word(cells.iloc[-1, 0]) in _TOTALS:
        row = cells.iloc[-1:]
        end = row.index[0], tuple(row.astype(TEXT).fillna("").iloc[0]), (row.iloc[0] == "").any()
    if not (end := raw.survey.settle("last row", {"end": end}, lambda own: own.get("end"))):
        return
    (line, last, gappy), above = end, cells.iloc[:-1] if raw.at_end else cells
    word, own = _first_word(last[0]), _values(pd.DataFrame([last], columns=cells.columns)).iloc[0]
    rest = _values(above) - own.fillna(0)  # from which the squares lose no digits
    alike = bool(len(above) and above.iloc[:, 0].str.lower().eq(word).any())
    facts: Facts = {"rows": len(above), "alike": alike}
    sums = {"count": rest.count(), "sum": rest.sum(), "squares": (rest**2).sum()}
    facts |= {(what, name): float(x) for what, each in sums.items() for name, x in each.items()}

    def refuse(facts: Facts) -> None:
        count, total, squares = (
            pd.Series([facts.get((what, name), 0.0) for name in own.index], own.index, float)
            for what in ("count", "sum", "squares")
        )
        gap = total / count if word == "average" else total + (count - 1) * own
        deviation = ((squares - total**2 / count).clip(lower=0) / (count - 1)) ** 0.5
        fits = ((gap.abs() <= deviation / 100) & own.notna())[(count > 0) | own.notna()]
        alone, adds_up = "alike" not in facts, len(fits) > 0 and fits.all()
        if "rows" in facts and (
            (alone and (word != "average" or gappy)) or (adds_up and (alone or len(fits) > 1))
        ):
            raise InputError(f"{path}, line {line} is a row of totals; remove it")

    raw.survey.settle("totals", facts, refuse)


def _first_word(cell: object) -> str:
    return fold(str(cell)).rstrip(":")


def _values(cells: pd.DataFrame) -> pd.DataFrame:
    """Of all columns but the first, with NaN for what is no number."""
    values = cells.iloc[:, 1:].astype(TEXT).replace(",", ".", regex=True)
    return values.apply(pd.to_numeric, errors="coerce").astype(float)
