"""Labels and categories that the parties may spell differently."""

from collections.abc import Iterator

from marketplace.codes import agreed_codes, code_key, label_key
from marketplace.federation.profile import Profile
from marketplace.notes import Note, note


def vocabulary_notes(profiles: dict[str, Profile]) -> Iterator[Note]:
    """Words that a seller and the buyer, who comes first, do not share may be two spellings."""
    (_, buyer), *sellers = profiles.items()
    wanted = {label_key(label): label for label in buyer.labels}
    sold = {name: set(map(label_key, own.labels)) for name, own in sellers}
    on_sale = set().union(*sold.values())
    if unsold := [label for key, label in wanted.items() if key not in on_sale]:
        yield note("unsold_labels", labels=unsold)
    if wanted and (apart := [name for name, own in sold.items() if own.isdisjoint(wanted)]):
        yield note("foreign_labels", apart)
    for column, common in buyer.categories.items():
        named = {n: set(map(label_key, own.categories.get(column, []))) for n, own in sellers}
        known = set(map(label_key, common))
        if known and (apart := [n for n, own in named.items() if own and own.isdisjoint(known)]):
            yield note("foreign_categories", apart, [column])
    for name, own in sellers:
        if _other_zeros(buyer.labels, own.labels):
            yield note("matched_by_value", [name])
        if columns := [
            c
            for c, known in buyer.categories.items()
            if _other_zeros(known, own.categories.get(c, []))
        ]:
            yield note("matched_by_value", [name], columns)


def _other_zeros(known: list[str], own: list[str]) -> bool:
    """Whether the schema takes some of these codes for known ones that are written otherwise."""
    return len(agreed_codes([known, own])) < len(set(map(code_key, [*known, *own])))
