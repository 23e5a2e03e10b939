"""What the buyer should know about the parties' data, though it does not stop a study."""

from collections.abc import Iterator

from marketplace.check.renamed import renamed_notes
from marketplace.check.strays import is_nines
from marketplace.config.settings import Settings
from marketplace.federation.messages import Header, ReleaseRequest
from marketplace.federation.replies import refuse
from marketplace.notes import Note, note
from marketplace.schema import Schema, calendar_names, fold
from marketplace.study.layout.columns import column_notes
from marketplace.study.layout.windows import window_notes
from marketplace.study.regime import Regime
from marketplace.wording.notes import is_from_reader

_MOST_NOTES = 20  # from one party's reader
_MANY_CLASSES = 20


def data_notes(
    settings: Settings,
    regime: Regime,
    headers: dict[str, Header],
    findings: list[Note],
    release: ReleaseRequest,
) -> list[Note]:
    """The buyer comes first in `headers`. `findings` are those of the data check."""
    return [
        *renamed_notes(headers),
        *(own for own in findings if _is_fault(own, release.layout)),
        *(own for own in _from_readers(headers) if _is_open(own, settings)),
        *_judging(headers, release),
        *column_notes(headers, release.layout),
        *window_notes(headers, release.layout),
        *regime.profiles.notes(settings.data, release),
        *_guessed_task(settings, headers, release.layout),
        *[note("rare_targets")] * release.layout.rare_targets,
        *_beyond_scaling(release.layout),
        *_unused(settings, release.layout),
    ]


def _is_fault(found: Note, layout: Schema) -> bool:
    """Far labels may be real, and the parties may well have rows of other seasons."""
    if found.values.get("part") == "label" and found.code in ("check.wild", "check.code"):
        return not layout.rare_targets or is_nines(found.values.get("value") or 0)
    return not calendar_names(found.columns, layout.dates)


def _is_open(said: Note, settings: Settings) -> bool:
    """A reader does not know that the task has been named."""
    return said.code != "could_be_counts" or settings.data.task is None


def _judging(headers: dict[str, Header], release: ReleaseRequest) -> Iterator[Note]:
    if period := release.terms.period:
        yield note("judged_later", start=period.start, days=period.in_days)
        if undated := [name for name, header in headers.items() if not header.dated]:
            yield note("undated", undated)
    if release.layout.weighted and (
        plain := [n for n, h in headers.items() if not h.weighted and h.labels != "none"]
    ):
        yield note("unweighted", plain)


def _from_readers(headers: dict[str, Header]) -> Iterator[Note]:
    """What several readers say is said once."""
    parties: dict[str, list[str]] = {}
    for name, header in headers.items():
        empty = [column for column, numeric in header.columns.items() if numeric is None]
        said = [*header.notes, *(note("empty_column", columns=[column]) for column in empty)]
        for own in said[:_MOST_NOTES]:
            if not is_from_reader(own):
                raise refuse(name, "it has a note that no reader writes")
            parties.setdefault(own.model_dump_json(), []).append(name)
    for content, names in parties.items():
        own = Note.model_validate_json(content)
        yield note(own.code, names, own.columns, **own.values | {"all": len(names) == len(headers)})


def _guessed_task(settings: Settings, headers: dict[str, Header], layout: Schema) -> Iterator[Note]:
    kinds = {header.labels for header in headers.values()}
    if settings.data.task or settings.metric or kinds & {"text", "numbers", "times", "counts"}:
        return
    if layout.task == "regression":
        yield note("taken_as_quantities")
    elif len(layout.labels) > _MANY_CLASSES:
        yield note("taken_as_classes")


def _beyond_scaling(layout: Schema) -> Iterator[Note]:
    """Whoever uses the network without fedmarket must do more to these columns."""
    names = [column.name for column in layout.columns for _ in range(column.width)]
    for code, numbers in (("squashed", layout.squashed), ("clipped", layout.clipped)):
        if numbers:
            yield note(code, columns=[names[n] if names else f"feature {n}" for n in numbers])


def _unused(settings: Settings, layout: Schema) -> Iterator[Note]:
    """Settings that have no effect."""
    known = {"features", "label", *(fold(column.name) for column in layout.columns)}
    if strays := [name for name in settings.data.bounds or {} if fold(name) not in known]:
        yield note("stray_bounds", columns=strays)
    market = settings.market
    if market.path and market.name not in ("folder", "table") and settings.runtime.name != "remote":
        yield note("path_unread", market=market.name)
