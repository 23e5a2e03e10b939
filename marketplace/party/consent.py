"""The studies that a seller was asked to join, and its owner's answers.

Each request is a file in its study's folder, so that the worker and the owner's commands share it.
"""

from pathlib import Path
from typing import Literal

from marketplace.config.settings import Guarantee, ReleaseSettings
from marketplace.errors import InputError, PendingError, broken
from marketplace.federation.messages import Hello, Purpose
from marketplace.federation.profile import Terms
from marketplace.files import read_record, write_whole
from marketplace.party import study_folder
from marketplace.party.policy import Policy
from marketplace.privacy.keys import request_id
from marketplace.privacy.releases import get_release
from marketplace.records import Frozen, now
from marketplace.wording import counted, listed, money

Answer = Literal["waiting", "approved", "declined"]


class Consent(Frozen):
    """A request. An approval covers these terms and no others."""

    format: Literal[1] = 1
    id: str
    time: str
    study: str
    purpose: Purpose  # with the seller's own price and pilot, and within its stock
    release: ReleaseSettings
    models: list[str]
    checks: bool
    answer: Answer
    guarantee: Guarantee | None = None
    secure_sum: bool = False

    def wish(self) -> str:
        if not self.models:
            return "a valuation, which buys nothing"
        most = f", of up to {counted(self.purpose.budget, 'row')}" if self.purpose.budget else ""
        return f"a purchase{most} for training {listed(self.models)}"

    def price(self) -> str:
        return "none is set" if self.purpose.price is None else f"{money(self.purpose.price)} a row"

    def leaving(self) -> list[str]:
        """What would leave the machine, in sentences."""
        masks = [
            "Your updates are masked, so that the platform sees their sum with other sellers'. "
            "That hides nothing in a training that uses your rows alone."
        ]
        return [*(self._noisy() or self._exact()), *masks * (self.secure_sum and bool(self.models))]

    def _noisy(self) -> list[str]:
        if (guarantee := self.guarantee) is None:
            return []
        sent = f"Noisy statistics of {counted(self.purpose.pilot, 'row')}"
        sent += ", and noisy gradients of the rows that are bought" * bool(self.models)
        return [
            "Your number of rows, and the names and kinds of your columns.",
            f"{sent}. All of that together is differentially private for each row, with epsilon "
            f"{guarantee.epsilon:g} and delta {guarantee.delta:g}.",
        ]

    def _exact(self) -> list[str]:
        release, pilot = get_release(self.release), counted(self.purpose.pilot, "row")
        summary = release.description.format(**release.parameters())
        source = "your rows" if release.private else f"a pilot of {pilot}"
        parts = [
            "Your number of rows, and the names and summaries of your columns and labels.",
            f"From {source}: {summary}",
        ]
        if self.checks and not release.private:
            parts.append("Keyed tags of your rows, which show how many another party shares.")
        if self.models:
            trials = f"a pilot of {pilot}, and from " * (self.purpose.command == "run")
            sent = "Model updates" + " and histograms" * ("trees" in self.models)
            parts.append(f"{sent}, with no guarantee, from {trials}the rows that are bought.")
        return parts


def ask_consent(state: Path, policy: Policy, hello: Hello, stock: int) -> Consent:
    """File the request, and return it if it is approved."""
    if (purpose := hello.purpose) is None:
        raise broken("approval", "the platform does not say who asks")
    own = {
        "pilot": min(purpose.pilot, policy.max_pilot or stock, stock),
        "price": purpose.price if policy.price is None else policy.price,
    }
    purpose = purpose.model_copy(update=own)
    candidates = hello.model.candidates if hello.model else []
    models = [model.target or model.name for model in candidates if policy.allows(model)]
    terms = hello.model_copy(update={"purpose": purpose})
    # Stored approvals are named by the budget as it was asked, so the id must not see this limit.
    most = purpose.budget and min(purpose.budget, stock)
    asked = Consent(
        id=request_id(terms, models, policy.checks, policy.approval),
        time=now(),
        study=hello.study,
        purpose=purpose.model_copy(update={"budget": most}),
        release=hello.release,
        models=models,
        checks=policy.checks,
        guarantee=hello.guarantee,
        secure_sum=hello.secure_sum,
        answer="approved" if policy.approval == "auto" else "waiting",
    )
    if not (path := _path(state, asked)).exists():
        _keep(state, asked)
    found = read_record(path, Consent)
    if found.answer == "waiting":
        raise PendingError(f"its owner has yet to approve request {found.id}")
    if found.answer == "declined":
        raise broken("approval", "its owner declined the request")
    return found


def check_consent(state: Path, policy: Policy, terms: Terms, model: str | None, rows: int) -> int:
    """Refuse what no approved request covers. Returns the largest pilot that one allows.

    `rows` are those that are bought.
    """
    covering = [
        found
        for found in requests(state, terms.study)
        if found.answer == "approved"
        and (found.release, found.guarantee) == (terms.release, terms.guarantee)
        and model in (None, *found.models)
        and rows <= (found.purpose.budget or rows)
    ]
    if not covering:
        raise broken("approval", "its owner has not approved this, or no longer does")
    policy.check_buyer(covering[-1].purpose.buyer)
    return max(found.purpose.pilot for found in covering)


def requests(state: Path, study: str = "*") -> list[Consent]:
    """The oldest come first."""
    paths = state.glob(f"{study_folder(Path(), study)}/request-*.json")
    return sorted((read_record(path, Consent) for path in paths), key=lambda c: (c.time, c.id))


def answer_request(state: Path, id: str, answer: Answer) -> Consent:
    known = requests(state)
    if (found := next((asked for asked in known if asked.id == id), None)) is None:
        waiting = [asked.id for asked in known if asked.answer == "waiting"]
        hint = f"those that wait are {listed(waiting)}" if waiting else "none is waiting"
        raise InputError(f"there is no request {id!r}; {hint}")
    _keep(state, answered := found.model_copy(update={"answer": answer}))
    return answered


def _path(state: Path, asked: Consent) -> Path:
    return study_folder(state, asked.study) / f"request-{asked.id}.json"


def _keep(state: Path, asked: Consent) -> None:
    write_whole(_path(state, asked), asked.model_dump_json(indent=2) + "\n")
