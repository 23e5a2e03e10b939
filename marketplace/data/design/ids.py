"""The column whose values stand for people or things that have several rows each."""

import re

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtr

from marketplace.check.leaks import ranks
from marketplace.data import roles
from marketplace.data.design.likeness import chance_of_levels, codes_of, label_ranks, steadiness
from marketplace.data.kinds import ID_NAME
from marketplace.data.table import TableData
from marketplace.errors import InputError
from marketplace.schema import fold
from marketplace.split import numbered

Ids = tuple[str, np.ndarray]  # a column's name, and each row's group

PERSON = re.compile(
    r"(?i)((patient|subject|subj|person|participant|member|customer|client|user|respondent|"
    r"individual|household)[ _.-]?(id|no|nr|num|number|code|key|name)?|mrn|idcode|idnum|ssn|"
    r"\w*[^aeiou\W](?<!ac|ol|al|um|ip|ap|gr|ov|br|rb)(?<!\b[bkm])id)"  # childid, not acid
)
_MEASURE = re.compile(r"(?i)(\b|_)(age|year|yr|month|week|day|hour|time)s?(\b|_)")
_FEWEST_STATED = 4  # groups, so that each half has one to learn from and one to judge
# The fewest values of an id that is named as one and of any other, and the share of the rows that
# its commonest value may have. With fewer values, it is rather a site or a category.
_NAMED, _UNNAMED = (6, 1 / 3), (12, 0.15)
_STEADY = 0.95
_MANY = 30  # codes that count up. With fewer they are rather categories, unless equally common.
_FEW_ROWS = 20  # of each value; with more, an effect on the label is no sign of an id
_CHANCE = 1e-3  # below which a pattern is not put down to chance


def stated_ids(data: TableData, name: str) -> Ids:
    names = {fold(own): own for own in (*data.columns, *data.ids, *data.date_columns)}
    if fold(name) not in names:
        raise roles.no_column(data.path, "group", name, list(names.values()))
    groups = _groups(data, name := names[fold(name)])
    if groups.max() + 1 < _FEWEST_STATED:
        raise InputError(
            f"{data.path}: column '{name}' of data.group has under {_FEWEST_STATED} values, too "
            "few to judge a model on new ones; name a finer column, or set data.group=none"
        )
    return name, groups


def find_ids(data: TableData, settled: set[str], ignored: set[str]) -> list[Ids]:
    """The ids that repeat, the finest first. Each one's groups join those of all before it.

    So people stay with their households, unless that leaves too few groups, as their doctors would.
    """
    found = []
    for name in (*data.ids, *data.columns):
        if fold(name) in settled or name in data.free_text:
            continue
        named = bool(ID_NAME.fullmatch(name) or PERSON.fullmatch(name))
        if fold(name) in ignored and not named:
            continue
        sizes = np.bincount(groups := _groups(data, name))
        sure = named or name in data.ids
        if len(sizes) < data.rows and _enough(groups, *(_NAMED if sure else _UNNAMED)):
            shared = (sizes[groups] > 1).mean()
            if sure or (shared >= 0.5 and _acts_as_id(data, name, groups)):
                found.append((shared < 0.2, -len(sizes), name, groups))
    joined: list[Ids] = []
    for *_, name, groups in sorted(found, key=lambda own: own[:2]):
        if not joined:
            joined.append((name, groups))
        elif _enough(both := _joined(joined[-1][1], groups), *_UNNAMED):
            coarser = groups.max() < joined[-1][1].max()
            joined.append((name if coarser else joined[-1][0], both))
    return joined


def _groups(data: TableData, name: str) -> np.ndarray:
    """A row without an id is a group of its own."""
    if name in data.ids:
        codes = codes_of(data.ids[name]())
    else:
        codes = codes_of(data.dates[fold(name)] if name in data.date_columns else data.column(name))
    return numbered(np.where(codes < 0, -1 - np.arange(data.rows), codes))


def _enough(groups: np.ndarray, fewest: int, largest: float) -> bool:
    sizes = np.bincount(groups)
    return len(sizes) >= fewest and sizes.max() <= largest * len(groups)


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    count = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), (count, count))
    return numbered(connected_components(links)[1][first])


def _acts_as_id(data: TableData, name: str, groups: np.ndarray) -> bool:
    """Whether it is written as ids are, and its rows have more in common than a category's."""
    values, sizes = data.column(name), np.bincount(groups)
    numeric = values.dtype.kind == "f"
    if numeric and (_MEASURE.search(name) or (values != values.round()).any()):
        return False
    in_runs = np.count_nonzero(np.diff(groups)) < 1.1 * len(sizes)
    even = chdtr(len(sizes) - 1, sizes.var() / sizes.mean() * len(sizes)) < _CHANCE
    y = label_ranks(data)
    if numeric:
        written = _written_as_ids(values, groups, y, _UNNAMED[0] if even else _MANY)
    else:
        written = bool(in_runs or even or pd.Series(values).str.count(r"\d").ge(3).mean() > 0.9)
    if not written:
        return False
    if (in_runs and even) or any(_follows(data, other, name, groups) for other in data.columns):
        return True
    if y is None or sizes.mean() > _FEW_ROWS:
        return False
    return chance_of_levels(y, numbered(values) if numeric else groups) < _CHANCE


def _written_as_ids(
    values: np.ndarray, groups: np.ndarray, y: np.ndarray | None, fewest: int
) -> bool:
    """Whether whole numbers count up, or are long, not round, and say nothing of y."""
    distinct = values[np.unique(groups, return_index=True)[1]]
    if (np.diff(values) >= 0).all() or len(distinct) >= max(0.95 * (np.ptp(distinct) + 1), fewest):
        return True
    # Measures, such as distances, often reach four digits, but then have shorter values too.
    long = distinct.min() >= 1000 or np.median(distinct) >= 10_000
    if not long or (distinct % 5 == 0).mean() > 0.6:
        return False
    if y is None or not np.ptp(means := np.bincount(groups, y) / np.bincount(groups)):
        return True
    from scipy.stats import spearmanr  # It would delay each seller's start.

    return bool(spearmanr(distinct, means).pvalue > 10 * _CHANCE)


def _follows(data: TableData, other: str, name: str, groups: np.ndarray) -> bool:
    """Whether another column stays the same within each group, and is no mere band of this one."""
    values, own = data.column(other), data.column(name)
    codes = codes_of(values) + 1
    if other == name or np.bincount(codes).max() > 0.9 * len(codes):
        return False
    order = np.argsort(groups, kind="stable")
    pairs = np.column_stack([order[:-1], order[1:]])[np.diff(groups[order]) == 0]
    changes = np.count_nonzero(np.diff(codes[np.argsort(own, kind="stable")]))
    renamed = len(np.unique(codes)) == groups.max() + 1 and values.dtype.kind == "f"
    banded = changes < len(np.unique(codes)) and not renamed
    if renamed and own.dtype.kind == "f":
        banded = abs(np.corrcoef(ranks(own), ranks(values))[0, 1]) > 0.98
    return steadiness(codes, pairs) >= _STEADY and not banded
