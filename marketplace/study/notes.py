"""What the buyer should know about the parties' data, though it does not stop a study."""

from collections.abc import Iterator

from marketplace.check.columns import Comparison
from marketplace.config.settings import Settings
from marketplace.errors import quoted, some
from marketplace.federation.messages import Header, ReleaseRequest
from marketplace.federation.profile import Profile
from marketplace.privacy.releases import release_class
from marketplace.schema import Schema, fold, label_key
from marketplace.study.columns import column_notes
from marketplace.wording import printable
from marketplace.wording.notes import worded

_UNCHECKED = (
    "Under privacy.epsilon the sellers' data is not checked for faults or cheating, and the "
    "classes, categories and scales are those of your file. Each seller can check its own file "
    "with fedmarket inspect."
)


def data_notes(
    settings: Settings,
    headers: dict[str, Header],
    profiles: dict[str, Profile],
    release: ReleaseRequest,
) -> list[str]:
    """The buyer comes first in `headers` and in `profiles`."""
    noisy = settings.guarantee or release_class(settings.release.name).private
    return [
        *([_UNCHECKED] if settings.guarantee else check_notes(release, profiles)),
        *_first_keys(headers),
        *_from_readers(headers),
        *column_notes(headers, release.layout),
        *([] if noisy else _vocabularies(profiles)),
        *_guesses(settings, headers, release),
        *_beyond_scaling(release.layout),
        *_unused(settings, release),
    ]


def check_notes(release: ReleaseRequest, profiles: dict[str, Profile]) -> Iterator[str]:
    """The data check's findings about the columns."""
    asked, name = release.described, release.terms.release.name
    comparison = Comparison(asked, profiles)
    if not release_class(name).private:
        yield from worded(comparison.findings())
    elif release.layout.kind == "images":
        yield f"Under release={name} the data is not checked for swapped labels or cheating."
    else:
        yield from worded(comparison.rough_findings())
        units = "other units" if asked.moments == "none" else "units that differ under 100-fold"
        yield (
            f"Under release={name} the data is not checked for {units}, offsets, constant or "
            "nearly empty columns, codes for missing, wild cells, swapped labels, a column that "
            "gives the label away, copied rows or a poor stock. Each owner can check its own file "
            "with fedmarket inspect."
        )


def _first_keys(headers: dict[str, Header]) -> Iterator[str]:
    if trusting := [name for name, own in headers.items() if own.sum_key and not own.knows_peers]:
        yield (
            f"The policy of {some(trusting)} lists no 'peers', so the secure sum there trusts each "
            "other seller's key as it first came through the platform."
        )


def _from_readers(headers: dict[str, Header]) -> Iterator[str]:
    by_note: dict[str, list[str]] = {}
    for name, header in headers.items():
        empty = [column for column, numeric in header.columns.items() if numeric is None]
        for note in [*header.notes, *(f"column '{column}' is empty" for column in empty)][:20]:
            by_note.setdefault(printable(note[:200]), []).append(name)
    for note, names in by_note.items():
        yield f"At {'every party' if len(names) == len(headers) else quoted(names)}, {note}."


def _vocabularies(profiles: dict[str, Profile]) -> Iterator[str]:
    """Words that a seller and the buyer do not share may be two spellings of one thing."""
    (_, buyer), *sellers = profiles.items()
    wanted = {label_key(label): label for label in buyer.labels}
    sold = {name: set(map(label_key, own.labels)) for name, own in sellers}
    on_sale = set().union(*sold.values())
    if unsold := [label for key, label in wanted.items() if key not in on_sale]:
        yield f"No seller has the buyer's labels {some(unsold)}, so no purchase can teach them."
    if wanted and (apart := [name for name, own in sold.items() if own.isdisjoint(wanted)]):
        yield (
            f"None of the labels of {some(apart)} is among the buyer's. "
            "If they mean the same classes, spell them alike."
        )
    for column, known in buyer.categories.items():
        named = {name: set(own.categories.get(column, [])) for name, own in sellers}
        if known and (apart := [n for n, own in named.items() if own and own.isdisjoint(known)]):
            yield (
                f"In column '{column}', no common value of {some(apart)} is common at the buyer. "
                "If they mean the same, spell them alike."
            )


def _guesses(
    settings: Settings, headers: dict[str, Header], release: ReleaseRequest
) -> Iterator[str]:
    """What was settled for the user, and might have been meant otherwise."""
    layout, kinds = release.layout, {header.labels for header in headers.values()}
    if release.described.labels and release_class(settings.release.name).private:
        yield "The labels were found under noise, which hides rare ones. List all in data.labels."
    if not (settings.data.task or settings.metric or kinds & {"text", "numbers"}):
        if layout.task == "regression":
            yield "The labels were taken as quantities. data.task=classification changes that."
        elif len(layout.labels) > 20:
            yield "The labels were taken as classes. data.task=regression changes that."
    shared = release.described.moments == "shared" and settings.data.scaling != "shared"
    if shared and release_class(settings.release.name).private and len(layout.shape) == 1:
        yield "All features share one scale. If their units differ, give each in data.bounds."


def _beyond_scaling(layout: Schema) -> Iterator[str]:
    """Whoever uses the network without fedmarket must do more to these columns."""
    names = [column.name for column in layout.columns for _ in range(column.width)]
    for numbers, field, what in (
        (layout.squashed, "squashed", "reads {} on a logarithmic scale, because of heavy tails"),
        (layout.clipped, "clipped", "holds {} within a limit, in case of wild cells"),
    ):
        if numbers:
            columns = some([names[number] if names else f"feature {number}" for number in numbers])
            yield (
                f"The model {what.format(columns)}. To use its file without fedmarket, apply "
                f"'{field}' from its schema as well as centre and scale."
            )


def _unused(settings: Settings, release: ReleaseRequest) -> Iterator[str]:
    """Columns and settings that have no effect."""
    columns, market = release.layout.columns, settings.market
    if lost := [column.name for column in columns if column.categories == []]:
        why = (
            "stood out from the noise; data.labels and data.bounds leave more of epsilon for that"
            if release_class(settings.release.name).private
            else "is common enough to be named"
        )
        yield f"The purchased model does not use {some(lost)}, in which no value {why}."
    known = {"features", "label", *(fold(column.name) for column in columns)}
    if strays := [name for name in settings.data.bounds or {} if fold(name) not in known]:
        yield f"data.bounds names {some(strays)}, which is no column in use."
    own = market.name in ("folder", "table")
    if market.path and not own and settings.runtime.name != "remote":
        yield f"market={market.name} is simulated, so market.path was not read; see market=folder."
