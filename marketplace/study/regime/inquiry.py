"""Under a guarantee, the schema has the buyer's scales, and the names that are common anywhere."""

from collections.abc import Iterator

import numpy as np

from marketplace.check.columns import Subject, subjects
from marketplace.check.noisy import column_findings, usual_size
from marketplace.check.vocabulary import vocabulary_notes
from marketplace.codes import agreed_codes
from marketplace.errors import InputError
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import Header, Payload
from marketplace.federation.private import Inquire, Inquired
from marketplace.federation.profile import Describe, Moments, Profile, Question, Sketch
from marketplace.federation.replies import read_body, refuse
from marketplace.notes import Note
from marketplace.schema import fold
from marketplace.study.layout.scaling import pooled

_LABEL = Subject(part="label")


def inquire(
    dispatcher: Dispatcher, headers: dict[str, Header], asked: Describe, own: Profile
) -> tuple[Profile, list[Note]]:
    """The buyer's profile with what the sellers add to it, and the faults that show."""
    buyer, *sellers = headers.values()
    full = Question(**asked.model_dump(exclude={"terms"}))
    target = asked.target and buyer.labels == "none"
    names = full.model_copy(update={"moments": "none", "sketches": None, "target": target})
    sketches = {seller.name: _shared(seller, asked, own) for seller in sellers}

    def request(name: str) -> Payload:
        sizes = {subject: usual_size(sketch) for subject, sketch in sketches[name].items()}
        body = Inquire(
            terms=asked.terms,
            asked=names,
            target_size=sizes.pop(_LABEL, None),
            sizes={subject.column: size for subject, size in sizes.items()},
            buyer=(full, own),
            keys={h.name: h.sum_key for h in sellers if h.sum_key and h.name != name},
        )
        return Payload.of(body)

    replies = dispatcher.ask({name: request(name) for name in sketches})
    found = {name: read_body(name, reply, Inquired) for name, reply in replies.items()}
    profiles = {name: answer.profile for name, answer in found.items()}
    merged = _merged(own, list(profiles.values()), target)
    return merged, list(_findings(headers, own, found, sketches))


def _shared(seller: Header, asked: Describe, own: Profile) -> dict[Subject, Sketch]:
    """The buyer's sketches of the numeric columns that the seller has too, the label's last."""
    held = set(map(fold, seller.columns))
    return {
        subject: sketch
        for subject, sketch in subjects(asked, own).items()
        if (subject == _LABEL or fold(subject.column or "") in held) and usual_size(sketch)
    }


def _merged(own: Profile, sellers: list[Profile], target: bool) -> Profile:
    labels = agreed_codes([profile.labels for profile in (own, *sellers)])
    categories = {
        column: agreed_codes([profile.categories.get(column, []) for profile in (own, *sellers)])
        for column in own.categories
    }
    found: dict[str, object] = {"labels": labels, "categories": categories}
    if target:
        if not (seen := [profile.target for profile in sellers if profile.target.count]):
            raise InputError(
                "the sellers' rows are too few to show the labels' scale under noise; give the "
                "buyer's file labels, or ask for privacy.exact=true"
            )
        centre, scale = pooled(seen)
        found["target"] = Moments(count=1, mean=centre, variance=scale**2)
    return own.model_copy(update=found)


def _findings(
    headers: dict[str, Header],
    own: Profile,
    found: dict[str, Inquired],
    sketches: dict[str, dict[Subject, Sketch]],
) -> Iterator[Note]:
    """A name that a seller does not give may only be hidden, so nothing is said to be unsold."""
    for name, answer in found.items():
        if len(answer.shares) != len(sketches[name]):
            raise refuse(name, "it describes other columns than it was asked about")
        shares = np.reshape(answer.shares, (-1, 3))
        yield from column_findings(name, sketches[name], shares, answer.error, headers[name].stock)
        named = {"": own, name: answer.profile}
        for said in vocabulary_notes(named) if answer.profile != Profile() else ():
            if said.parties and (said.columns or answer.profile.labels):
                yield said
