"""How the buyer's rows hang together, and what that leaves for a model to read.

docs/data.md gives the rules. A seller's file is examined only for its sample, and when it plays
the buyer.
"""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from marketplace.config.reading import ReadOptions
from marketplace.data import roles
from marketplace.data.calendar import useful_columns
from marketplace.data.dataset import Dataset
from marketplace.data.design.cohorts import cohort_rows
from marketplace.data.design.copies import copied_rows, steady_rows
from marketplace.data.design.ids import find_ids, stated_ids
from marketplace.data.design.labels import label_notes
from marketplace.data.design.period import later_period, trends
from marketplace.data.design.runs import adjacent_rows
from marketplace.data.table import TableData
from marketplace.design import TIME, Design, JudgedOn, Period
from marketplace.errors import InputError
from marketplace.notes import Note, note
from marketplace.schema import fold
from marketplace.split import Split

_JUDGED_ON: list[list[JudgedOn]] = [
    ["new rows", "later dates"],
    ["new groups", "new groups on later dates"],
]

_FEW_COPIES = 0.01  # So small a share of the rows may match by chance, and moves no score.


@dataclass
class Structure:
    groups: np.ndarray | None = None
    group: str | None = None  # the column that names them
    period: Period | None = None
    left_out: list[str] = field(default_factory=list)  # of the table's columns
    calendar: dict[str, bool] = field(default_factory=dict)  # new columns: is each numeric?
    dates: dict[str, list[str]] = field(default_factory=dict)  # as in `Schema`
    notes: list[Note] = field(default_factory=list)

    def split(self, data: Dataset, period: Period | None) -> Split:
        """`period` is the study's, which the sellers keep to."""
        if period is None or data.times is None:
            return Split(data.rows, self.groups)
        return Split(data.rows, self.groups, np.nan_to_num(data.times, nan=-np.inf), period.start)

    def with_notes(self, data: Dataset) -> list[Note]:
        """Its own notes, and the reader's about all but the columns that it has settled."""
        settled = [[name] for name in (*self.left_out, self.group)]
        return [*self.notes, *(own for own in data.notes if own.columns not in settled)]

    def design(self, data: Dataset) -> Design:
        time = data.time_columns if isinstance(data, TableData) and self.period else []
        return Design(
            group=self.group,
            time=time[0] if len(time) == 1 else time or None,
            judged_on=_JUDGED_ON[self.groups is not None][self.period is not None],
        )


def structure_of(data: Dataset, options: ReadOptions) -> Structure:
    found = Structure()
    if isinstance(data, TableData):
        _add_dates(found, data, options)
        _add_ids(found, data, options)
        found.notes += label_notes(data, [n for n in data.columns if n not in found.left_out])
    else:
        for setting in "group", "time", *roles.OUTCOMES:
            if roles.stated(getattr(options, setting)):
                raise InputError(f"{data.path} is no table, so it has no column for data.{setting}")
    if found.groups is None and options.group is None and data.labels is not None:
        _add_copies(found, data)
    return found


def groups_of(data: Dataset, options: ReadOptions) -> np.ndarray | None:
    """The groups alone, as a seller needs them. Its file may lack a column that the buyer names."""
    found = Structure()
    if isinstance(data, TableData):
        found.left_out += [*data.date_columns, *data.time_columns]
        with suppress(InputError):
            _add_ids(found, data, options)
    if found.groups is None and options.group is None:
        _add_copies(found, data)
    return found.groups


def _add_dates(found: Structure, data: TableData, options: ReadOptions) -> None:
    for name in roles.stated(options.time):
        if fold(name) not in map(fold, data.time_columns):
            raise roles.no_column(data.path, "time", name, [*data.columns, *data.date_columns])
    # What the user has listed stays as it is. An ignored column gives no calendar.
    listed = set(map(fold, [*options.keep, *options.categorical, *options.dates]))
    ignored, time = set(map(fold, options.ignore)), data.time_columns
    sources = {fold(name): [name] for name in data.date_columns if name not in time}
    sources |= {TIME: time} if TIME in data.dates else {}
    for source, names in sources.items():
        if (listed | ignored).isdisjoint(map(fold, names)):
            if columns := dict(useful_columns(source, data.dates)):
                found.calendar |= columns
                found.dates[source] = names
            cycles = list(dict.fromkeys(name.split()[0] for name in columns))
            found.notes.append(note("dates_read", columns=names, cycles=cycles))
    if any(name.startswith("age") for name in found.calendar):
        found.dates[TIME] = time
    found.left_out += [
        n for n in dict.fromkeys([*data.date_columns, *time]) if fold(n) not in listed
    ]
    if data.times is None:
        return
    others = [
        name for name in data.columns if name not in found.left_out and fold(name) not in listed
    ]
    if rising := trends(data, others):
        found.left_out += rising
        found.notes.append(note("trend_left_out", columns=rising))
    if data.labels is not None:
        found.period = later_period(data.times, whole_days=TIME in data.dates)
        if found.period is None and options.time is not None:
            raise InputError(
                f"{data.path} has too few rows of different times to judge the later ones; add "
                "rows, or set data.time=none"
            )
        found.notes.append(note("dated" if found.period else "too_few_dates", columns=time))


def _add_ids(found: Structure, data: TableData, options: ReadOptions) -> None:
    if options.group is None:
        settled = [*options.keep, *options.categorical, *options.dates, *found.left_out]
        ids = find_ids(data, set(map(fold, settled)), set(map(fold, options.ignore)))
    else:
        ids = [stated_ids(data, name) for name in roles.stated(options.group)]
    if not ids:
        return
    found.group, found.groups = ids[-1]
    kept = set(map(fold, options.keep))
    found.left_out += [name for name, _ in ids if fold(name) not in kept]
    groups = len(np.unique(found.groups))
    found.notes.append(note("grouped", columns=[found.group], rows=data.rows, groups=groups))


def _add_copies(found: Structure, data: Dataset) -> None:
    names = [name for name in data.columns if name not in found.left_out]
    copies = copied_rows(data, [*names, *found.calendar])
    distinct = np.unique(copies, return_index=True)[1]
    if isinstance(data, TableData) and (people := _people(data, names, distinct)):
        code, groups, columns = people
        found.groups = groups[copies]
        count = len(np.unique(groups))
        found.notes.append(note(code, columns=columns, rows=data.rows, groups=count))
    elif len(distinct) < (1 - _FEW_COPIES) * data.rows:
        found.groups = copies
        found.notes.append(note("copied_rows", rows=data.rows, groups=len(distinct)))


def _people(
    data: TableData, names: list[str], rows: np.ndarray
) -> tuple[str, np.ndarray, list[str]] | None:
    """By the first search that finds any: its note's code, the groups, and their columns."""
    if found := cohort_rows(data, rows):
        return "cohort_rows", *found
    if found := adjacent_rows(data, names, rows):
        return "adjacent_rows", *found
    if found := steady_rows(data, names, rows):
        return "steady_rows", *found
    return None
