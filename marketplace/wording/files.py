"""What a reader says of one file. Each is a clause, which follows "At 'NAME', "."""

from marketplace.notes import Note, Sentence


def endings(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {ending}" for ending, count in counts.items())


def _other_files(note: Note) -> str:
    found = endings(note.values["endings"])
    return f"files whose endings are of no readable image are left out ({found})"


def _no_such_column(note: Note) -> str:
    hint = "".join(f"; the nearest is '{name}'" for name in note.values["nearest"])
    return f"data.{note.values['setting']} names '{note.columns[0]}', which is no column{hint}"


def _close_call(question: str, *settings: str) -> Sentence:
    """A question about one column, and the lists that would settle it."""

    def worded(note: Note) -> str:
        [name] = note.columns
        cure = " or ".join(f"data.{setting}=[{name}]" for setting in settings)
        return f"one row decides {question.format(name)}; set {cure}"

    return worded


SENTENCES: dict[str, Sentence] = {
    # The file
    "not_utf8": "the text is not UTF-8, and is read as {encoding}; see data.encoding",
    "title_above_header": "line {line} is taken as the header, and what is above as a title",
    "no_such_column": _no_such_column,
    # Columns
    "empty_column": "column {columns} is empty",
    "id_left_out": (
        "column {columns} looks like an id and is left out; data.keep or data.text overrides that"
    ),
    "possible_id": (
        "column {columns} is used as a feature, though it may be an id; data.ignore drops it"
    ),
    "dates_left_out": (
        "column {columns} holds dates and is left out; data.dates makes it a number of days"
    ),
    "dates_as_text": (
        "column {columns} holds dates and is taken as text; data.dates makes it a number of days"
    ),
    "stored_as_categories": (
        "column {columns} is taken as a quantity, though stored as categories; "
        "data.categorical makes it text"
    ),
    "leading_zeros": (
        "column {columns} is taken as a quantity, despite leading zeros; "
        "data.categorical makes it text"
    ),
    "numbers_and_codes": "column {columns} mixes numbers and codes, and is taken as text",
    "decimal_of_other_columns": (
        "column {columns} is read with a decimal {mark}, as other columns are"
    ),
    # Labels
    "no_label_column": "it has no column {columns}",
    "unlabelled_rows_left_out": "rows without a label are left out",
    "label_spellings_merged": "labels that differ only in letter case or spaces are taken as one",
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
    # Guesses that one row could tip
    "close_call_encoding": "one row decides whether the text is UTF-8; set data.encoding",
    "close_call_type": _close_call("the type of column '{}'", "categorical"),
    "close_call_empty": _close_call("whether column '{}' is empty", "ignore"),
    "close_call_text": _close_call("whether column '{}' is free text", "text", "categorical"),
    "close_call_id": _close_call("whether column '{}' is an id", "keep", "ignore"),
    "close_call_labels": (
        "one row decides whether the labels are numbers; "
        "set data.missing to the label that is a word"
    ),
    "close_call_na": (
        "one row decides whether the label NA is a class; set data.missing=[] or data.missing=[NA]"
    ),
}
