"""What a learner says of its model."""

from marketplace.notes import Note, Sentence
from marketplace.wording import counted


def _auxiliary_outputs(note: Note) -> str:
    model, count, weight = (note.values[key] for key in ("model", "count", "weight"))
    return (
        f"{model} has {counted(count, 'auxiliary output')} in training. The loss of each is added "
        f"to the main output's, with a weight of {weight}."
    )


def _ignored_outputs(note: Note) -> str:
    return (
        f"Training ignores {counted(note.values['count'], 'output')} of {note.values['model']} "
        "with another shape than the logits, even one that is a loss."
    )


SENTENCES: dict[str, Sentence] = {
    "scaled_codes": (
        "{model} reads whole numbers, such as codes, from features that are scaled. "
        "It gets the files' own codes only with data.scaling=none."
    ),
    "auxiliary_outputs": _auxiliary_outputs,
    "ignored_outputs": _ignored_outputs,
    "ends_in_softmax": "{model} seems to end in a softmax. It learns better if it returns logits.",
}
