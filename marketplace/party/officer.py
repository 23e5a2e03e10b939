"""What has left a party and under which guarantee, from its own ledger alone, and a page of it."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from marketplace.pages import templates
from marketplace.party.account import balance_of, for_sale
from marketplace.party.consent import Consent, requests
from marketplace.party.ledger import LEDGER_FILE, Ledger, by_study
from marketplace.party.masks import PEER, Masks
from marketplace.party.policy import Policy
from marketplace.party.reading import fixed_reading
from marketplace.party.register import spending_of_people
from marketplace.privacy.coverage import COVERAGE
from marketplace.privacy.guarantee import precision_of
from marketplace.records import now
from marketplace.wording import listed

_OF_A_RELEASE = {"describe", "release"}
_EXACT = {
    "describe": "summaries of columns",
    "release": "means of rows",
    "train": "model updates",
    "sums": "histograms",
}
_TEMPLATES = templates("marketplace.party")


@dataclass(frozen=True)
class Exposure:
    """`studies` has a row for each one, the latest first."""

    studies: list[dict[str, Any]]
    epsilon: float = 0.0
    delta: float = 0.0
    spent: np.ndarray | None = None  # as in `spending_of_people`

    @property
    def unprotected(self) -> int:
        return sum(study["unprotected"] for study in self.studies)

    def headline(self) -> str:
        """An epsilon alone would say that less has left than did."""
        spent = f"epsilon {self.epsilon:.4g} and delta {self.delta:.3g}"
        if not self.unprotected:
            return f"No person has spent more than {spent}, in all studies together."
        count = f"{self.unprotected:,} of {len(self.studies):,} studies"
        count = "its one study" if len(self.studies) == 1 else count
        rest = f" The rest cost no person more than {spent}." * bool(self.epsilon)
        return (
            f"In {count}, rows were unprotected: exact answers left, from which they could be read "
            f"back. No epsilon bounds that.{rest}"
        )

    def stock(self, policy: Policy | None) -> str:
        if policy is None or self.spent is None or not len(self.spent):
            return ""
        limit = precision_of(policy.max_epsilon)
        return (
            f"Of {len(self.spent):,} people, {for_sale(limit - self.spent, limit):,} are still for "
            f"sale at epsilon {policy.max_epsilon:g}."
        )


def exposure(state: Path) -> Exposure:
    if not (state / LEDGER_FILE).exists():
        return Exposure([])
    asked = {own.study: own for own in requests(state)}
    with closing(Ledger(state)) as ledger:
        spending = ledger.spending()
        studies = [
            _study(ledger, study, asked.get(study), entries, spending.get(study, 0))
            for study, entries in by_study(ledger.sent()).items()
            if study
        ]
        return Exposure(studies, *ledger.spent(), spending_of_people(ledger))


def sum_key(state: Path) -> str:
    with closing(Ledger(state)) as ledger:
        return Masks(ledger, Policy()).public_key


def privacy_page(state: Path, name: str, policy: Policy | None) -> str:
    """`policy` is None where only the state folder is at hand."""
    with closing(Ledger(state)) as ledger:
        peers = {peer: key.decode() for peer, key in ledger.recall_all(PEER).items()}
    return _TEMPLATES.get_template("officer.html").render(
        name=name,
        today=now()[:10],
        policy=policy,
        exposure=exposure(state),
        reading=fixed_reading(state),
        coverage=COVERAGE,
        key=sum_key(state),
        peers=peers if policy is None or policy.peers is None else policy.peers,
        listed=listed,
    )


def _study(
    ledger: Ledger, study: str, asked: Consent | None, entries: list[dict[str, Any]], spent: float
) -> dict[str, Any]:
    """`asked` is None where no request of the study is on file."""
    kinds, balance = Counter(entry["kind"] for entry in entries), balance_of(ledger, study)
    exact = [kind for kind in _EXACT if kind in kinds]
    # A private release that is sent again costs nothing.
    if noisy := bool(exact and (spent or (asked and asked.release.name == "dp"))):
        exact = [kind for kind in exact if kind not in _OF_A_RELEASE]
    if exact:
        guarantee = f"Unprotected: exact {listed([_EXACT[kind] for kind in exact])} left"
        guarantee += ". Only its release was private" * noisy
    elif balance is not None and (balance.summaries or balance.drawn or "statistics" in kinds):
        epsilon, delta = balance.guarantee.epsilon, balance.guarantee.delta
        guarantee = f"Epsilon {epsilon:g} and delta {delta:g} over everything"
    else:
        guarantee = "Its release is private" if noisy else "Only public facts left"
    return {
        "id": study,
        "time": entries[-1]["time"],
        "buyer": asked.purpose.buyer if asked else "",
        "kinds": kinds,
        "bytes": sum(entry["size"] for entry in entries),
        "guarantee": guarantee,
        "epsilon": spent,
        "unprotected": bool(exact),
    }
