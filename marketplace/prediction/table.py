"""What the command `predict` writes: a table, or the bare answers. It is all or nothing."""

import csv
import io
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TextIO

from marketplace.errors import InputError, storage_error
from marketplace.files import whole_file
from marketplace.prediction import Batch, as_texts, opened, predict_file
from marketplace.wording import harmless

_DELIMITERS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
_IN_MEMORY = 16 << 20  # bytes of answers, beyond which they wait in a temporary file


def print_predictions(study: Path, source: Path, out: TextIO, overrides: Sequence[str]) -> None:
    model, reading = opened(study, overrides)
    layout = model.layout

    def show(batches: Iterator[Batch]) -> None:
        with SpooledTemporaryFile(
            _IN_MEMORY, "w+", encoding="utf-8", errors="surrogateescape"
        ) as held:
            for batch in batches:
                held.write("\n".join(as_texts(batch.answers, layout)) + "\n")
            held.seek(0)
            shutil.copyfileobj(held, out)

    predict_file(model, reading, source, show)


def write_predictions(
    study: Path, source: Path, output: Path, id_column: str | None, overrides: Sequence[str] = ()
) -> int:
    """Write one line for each row of `source`, and return their number."""
    _check_place(output, source)
    model, reading = opened(study, overrides)
    layout, delimiter = model.layout, _DELIMITERS[output.suffix.lower()]

    def lines(batch: Batch, titled: bool) -> bytes:
        found = {model.task.answer: batch.answers, **model.details(batch.outputs)}
        if taken := batch.ids.keys() & found.keys():
            raise InputError(f"the output has its own column '{taken.pop()}'; rename the id column")
        columns = {name: list(map(harmless, ids)) for name, ids in batch.ids.items()}
        columns |= {name: as_texts(values, layout) for name, values in found.items()}
        writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
        writer.writerows([map(harmless, columns)] * titled)
        writer.writerows(zip(*columns.values(), strict=True))
        return text.getvalue().encode(errors="surrogateescape")

    def write(batches: Iterator[Batch]) -> int:
        rows = 0
        try:
            with whole_file(output.resolve()) as file:
                for batch in batches:
                    file.write(lines(batch, titled=not rows))
                    rows += len(batch.answers)
        except OSError as error:
            raise InputError(f"cannot write --output {storage_error(error)}") from None
        return rows

    return predict_file(model, reading, source, write, id_column)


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
