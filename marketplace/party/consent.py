"""The studies that a seller was asked to join, and its owner's answers.

Each request is a file in its study's folder, so that the worker and the owner's commands share it.
"""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from marketplace.config.settings import Guarantee, ReleaseSettings
from marketplace.errors import InputError, PendingError, broken, quoted
from marketplace.federation.messages import Hello, Purpose
from marketplace.federation.profile import Terms
from marketplace.files import read_record, write_whole
from marketplace.formats import upgraded
from marketplace.formats.records import REQUEST
from marketplace.party import study_folder
from marketplace.party.policy import Policy
from marketplace.privacy.keys import request_id
from marketplace.privacy.releases import get_release
from marketplace.records import Frozen, now
from marketplace.wording import counted, listed, money

Answer = Literal["waiting", "approved", "declined"]


class Consent(Frozen):
    """A request. An approval covers these terms and no others."""

    format: Literal[3] = 3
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
    label: str | None = None  # the seller's own names for what the study may read of a table
    columns: list[str] = Field(default_factory=list)
    free_rows: int | None = None
    by_owner: bool = False  # whether the owner gave the answer, and not the policy

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: Any) -> Any:
        return upgraded(stored, REQUEST)

    @property
    def exact(self) -> bool:
        return self.guarantee is None

    def wish(self) -> str:
        if not self.models:
            return "a valuation, which buys nothing"
        most = f", of up to {counted(self.purpose.budget, 'row')}" if self.purpose.budget else ""
        return f"a purchase{most} for training {listed(self.models)}"

    def subject(self) -> str:
        if not self.columns:
            return "It would predict your labels from your images or arrays."
        return f"It would predict '{self.label}' from your columns {quoted(self.columns)}."

    def warning(self) -> str | None:
        if not self.exact or (not self.models and get_release(self.release).private):
            return None
        return (
            "This study is exact. Nothing hides your rows in it, so the buyer or the platform "
            "could read them back. Approve it only if you would hand them the rows themselves."
        )

    def price(self) -> str:
        if (price := self.purpose.price) is None:
            return "none is set, so the buyer would get the rows for nothing"
        rows = self.purpose.budget if self.models else None
        return f"{money(price)} a row" + (f", up to {money(price * rows)} in all" if rows else "")

    def leaving(self) -> list[str]:
        """What would leave the machine, in sentences."""
        masks = [
            "In a training with other sellers, the platform sees only the sum of your answers."
        ]
        return [*(self._noisy() or self._exact()), *masks * (self.secure_sum and bool(self.models))]

    def _noisy(self) -> list[str]:
        if (guarantee := self.guarantee) is None:
            return []
        sent = f"Noisy statistics of {counted(self.purpose.pilot, 'row')}"
        sent += ", and noisy sums over the rows that are bought" * bool(self.models)
        return [
            "Your numbers of rows and of people, and the names and kinds of your columns.",
            f"{sent}. All of that together is differentially private for each person, with epsilon "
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
            if trials and self.free_rows:
                sample = counted(self.free_rows, "row")
                parts.append(
                    f"{sent}, with no guarantee, from a free sample of {sample}, whose models the "
                    "buyer sees, and from as many rows as it could buy, whose models only the "
                    "platform and other sellers see."
                )
                parts.append("The scores of other sellers' models on your rows.")
                trials = ""
            parts.append(f"{sent}, with no guarantee, from {trials}the rows that are bought.")
        return parts


def ask_consent(
    state: Path, policy: Policy, hello: Hello, stock: int, columns: list[str]
) -> Consent:
    """File the request, and return it if it is approved. `columns` are those of the file."""
    if (purpose := hello.purpose) is None:
        raise broken("approval", "the platform does not say who asks")
    own = {
        "pilot": min(purpose.pilot, policy.max_pilot or stock, stock),
        "price": purpose.price if policy.price is None else policy.price,
    }
    purpose = purpose.model_copy(update=own)
    candidates = hello.model.candidates if hello.model else []
    models = [model.listed_as for model in candidates if policy.allows(model)]
    manual = policy.asks_owner(purpose.buyer, exact=hello.guarantee is None)
    if purpose.buying and policy.is_gift(purpose.price) and not manual:
        purpose, manual = purpose.model_copy(update={"budget": purpose.buying}), True
    terms = hello.model_copy(update={"purpose": purpose})
    # Stored approvals are named by the budget as it was asked, so the id must not see this limit.
    most = purpose.budget and min(purpose.budget, stock)
    asked = Consent(
        id=request_id(terms, models, policy.checks, "manual" if manual else "auto"),
        time=now(),
        study=hello.study,
        purpose=purpose.model_copy(update={"budget": most}),
        release=hello.release,
        models=models,
        checks=policy.checks,
        guarantee=hello.guarantee,
        secure_sum=hello.secure_sum,
        label=policy.reading.label_in_file if policy.reading else "label",
        columns=columns,
        free_rows=policy.sample_rows,
        answer="waiting" if manual else "approved",
    )
    found = read_record(path, Consent) if (path := _path(state, asked)).exists() else None
    if found is None or (found.answer == "approved" and not _stands(found, policy, columns)):
        _keep(state, found := asked)
    if found.answer == "waiting":
        why = ", for rows without a price" * (purpose.buying > 0 and policy.is_gift(purpose.price))
        raise PendingError(f"its owner has yet to approve request {found.id}{why}")
    if found.answer == "declined":
        raise broken("approval", "its owner declined the request")
    return found


def _stands(approved: Consent, policy: Policy, columns: list[str]) -> bool:
    """Only the owner lets a stranger have an exact study, and only of the columns that it named."""
    if not approved.exact or policy.trusts(approved.purpose.buyer):
        return True
    return approved.by_owner and set(columns) <= set(approved.columns)


def check_consent(
    state: Path, policy: Policy, terms: Terms, columns: list[str], model: str | None, rows: int
) -> int | None:
    """Refuse what no approved request covers. `rows` are those that are bought.

    Returns the largest pilot that the owner has approved, or None if the policy alone decides.
    """
    covering = [
        found
        for found in requests(state, terms.study)
        if found.answer == "approved"
        and _stands(found, policy, columns)
        and (found.release, found.guarantee) == (terms.release, terms.guarantee)
        and model in (None, *found.models)
        and rows <= (found.purpose.budget or rows)
    ]
    if not covering:
        raise broken("approval", "its owner has not approved this, or no longer does")
    policy.check_buyer(buyer := covering[-1].purpose.buyer)
    asked = policy.asks_owner(buyer, exact=terms.guarantee is None)
    return max(found.purpose.pilot for found in covering) if asked else None


def check_gift(state: Path, policy: Policy, terms: Terms, rows: int) -> None:
    """Refuse to sell rows that have no price, unless the owner has approved as many."""
    for found in requests(state, terms.study):
        allowed = found.by_owner and rows <= (found.purpose.budget or rows)
        if found.answer == "approved" and (allowed or not policy.is_gift(found.purpose.price)):
            return
    raise broken("price", "it has none, and its owner has not approved a free sale")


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
    answered = found.model_copy(update={"answer": answer, "by_owner": True})
    _keep(state, answered)
    return answered


def _path(state: Path, asked: Consent) -> Path:
    return study_folder(state, asked.study) / f"request-{asked.id}.json"


def _keep(state: Path, asked: Consent) -> None:
    write_whole(_path(state, asked), asked.model_dump_json(indent=2) + "\n")
