"""Turns notes into sentences. Each source of notes has a table of its own in this package.

A sentence is a function of the note, or a template with {parties}, {columns} and the note's values.
"""

from collections.abc import Iterable

from marketplace.errors import quoted, some
from marketplace.notes import Note, Sentence
from marketplace.wording import check, files, models, printable, study

SENTENCES: dict[str, Sentence] = (
    check.SENTENCES | files.SENTENCES | models.SENTENCES | study.SENTENCES
)
_LONGEST_CLAUSE = 300  # that a party's reader may add to a result


def sentence(note: Note) -> str:
    """A reader's note is a clause, which becomes a sentence once it names whose file it is."""
    if note.code in files.SENTENCES and note.parties:
        where = "every party" if note.values.get("all") else quoted(note.parties)
        return f"At {where}, {_filled(note)[:_LONGEST_CLAUSE]}."
    return _filled(note)


def is_from_reader(note: Note) -> bool:
    """Whether a reader could have written it. A party's header may hold anything."""
    try:
        return note.code in files.SENTENCES and bool(_filled(note))
    except (LookupError, TypeError, ValueError, AttributeError):
        return False


def _filled(note: Note) -> str:
    form = SENTENCES[note.code]
    if callable(form):
        return printable(form(note))
    names = {"parties": some(note.parties), "columns": some(note.columns)}
    return printable(form.format_map(note.values | names))


def worded(notes: Iterable[Note], currency: str | None = None) -> list[str]:
    """The data check's findings are folded, and stand together where the first of them stood."""
    notes = [
        own.model_copy(update={"values": own.values | {"currency": currency}}) for own in notes
    ]
    places = [place for place, note in enumerate(notes) if note.code in check.SENTENCES]
    lines = [sentence(note) for note in notes if note.code not in check.SENTENCES]
    first = min(places, default=0)
    return [*lines[:first], *check.folded([notes[place] for place in places]), *lines[first:]]
