"""What the platform says of a study."""

from marketplace.notes import Sentence

SENTENCES: dict[str, Sentence] = {}
