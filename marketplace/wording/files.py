"""What a reader says of one file. Each is a clause, which follows "At 'NAME', "."""

from marketplace.notes import Sentence

SENTENCES: dict[str, Sentence] = {}
