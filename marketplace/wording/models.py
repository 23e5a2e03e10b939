"""What a learner says of its model."""

from marketplace.notes import Sentence

SENTENCES: dict[str, Sentence] = {}
