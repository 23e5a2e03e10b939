"""The table that `predict --output` writes."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from marketplace.data.unseen import read_with_ids
from marketplace.errors import InputError, storage_error
from marketplace.files import write_whole
from marketplace.prediction import answers, as_texts, model_outputs, opened
from marketplace.wording import harmless

_DELIMITERS = {".csv": ",", ".txt": ",", ".tsv": "\t"}


def write_predictions(
    study: Path, source: Path, output: Path, id_column: str | None, overrides: Sequence[str] = ()
) -> int:
    """Write one line for each row of `source`, and return their number."""
    _check_place(output, source)
    model, reading = opened(study, overrides)
    data, columns = read_with_ids(source, reading, model.card.layout, id_column)
    outputs = model_outputs(model, data)
    found = {model.task.answer: answers(model, data, outputs), **model.details(outputs)}
    results = {name: as_texts(values, model.layout) for name, values in found.items()}
    if taken := columns.keys() & results.keys():
        raise InputError(f"the output has its own column '{taken.pop()}'; rename the id column")
    columns |= results
    text = io.StringIO()
    writer = csv.writer(text, delimiter=_DELIMITERS[output.suffix.lower()])
    writer.writerow(map(harmless, columns))
    writer.writerows(map(harmless, row) for row in zip(*columns.values(), strict=True))
    try:
        write_whole(output.resolve(), text.getvalue().encode(errors="surrogateescape"))
    except OSError as error:
        raise InputError(f"cannot write --output {storage_error(error)}") from None
    return data.rows


def _check_place(output: Path, source: Path) -> None:
    if output.exists() and source.exists() and output.samefile(source):
        fault = "is the input, which would be lost; choose another name"
    elif output.exists() and not output.is_file():
        fault = "is not a file; give a file's name, such as predictions.csv"
    elif output.suffix.lower() not in _DELIMITERS:
        fault = "would hold a text table; end its name in .csv or .tsv"
    elif not output.parent.is_dir():
        fault = "is in a folder that does not exist; make the folder first"
    elif source.is_dir() and output.resolve().parent == source.resolve():
        fault = "is among the images, where a table is read as their labels; choose another folder"
    else:
        return
    raise InputError(f"--output {output} {fault}")
