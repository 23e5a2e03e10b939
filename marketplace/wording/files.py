"""What a reader says of one file. Each is a clause, which follows "At 'NAME', "."""

from marketplace.errors import some
from marketplace.notes import Note, Sentence
from marketplace.wording import listed


def endings(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {ending}" for ending, count in counts.items())


def _other_files(note: Note) -> str:
    found = endings(note.values["endings"])
    return f"files whose endings are of no readable image are left out ({found})"


def _no_such_column(note: Note) -> str:
    hint = "".join(f"; the nearest is '{name}'" for name in note.values["nearest"])
    return f"data.{note.values['setting']} names '{note.columns[0]}', which is no column{hint}"


def _dates_read(note: Note) -> str:
    if cycles := note.values["cycles"]:
        return f"the dates in {some(note.columns)} are read as {listed(cycles)}"
    return (
        f"the dates in {some(note.columns)} are no feature, as they would not hold for new rows; "
        "data.dates makes them a number of days"
    )


def _could_be_counts(note: Note) -> str:
    exposure = note.columns[0] if note.columns else "COLUMN"
    return (
        f"the labels could be counts; if so, set data.task=counts, or data.exposure={exposure} "
        "where rows differ in their time or size at risk"
    )


SENTENCES: dict[str, Sentence] = {
    # The file
    "not_utf8": "the text is not UTF-8, and is read as {encoding}; see data.encoding",
    "title_above_header": "line {line} is taken as the header, and what is above as a title",
    "stray_cells": "cells that lie outside the table are left out, such as {cell}",
    "no_such_column": _no_such_column,
    # Columns
    "empty_column": "column {columns} is empty",
    "id_left_out": (
        "column {columns} looks like an id and is left out; data.keep or data.text overrides that"
    ),
    "possible_id": (
        "column {columns} is used as a feature, though it may be an id; data.ignore drops it"
    ),
    "possible_dates": (
        "column {columns} is taken as a quantity, though it may be a spreadsheet's dates; "
        "data.time reads it as those"
    ),
    "stored_as_categories": (
        "column {columns} is taken as a quantity, though stored as categories; "
        "data.categorical makes it text"
    ),
    "leading_zeros": (
        "column {columns} is taken as a quantity, despite leading zeros; "
        "data.categorical makes it text"
    ),
    "other_zeros": (
        "column {columns} is taken as a quantity, so cells such as 2.1 and 2.10 are one; "
        "data.categorical makes it text"
    ),
    "numbers_and_codes": "column {columns} mixes numbers and codes, and is taken as text",
    "codes_as_text": (
        "column {columns} is taken as text, since as numbers some of its codes would be rounded or "
        "merged; data.numeric overrides that"
    ),
    "categories_merged": (
        "categories in column {columns} that differ only in letter case, spaces or a final .0 are "
        "taken as one"
    ),
    "durations": "the durations in column {columns} are read as days",
    "some_value_labels": (
        "column {columns} has labels for only some values, and is read as its numbers; if those "
        "stand for missing, list them in data.missing"
    ),
    "recode_unused": "no cell of column {columns} has a code that its recode lists",
    "recode_merges": "the recode of column {columns} makes several codes into one",
    "decimal_of_other_columns": (
        "column {columns} is read with a decimal {mark}, as other columns are"
    ),
    # How the rows hang together
    "grouped": (
        "column {columns} is taken as the group, so scores are for new ones: {rows:,} rows are "
        "{groups:,} groups. data.group names another column, or none"
    ),
    "steady_rows": (
        "rows repeat each other in {columns}, as one person's do, so {rows:,} rows are judged as "
        "{groups:,} groups. data.group names an id, or none"
    ),
    "adjacent_rows": (
        "rows stand in runs by {columns}, as one person's do, so {rows:,} rows are judged as "
        "{groups:,} groups. data.group names an id, or none"
    ),
    "cohort_rows": (
        "the same people seem to return, since {columns} rise together in rows that are alike, so "
        "{rows:,} rows are judged as {groups:,} cohorts. data.group names an id, or none"
    ),
    "copied_rows": (
        "some rows are copies of others and are kept with them, so {rows:,} rows are judged as "
        "{groups:,} groups. data.group=none overrules that"
    ),
    "dated": (
        "the time is taken from {columns}, so scores are for later dates. data.time names another "
        "column, or none"
    ),
    "too_few_dates": "too few rows differ in {columns} to judge a model on later dates",
    "dates_read": _dates_read,
    "trend_left_out": (
        "{columns} only counts time, which no model can extend to later dates, and is left out; "
        "data.keep overrides that"
    ),
    # Labels
    "rows_without_outcome": "rows are left out where column {columns} is empty, or gives no weight",
    "could_be_counts": _could_be_counts,
    "could_be_times": lambda note: (
        f"the labels may be times that column '{note.columns[0]}' censors; if so, set "
        f"data.event={note.columns[0]}"
    ),
    "follow_up": lambda note: (
        f"column '{note.columns[0]}' looks like the follow-up time, which a new row lacks and "
        f"which flatters every score. Set data.label={note.columns[0]}, and data.event to the "
        "present label"
    ),
    "later_outcome": (
        "column {columns} looks like another follow-up time, which a new row lacks and which "
        "flatters every score. data.ignore drops it"
    ),
    "no_label_column": "it has no column {columns}",
    "unlabelled_rows_left_out": "rows without a label are left out",
    "label_spellings_merged": (
        "labels that differ only in letter case, spaces or a final .0 are taken as one"
    ),
    "labels_with_other_zeros": (
        "some labels are the same number with other zeros. As classes they stay apart, and as "
        "quantities they do not; see data.task and data.recode"
    ),
    "labels_with_full_stop": (
        "labels that differ only in a full stop are taken as different classes"
    ),
    "label_na_is_class": "the label NA is taken as a class; data.missing=[NA] leaves it out",
    "label_na_is_missing": "the label NA is taken as missing; data.missing=[] makes it a class",
    # Images
    "first_frame_only": "only the first frame is read of an image that has several frames or pages",
    "upper_bits_only": "only the upper 8 bits are read of some 16-bit images with several channels",
    "outside_window": (
        "it is very dark or too bright where {black:.7g} counts as black and {white:.7g} as white; "
        "check its units and its bit depth"
    ),
    "folder_linked_twice": "a folder that links make appear twice is read only once",
    "other_files_left_out": _other_files,
    "unlabelled_images_left_out": "images that the table does not label are left out",
}
