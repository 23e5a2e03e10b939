"""Labels and categories that the parties may spell differently."""

from collections.abc import Iterator

from marketplace.federation.profile import Profile
from marketplace.notes import Note, note
from marketplace.schema import label_key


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
    for column, known in buyer.categories.items():
        named = {name: set(own.categories.get(column, [])) for name, own in sellers}
        if known and (apart := [n for n, own in named.items() if own and own.isdisjoint(known)]):
            yield note("foreign_categories", apart, [column])
