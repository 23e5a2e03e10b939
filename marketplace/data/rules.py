"""The owner's rules, which give a table the names, codes and units of a study.

Each looks at one cell at a time, and leaves alone what it does not list.
"""

import re
from collections.abc import Container, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.codes import code_key, find_codes
from marketplace.config.reading import Conversion, ReadOptions
from marketplace.data import numbers
from marketplace.data.rawtable import TEXT, RawTable
from marketplace.errors import InputError
from marketplace.notes import note
from marketplace.schema import fold

_DIGITS = 11  # that a conversion keeps, so that 0.1 * 3 is 0.3
_MARKLESS = re.compile(r"-?\d+e-?\d+")  # as a workbook's numbers arrive
_FRACTION = re.compile(r"-?\d+\.\d+")


def renamed(path: Path, raw: RawTable, options: ReadOptions) -> RawTable:
    rules = {fold(old): new.strip() for old, new in options.rename.items()}
    names = {name: rules.get(fold(name), name) for name in raw.cells}
    for old, new in names.items():
        if old != new and any(fold(own) == fold(new) for n, own in names.items() if n != old):
            raise InputError(f"{path} has a column '{new}' already; rename '{old}' otherwise")
    return replace(
        raw,
        cells=raw.cells.rename(columns=names) if rules else raw.cells,
        faults={names.get(name, name): own for name, own in raw.faults.items()},
        stored_categories={names.get(name, name) for name in raw.stored_categories},
        value_labels={names.get(name, name): own for name, own in raw.value_labels.items()},
        meanings={names.get(name, name): own for name, own in raw.meanings.items()},
    )


def with_value_labels(raw: RawTable, options: ReadOptions, coded: Container[str] = ()) -> RawTable:
    """Words in place of codes, where each has one. The columns in `coded` keep their codes.

    Labels for only some values belong to a quantity, as "unknown" does to an age of 999.
    """
    roles = options.event, options.exposure, options.weight, options.group
    kept = set(map(fold, [*options.numeric, *options.convert, *filter(None, roles)]))
    words, used = {}, {}
    for name, cells in raw.cells.items():
        earlier = options.before.value_labels.get(fold(name))
        labels = earlier or raw.value_labels.get(name)
        if not labels or fold(name) in kept or fold(name) in coded:
            continue
        labels = raw.value_labels.get(name, {}) | labels
        filled = cells[~numbers.is_code(cells, options)].astype(TEXT)
        found = filled.map({cell: labels.get(code_key(cell)) for cell in filled.unique()})
        if earlier or found.notna().all() or fold(name) in map(fold, options.categorical):
            words[name] = found.fillna(filled).reindex(cells.index, fill_value="").astype(TEXT)
            used[name] = labels
        elif found.notna().any():
            raw.notes.append(note("some_value_labels", columns=[name]))
    return replace(raw, cells=_with(raw.cells, words), value_labels=used)


def ruled(raw: RawTable, rules: Iterable[str], options: ReadOptions) -> dict[str, str]:
    """For each column that has one of these rules, the name under which it is listed."""
    keys = {fold(name): name for name in rules}
    if "label" in keys and "label" not in map(fold, raw.cells):
        keys.setdefault(fold(options.label or "label"), keys["label"])
    return {name: keys[fold(name)] for name in raw.cells if fold(name) in keys}


def recoded(raw: RawTable, options: ReadOptions) -> RawTable:
    changed = {}
    for name, listed in ruled(raw, options.recode, options).items():
        words = raw.value_labels.get(name, {})
        rule = {words.get(code_key(old), old): new for old, new in options.recode[listed].items()}
        changed[name] = _recoded(raw, name, rule, options)
    return replace(raw, cells=_with(raw.cells, changed))


def _recoded(
    raw: RawTable, name: str, rule: dict[str, str | None], options: ReadOptions
) -> pd.Series:
    cells, targets = raw.cells[name], [own or "" for own in rule.values()]
    index, distinct = pd.factorize(cells.astype(TEXT).fillna(""))
    old = [repr(float(own)) if _MARKLESS.fullmatch(own) else own for own in distinct]
    if stored := cells.dtype.kind in "iuf":
        places = find_codes(old, list(rule))
    else:
        exact = {code_key(code): place for place, code in enumerate(rule)}
        places = [exact.get(code_key(own), -1) for own in old]
    new = [targets[at] if at >= 0 else own for at, own in zip(places, distinct, strict=True)]
    if max(places) < 0:
        raw.notes.append(note("recode_unused", columns=[name]))
    before = {code_key(own) for own, now in zip(old, new, strict=True) if now}
    if len({code_key(own) for own in new if own}) < len(before):
        raw.notes.append(note("recode_merges", columns=[name]))
    # In a rule and in a stored number a point is a decimal point, whatever the file's mark is.
    filled = pd.Series(new, dtype=TEXT)[lambda own: ~numbers.is_missing(own, options)]
    if fold(name) not in map(fold, options.categorical) and not raw.survey.anywhere(
        ("recoded words", name), not filled.map(numbers.looks_numeric).all()
    ):
        new = [
            numbers.without_marks(float(own))
            if (stored or at >= 0) and _FRACTION.fullmatch(own)
            else own
            for at, own in zip(places, new, strict=True)
        ]
    return pd.Series(pd.array(new, TEXT).take(index), cells.index)


def converted(values: pd.Series, rule: Conversion) -> pd.Series:
    with np.errstate(all="ignore"):
        size = np.maximum(np.abs(values * rule.times), abs(rule.plus))
        places = 10.0 ** (_DIGITS - np.ceil(np.log10(size.mask(size == 0, 1)))).clip(0, 22)
        return ((values * rule.times + rule.plus) * places).round() / places


def _with(cells: pd.DataFrame, columns: dict[str, pd.Series]) -> pd.DataFrame:
    return pd.DataFrame(dict(cells.items()) | columns, copy=False) if columns else cells
