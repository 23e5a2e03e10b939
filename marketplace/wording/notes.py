"""Turns notes into sentences. Each source of notes has a table of its own in this package.

A sentence is a function of the note, or a template with {parties}, {columns} and the note's values.
"""

from collections.abc import Iterable

from marketplace.errors import some
from marketplace.notes import Note, Sentence
from marketplace.wording import check, files, models, printable, study

SENTENCES: dict[str, Sentence] = (
    check.SENTENCES | files.SENTENCES | models.SENTENCES | study.SENTENCES
)


def sentence(note: Note) -> str:
    form = SENTENCES[note.code]
    if callable(form):
        return printable(form(note))
    names = {"parties": some(note.parties), "columns": some(note.columns)}
    return printable(form.format_map(note.values | names))


def worded(notes: Iterable[Note]) -> list[str]:
    """The data check's findings are folded, and stand together where the first of them stood."""
    notes = list(notes)
    places = [place for place, note in enumerate(notes) if note.code in check.SENTENCES]
    lines = [sentence(note) for note in notes if note.code not in check.SENTENCES]
    first = min(places, default=0)
    return [*lines[:first], *check.folded([notes[place] for place in places]), *lines[first:]]
