"""The columns that a study uses, from the headers of the parties' tables."""

from collections.abc import Iterator

from marketplace.config.settings import Settings
from marketplace.errors import DeclinedError, InputError
from marketplace.federation.messages import Header
from marketplace.federation.replies import refuse
from marketplace.notes import Note, note
from marketplace.schema import Column, Schema, Text, calendar_names, fold

_MOST_TEXTS = 16


def unlike(settings: Settings, message: str, sellers: dict[str, str]) -> InputError:
    """A market goes on without sellers that do not line up. On one machine the user mends them."""
    if sellers and settings.runtime.name == "remote":
        return DeclinedError(message, sellers)
    return InputError(message)


def common_columns(settings: Settings, tables: list[Header], text_widths: int) -> list[Column]:
    """The buyer's columns, since its model can be given no others. Its header comes first.

    A column that any party takes for an id is left out by all.
    """
    left_out = {fold(name) for table in tables for name in table.left_out}
    kinds = {t.name: {fold(name): kind for name, kind in t.columns.items()} for t in tables}
    texts = {fold(name) for table in tables for name in table.free_text}
    first, names = tables[0], [n for n in tables[0].columns if fold(n) not in left_out]
    if not names:
        raise InputError(
            "no feature columns are left once ids are set aside; see data.keep and data.text"
        )
    made = calendar_names(names, first.dates)  # A seller makes these of its own dates.
    alien = (t for t in tables if not (made and t.dated))
    if apart := [t.name for t in alien if kinds[t.name].keys().isdisjoint(map(fold, names))]:
        fault = (
            f"has none of the columns of '{first.name}', such as '{names[0]}'; name them alike, as "
            "with the rule `rename` that `fedmarket match` proposes"
        )
        raise unlike(settings, f"'{apart[0]}' {fault}", dict.fromkeys(apart, f"it {fault}"))
    columns, count = [], len(texts & set(map(fold, names)))
    for name in names:
        held = {party: own[fold(name)] for party, own in kinds.items() if fold(name) in own}
        if len(held) == 1 < len(tables) and first.role == "buyer" and name not in made:
            if first.labels == "none":
                raise InputError(
                    f"no seller has the column '{name}', which '{first.name}' has; if that is its "
                    f"label, name it as the sellers do; else leave it out with data.ignore=[{name}]"
                )
            if not settings.own_rows:
                continue
        by_kind = {kind: party for party, kind in held.items()}
        if True in by_kind and False in by_kind:
            cure = "text" if fold(name) in texts else "categorical"
            fault = (
                f"column '{name}' holds numbers at '{by_kind[True]}' but text at "
                f"'{by_kind[False]}'; correct it, or set data.{cure}=[{name}]. If they are "
                "two ways to code it, `fedmarket match` proposes a rule for `recode`"
            )
            odd = [
                party for party, kind in held.items() if {kind, held[first.name]} == {True, False}
            ]
            raise unlike(settings, fault, dict.fromkeys(odd, fault))
        if fold(name) in texts:
            columns.append(Column(name=name, text=_text(settings, tables, count, text_widths)))
        else:
            columns.append(Column(name=name, categories=[] if False in by_kind else None))
    return columns


def _text(settings: Settings, tables: list[Header], count: int, widths: int) -> Text:
    """How each of `count` columns of free text becomes features."""
    if count > _MOST_TEXTS:
        raise InputError(
            f"{count} columns hold free text, and the limit is {_MOST_TEXTS}; "
            "join some, or leave some out with data.ignore"
        )
    if settings.features.text_encoder is None:
        return Text.hashed(count, widths)
    if tables[0].text is None:
        raise refuse(tables[0].name, "it does not describe its copy of the text encoder")
    return tables[0].text


def column_notes(headers: dict[str, Header], layout: Schema) -> Iterator[Note]:
    """The buyer comes first in `headers`."""
    if {"table", "array"} <= {header.kind for header in headers.values()}:
        yield note("matched_by_position")
    tables = {name: header for name, header in headers.items() if header.kind == "table"}
    made = calendar_names([column.name for column in layout.columns], layout.dates)
    used = {fold(column.name): column.name for column in layout.columns if column.name not in made}
    ids = {fold(name) for table in tables.values() for name in (*table.left_out, *made)}
    lacking: dict[tuple[str, ...], list[str]] = {}
    extra: dict[tuple[str, ...], list[str]] = {}
    for party, table in tables.items():
        own = {fold(name): name for name in table.columns}
        lacking.setdefault(tuple(used[key] for key in used if key not in own), []).append(party)
        unused = tuple(own[key] for key in own if key not in used and key not in ids)
        extra.setdefault(unused, []).append(party)
    for names, parties in lacking.items():
        if names:
            yield note("column_lacking", parties, names)
    for names, parties in extra.items():
        if names:
            at_buyer = headers[parties[0]].role == "buyer"
            yield note("column_unsold" if at_buyer else "column_unwanted", parties, names)
    if texts := [column.name for column in layout.columns if column.text]:
        yield note("free_text", columns=texts)
